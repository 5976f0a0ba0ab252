package archiver

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/archive"
	"github.com/holdfast-im/holdfast/stateserver/internal/conversation"
	"github.com/holdfast-im/holdfast/stateserver/internal/group"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/session"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// fields are those of a slot, by part and name.
type fields map[string]map[string]string

func (all fields) add(f archive.Field) {
	if all[f.Part] == nil {
		all[f.Part] = map[string]string{}
	}
	all[f.Part][string(f.Name)] = string(f.Value)
}

// branch is one of the two ways in which a stream has gone on from the last entry that Redis and the archive share.
type branch struct {
	fields     fields
	members    map[string]bool          // for each user whom an entry has added or removed, whether the last such one added them
	removed    map[string]bool          // the users whom any entry has removed
	configured map[string]bool          // the conversations whose settings an entry has changed
	recalls    map[uint64]bool          // the seqs that an entry has recalled
	tombstones map[stream.Digest]bool   // its own messages that have been recalled
	texts      map[stream.Digest]uint64 // the seqs of its other messages
}

func newBranch() branch {
	return branch{fields{}, map[string]bool{}, map[string]bool{}, map[string]bool{}, map[uint64]bool{}, map[stream.Digest]bool{}, map[stream.Digest]uint64{}}
}

func (b branch) add(e *stream.Entry) {
	added := len(e.Membership().GetAdded()) > 0
	for _, user := range e.Marks {
		b.members[user], b.removed[user] = added, b.removed[user] || !added
	}
	switch m, event := e.Message(), e.Event(); {
	case m.GetRecalled():
		b.tombstones[stream.DigestOf(e.Cursor.GetStream(), m)] = true
	case m != nil:
		b.texts[stream.DigestOf(e.Cursor.GetStream(), m)] = e.Cursor.GetSeq()
	case event.GetSettings() != nil:
		b.configured[event.GetConversation()] = true
	case event.GetAmendment().GetRecall():
		b.recalls[event.GetAmendment().GetSeq()] = true
	}
}

// lostMembers returns the users to remove from a group, and those to add after that. One who was removed and added again is in both, since
// that took their earlier history away. It leaves out the users of whom Redis's branch has a change of its own.
func lostMembers(archived, current branch) (remove, add []string) {
	for _, user := range slices.Sorted(maps.Keys(archived.members)) {
		if _, decided := current.members[user]; decided {
			continue
		}
		if archived.removed[user] {
			remove = append(remove, user)
		}
		if archived.members[user] {
			add = append(add, user)
		}
	}
	return remove, add
}

// lostRecalls returns the seqs to recall: those up to the last common one, and those of lost messages that have been sent again.
func lostRecalls(archived, current branch, common uint64) (seqs []uint64) {
	for seq := range archived.recalls {
		if seq <= common && !current.recalls[seq] {
			seqs = append(seqs, seq)
		}
	}
	for digest, seq := range current.texts {
		if archived.tombstones[digest] {
			seqs = append(seqs, seq)
		}
	}
	slices.Sort(seqs)
	return seqs
}

// lostBlocks returns for each peer whose block must change in an inbox whether they are to be blocked. Every change that was
// acknowledged is in the archive. A block that only Redis has is new and stays, unless the archive's branch has settings that lift it.
func lostBlocks(archived, current branch) map[string]bool {
	blocks := map[string]bool{}
	was, is := archived.fields[redisx.KeyMeta], current.fields[redisx.KeyMeta]
	for field := range was {
		if peer, block := strings.CutPrefix(field, stream.BlockField("")); block && is[field] == "" {
			blocks[peer] = true
		}
	}
	for field := range is {
		if peer, block := strings.CutPrefix(field, stream.BlockField("")); block && was[field] == "" && archived.configured[protocol.KindUser.Stream(peer)] {
			blocks[peer] = false
		}
	}
	return blocks
}

// lostBans returns the devices of a user whose bans must be lifted, and after that those to ban, with for how long.
func lostBans(archived, current branch, now time.Time) (lift []string, impose map[string]time.Duration) {
	impose = map[string]time.Duration{}
	for device, record := range archived.fields[session.KeyKicks] {
		was, is := session.ParseKicked(record), session.ParseKicked(current.fields[session.KeyKicks][device])
		if is.BannedUntil.After(now) && !was.BannedUntil.After(now) && !is.At.After(was.At) {
			lift = append(lift, device)
		}
	}
	for device, record := range archived.fields[session.KeyKicks] {
		was, is := session.ParseKicked(record), session.ParseKicked(current.fields[session.KeyKicks][device])
		// Lifting the user's ban lifts those of their devices too.
		if was.BannedUntil.After(now) && (was.BannedUntil.After(is.BannedUntil) || slices.Contains(lift, "")) {
			impose[device] = was.BannedUntil.Sub(now)
		}
	}
	return lift, impose
}

