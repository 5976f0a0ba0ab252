package redisx

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

// Health is the state of Redis in words, without credentials.
type Health struct {
	Reached  bool   // some master answers
	Problem  string // empty if every master does
	Warnings []string
	// Fingerprint changes when a master may have lost data: it restarts, is replaced, is flushed or evicts keys. It is
	// empty if some master does not tell.
	Fingerprint string
}

// probe is a write that changes nothing. A replica refuses it, upon which go-redis closes that connection, so that the
// next check reaches whichever server has become master.
var probe = redis.NewScript("return redis.call('HDEL', KEYS[1], '')")

// Check asks every master how it is.
func (db *DB) Check(ctx context.Context) Health {
	if db.single != nil {
		return db.checkMaster(ctx, "Redis", db.single.plain.client)
	}

	var (
		mu                     sync.Mutex
		health                 Health
		problems, fingerprints []string
	)
	lookup, cancel := context.WithTimeout(ctx, ioTimeout)
	defer cancel()
	err := db.shards.client.ForEachMaster(lookup, func(_ context.Context, node *redis.Client) error {
		h := db.checkMaster(ctx, "Redis at "+node.Options().Addr, node.WithTimeout(ioTimeout))
		mu.Lock()
		defer mu.Unlock()
		health.Reached, health.Warnings = health.Reached || h.Reached, append(health.Warnings, h.Warnings...)
		fingerprints = append(fingerprints, h.Fingerprint)
		if h.Problem != "" {
			problems = append(problems, h.Problem)
		}
		return nil
	})
	switch {
	case err != nil:
		return Health{Problem: problem("Redis", err)}
	case !health.Reached && len(problems) == 0:
		return Health{Problem: "Redis has no master with slots; finish creating the cluster"}
	}
	slices.Sort(problems)
	slices.Sort(health.Warnings)
	health.Problem = strings.Join(problems, "; ")
	if slices.Sort(fingerprints); !slices.Contains(fingerprints, "") {
		health.Fingerprint = strings.Join(fingerprints, "\n")
	}
	return health
}

func (db *DB) checkMaster(ctx context.Context, name string, client *redis.Client) Health {
	ctx, cancel := context.WithTimeout(ctx, ioTimeout)
	defer cancel()
	err := client.Ping(ctx).Err()
	for pooled := pooledConnections(client); pooled > 0 && isClosedByPeer(err); pooled-- {
		err = client.Ping(ctx).Err()
	}
	if err != nil {
		return Health{Problem: problem(name, err)}
	}
	// Only NOPERM matters here, as Redis checks access before it looks for the script or the slot. INFO shows a
	// replica.
	key := []string{db.prefix + "{health}"}
	for _, run := range []func(context.Context, redis.Scripter, []string, ...any) *redis.Cmd{probe.Eval, probe.EvalSha} {
		if err := run(ctx, client, key).Err(); redis.HasErrorPrefix(err, "NOPERM") {
			return Health{Problem: fmt.Sprintf("%s does not let this user run scripts on the keys %s*; check its access rules", name, db.prefix)}
		}
	}

	// Settings are read from INFO, because managed services forbid CONFIG. If INFO fails too, there are no warnings.
	info := parseInfo(client.Info(ctx).Val() + client.Info(ctx, "commandstats").Val())
	switch {
	case isSentinel(info):
		return Health{Problem: name + " is a sentinel; set --redis-mode sentinel"}
	case info["role"] == "slave":
		return Health{Problem: name + " is a replica, and takes no writes"}
	}
	return Health{Reached: true, Warnings: db.warnings(name, info), Fingerprint: fingerprint(info)}
}

func parseInfo(text string) map[string]string {
	info := map[string]string{}
	for line := range strings.Lines(text) {
		field, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		info[field] = value
	}
	return info
}

func isSentinel(info map[string]string) bool {
	return cmp.Or(info["redis_mode"], info["server_mode"]) == Sentinel
}

func fingerprint(info map[string]string) string {
	if info["run_id"] == "" || info["cmdstat_info"] == "" { // The second shows that Redis counts commands for us.
		return ""
	}
	return strings.Join([]string{
		info["run_id"], info["master_replid"], info["evicted_keys"], info["cmdstat_flushall"], info["cmdstat_flushdb"], info["cmdstat_swapdb"],
	}, " ")
}

func (db *DB) warnings(name string, info map[string]string) (warnings []string) {
	warn := func(format string, args ...any) { warnings = append(warnings, name+" "+fmt.Sprintf(format, args...)) }
	if policy := info["maxmemory_policy"]; policy != "" && policy != "noeviction" {
		warn("has maxmemory-policy %s and may discard acknowledged messages; set it to noeviction", policy)
	}
	var used, limit int64
	if _, err := fmt.Sscan(info["used_memory"]+" "+info["maxmemory"], &used, &limit); err == nil && limit > 0 && used > limit/100*95 {
		warn("uses over 95%% of its maxmemory, at which sends are refused; raise it or keep less history")
	}
	if replicas, err := strconv.Atoi(info["connected_slaves"]); err == nil && replicas < db.WaitReplicas {
		warn("has %d of the %d replicas that --redis-wait-replicas asks for, so sends are refused", replicas, db.WaitReplicas)
	}
	if info["cluster_enabled"] == "1" && db.shards == nil {
		warn("is a node of a Cluster, and refuses the keys of other nodes; set --redis-mode cluster")
	}
	return warnings
}

func problem(name string, err error) string {
	switch {
	case redis.IsAuthError(err):
		return name + " refuses the credentials; check the user and password"
	case strings.Contains(err.Error(), "cluster support disabled"):
		return name + " is not a Cluster; check --redis-mode"
	default:
		return name + " cannot be reached: " + describe(err)
	}
}
