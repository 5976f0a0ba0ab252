package redisx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

// Master is a Redis server that takes writes.
type Master struct {
	// Incarnation changes when the server restarts or becomes a master, which is when it may have gone back in time. It is empty
	// if the server does not tell.
	Incarnation string
	Slot        string // the name of some slot that it serves

	client *redis.Client
}

// Serves reports whether a master has a slot, as far as the DB knows.
func (db *DB) Serves(ctx context.Context, m Master, slot string) bool {
	return db.serves(ctx, m.client, slot)
}

func (db *DB) serves(ctx context.Context, client *redis.Client, slot string) bool {
	if db.single != nil {
		return true
	}
	owner, _ := db.shards.client.MasterForKey(ctx, db.Keys(slot, "")[0])
	return owner == client
}

// Gate holds up the use of a master until its incarnation may be used, or fails.
type Gate func(ctx context.Context, incarnation string) error

// pass waits at the gate, which may be nil, for the server that a client reaches.
func (g Gate) pass(ctx context.Context, server redis.Cmdable) error {
	if g == nil {
		return nil
	}
	incarnation, master, err := identify(ctx, server)
	if err != nil || !master {
		return err
	}
	return g(ctx, incarnation)
}

// onConnect returns the hook by which every new connection passes the gate before its first command.
func (g Gate) onConnect() func(context.Context, *redis.Conn) error {
	if g == nil {
		return nil
	}
	return func(ctx context.Context, conn *redis.Conn) error { return g.pass(ctx, conn) }
}

func identify(ctx context.Context, server redis.Cmdable) (incarnation string, master bool, _ error) {
	text, err := server.Info(ctx).Result()
	if _, refused := errors.AsType[redis.Error](err); err != nil && !refused {
		return "", false, err
	}
	info := parseInfo(text)
	return info["run_id"] + info["master_replid"], info["role"] != "slave" && !isSentinel(info), nil
}

// Masters returns the masters in a fixed order. If some do not answer, it returns an error and the rest.
func (db *DB) Masters(ctx context.Context) ([]Master, error) {
	ctx, cancel := context.WithTimeout(ctx, ioTimeout)
	defer cancel()
	var mu sync.Mutex
	var masters []Master
	add := func(ctx context.Context, client *redis.Client) error {
		incarnation, master, err := identify(ctx, client)
		slot := db.slotOn(ctx, client)
		if err != nil || !master || slot == "" {
			return ErrUnavailable
		}
		mu.Lock()
		defer mu.Unlock()
		masters = append(masters, Master{incarnation, slot, client})
		return nil
	}
	var err error
	if db.single != nil {
		err = add(ctx, db.single.plain.client)
	} else if db.shards.client.ForEachMaster(ctx, add) != nil || len(masters) == 0 {
		db.shards.client.ReloadState(ctx)
		err = ErrUnavailable
	}
	slices.SortFunc(masters, func(a, b Master) int { return cmp.Compare(a.Slot, b.Slot) })
	return masters, err
}

// slotOn returns the first of the slots master:0, master:1 and so on that a master serves, or "".
func (db *DB) slotOn(ctx context.Context, client *redis.Client) string {
	const tries = 16384 // as many as there are hash slots
	for i := range tries {
		if slot := "master:" + strconv.Itoa(i); db.serves(ctx, client, slot) {
			return slot
		}
	}
	return ""
}

// scanCount is about how many keys one step of a scan looks at.
const scanCount = 1000

var globEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

// Scan returns some of the slots that have one of the parts, and the position at which to go on, which is empty at the start
// and at the end. A slot may come twice. One that is there throughout is never missed, since the scan starts again if a master
// is replaced.
func (db *DB) Scan(ctx context.Context, position string, parts ...string) (slots []string, next string, _ error) {
	masters, err := db.Masters(ctx)
	if err != nil {
		return nil, "", err
	}
	var all, seen uint32
	for _, m := range masters {
		all = crc32.Update(all, crc32.IEEETable, []byte(m.Slot+m.Incarnation))
	}
	var index, cursor uint64
	if _, err := fmt.Sscan(position, &seen, &index, &cursor); err != nil || seen != all || index >= uint64(len(masters)) {
		index, cursor = 0, 0
	}

	ctx, cancel := context.WithTimeout(ctx, ioTimeout)
	defer cancel()
	keys, cursor, err := masters[index].client.Scan(ctx, cursor, globEscaper.Replace(db.prefix)+"{*", scanCount).Result()
	if redis.IsPermissionError(err) {
		return nil, "", errNoScan
	} else if err != nil {
		return nil, "", ErrUnavailable
	}
	for _, key := range keys {
		if slot, part := db.parseKey(key); slices.Contains(parts, part) {
			slots = append(slots, slot)
		}
	}
	if cursor == 0 {
		index++
	}
	if index < uint64(len(masters)) {
		next = fmt.Sprint(all, index, cursor)
	}
	slices.Sort(slots)
	return slices.Compact(slots), next, nil
}