func (a *Archiver) archivedFields(ctx context.Context, name string, parts ...string) (fields, error) {
	all := fields{}
	return all, a.archive.Fields(ctx, name, parts, func(f archive.Field) error {
		all.add(f)
		return nil
	})
}

// readBranches reads what the archive and Redis each have after the last seq that they share.
func (a *Archiver) readBranches(ctx context.Context, row archive.Stream, slot probed, common uint64) (archived, current branch, err error) {
	archived, current = newBranch(), newBranch()
	c := changeFrom(row, slot, common)
	for !c.complete && c.err == nil {
		a.readPage(ctx, []*change{c}, stream.MaxPageBytes, copiedParts)
		for _, e := range c.Entries {
			current.add(stream.DecodeEntry(c.Name, c.Epoch, e.Seq, e.Entry))
		}
		c.Entries = nil
	}
	for _, f := range c.Fields {
		current.fields.add(f)
	}

	archived.fields, err = a.archivedFields(ctx, row.Name, redisx.KeyMeta, session.KeyKicks, stream.KeyGroups, group.KeyLeft)
	for after := common; err == nil && c.Epoch == row.Epoch; {
		var orphans []*stream.Entry
		orphans, err = a.stores.Streams.ReadArchive(ctx, stream.Query{
			Stream: row.Name, Epoch: row.Epoch, After: after, Last: row.Head, Limit: restoredEntries, Bytes: stream.MaxPageBytes,
		})
		if len(orphans) == 0 {
			break
		}
		for _, e := range orphans {
			archived.add(e)
			after = e.Cursor.GetSeq()
		}
	}
	return archived, current, cmp.Or(c.err, err)
}

// reapplyRights makes the changes of members, blocks, bans and amendments again that a slot has lost, as anyone would make them. So clients get
// their events.
func (a *Archiver) reapplyRights(ctx context.Context, row archive.Stream, slot probed, common uint64) error {
	archived, current, err := a.readBranches(ctx, row, slot, common)
	if err != nil {
		return err
	}
	var failure error
	do := func(err error) {
		// A refusal would come again, and keep the stream from ever being archived.
		if code := status.Code(err); code == codes.Unavailable || errors.Is(err, redisx.ErrFull) {
			failure = err
		} else if err != nil && !errors.Is(err, stream.ErrNoGroup) {
			a.log.Error("could not make a change again that Redis has lost", "stream", row.Name, "error", err)
		}
	}
	publish := func(u stream.Update) { a.stores.Conversations.Publish(ctx, u) }

	switch kind, id := parseStream(row.Name); kind {
	case protocol.KindGroup:
		remove, add := lostMembers(archived, current)
		for users := range slices.Chunk(remove, backend.MaxBatch) {
			do(a.stores.Groups.RemoveMembers(ctx, id, users, publish))
		}
		for users := range slices.Chunk(add, backend.MaxBatch) {
			if failure == nil { // An addition would hide a removal that is still to be made.
				do(a.stores.Groups.AddMembers(ctx, id, users, publish))
			}
		}
	case protocol.KindUser:
		for peer, blocked := range lostBlocks(archived, current) {
			do(a.stores.Conversations.Configure(ctx, conversation.Direct(id, peer), &protocol.ConfigureCommand{Blocked: &blocked}))
		}
		lift, impose := lostBans(archived, current, a.stores.DB.Now())
		for _, device := range lift {
			do(a.stores.Sessions.Unban(ctx, id, device))
		}
		for device, ban := range impose {
			evictions, err := a.stores.Sessions.Kick(ctx, id, device, ban)
			a.server.Evict(evictions)
			do(err)
		}
		for part, member := range map[string]bool{stream.KeyGroups: true, group.KeyLeft: false} {
			for _, groupID := range slices.Sorted(maps.Keys(archived.fields[part])) {
				if text := archived.fields[part][groupID]; text != current.fields[part][groupID] {
					version, _ := strconv.ParseFloat(text, 64) // A score may have an exponent.
					do(a.stores.Groups.MendIndex(ctx, id, groupID, member, int64(version), publish))
				}
			}
		}
	default:
	}

	for _, seq := range lostRecalls(archived, current, common) {
		do(a.stores.Conversations.RecallAgain(ctx, &protocol.Cursor{Stream: row.Name, Epoch: row.Epoch, Seq: seq}))
	}
	if slot.head.GetEpoch() == row.Epoch { // This covers edits, and what an erasure has changed in a topic.
		do(a.archive.Amended(ctx, row, slot.floor, common, func(e *stream.Entry) error {
			return a.stores.Conversations.Rewrite(ctx, e.Cursor, func(m *protocol.MessageCommand) { catchUp(m, e.Message()) })
		}))
	}
	return failure
}

// catchUp makes a message the same as the archive's, if that is a later revision or has been recalled.
func catchUp(m, archived *protocol.MessageCommand) {
	if !m.GetRecalled() && (archived.GetRecalled() || archived.GetRevision() > m.GetRevision()) {
		proto.Reset(m)
		proto.Merge(m, archived)
	}
}
