package conversation_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/storetest"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
	"github.com/holdfast-im/holdfast/test/testenv"
)

var (
	users  = []string{"alice", "bob", "carol"}
	groups = []string{"group:g", "group:h"}
)

// TestListEqualsARecount makes random changes, and compares each user's list and timelines with what a model makes of all
// that has ever happened. The model knows nothing of checkpoints, indexes or trimming.
func TestListEqualsARecount(t *testing.T) {
	t.Parallel()
	f, _ := storetest.OnRedis(t, storetest.Limits)
	for seed, limits := range []stream.Limits{
		{HistorySize: 1, HistoryBytes: 1 << 20},
		{HistorySize: 12, HistoryBytes: 1 << 20},
		{HistorySize: 10_000, HistoryBytes: 2 << 10},
		{HistorySize: 10_000, HistoryBytes: 1 << 20},
	} {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			limits.HistoryTTL, limits.SpareSize, limits.SpareBytes = time.Hour, 100, 1<<20
			runModel(storetest.New(t, f.Client, limits), seed, 1200)
		})
	}
}

// With an archive every message stays readable, and Redis may lose a stream whenever it has been archived.
func TestListEqualsARecountWithAnArchive(t *testing.T) {
	t.Parallel()
	f, _ := storetest.OnRedis(t, storetest.Limits)
	postgres := testenv.Postgres(t)
	for seed, limits := range []stream.Limits{{HistorySize: 1}, {HistorySize: 12, SpareSize: 100, SpareBytes: 1 << 20}} {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			limits.HistoryTTL, limits.HistoryBytes = time.Hour, 1<<20
			runModel(storetest.Archived(t, f.Client, limits, postgres.NewDatabase(t).URL), seed, 800)
		})
	}
}

func runModel(f *storetest.Fixture, seed, steps int) {
	m := &model{chat: newChat(f), random: rand.New(rand.NewPCG(uint64(seed), 0)), sides: map[[2]string]*side{}, messages: map[string][]*copyOf{}}
	for step := range steps {
		m.step()
		if name := pick(m, names()); f.Archive != nil && name != "system" && m.random.IntN(2) == 0 {
			if f.Flush(name); m.random.IntN(3) == 0 {
				f.Lose(name)
			}
		}
		if m.random.IntN(25) == 0 || step == steps-1 {
			m.compare()
		}
		if f.T.Failed() {
			f.T.Fatalf("at step %d", step)
		}
	}
}

type model struct {
	*chat
	random   *rand.Rand
	sides    map[[2]string]*side  // by user and conversation
	messages map[string][]*copyOf // by stream, oldest first
	repeats  []func()             // of recent commands
}

// side is what one user has of a conversation, beside its messages.
type side struct {
	member                 bool
	joined, visibleFrom    uint64
	read, peerRead         uint64
	muted, pinned, blocked bool
	hidden                 bool
}

// sent is a message as it stands, and copyOf is its place in one stream.
type (
	sent struct {
		uuid, from, to, content string
		at                      int64
		recalled                bool
		reactors                []string
	}
	copyOf struct {
		*sent
		seq uint64
	}
)

func pick[T any](m *model, from []T) T { return from[m.random.IntN(len(from))] }

func (m *model) side(user, name string) *side {
	if m.sides[[2]string{user, name}] == nil {
		m.sides[[2]string{user, name}] = &side{}
	}
	return m.sides[[2]string{user, name}]
}

func isGroup(name string) bool { return slices.Contains(groups, name) }

func names() []string {
	return slices.Concat([]string{"user:alice", "user:bob", "user:carol", "system"}, groups)
}

// visible returns the messages of a user's conversation, oldest first.
func (m *model) visible(user, name string) (list []*copyOf) {
	if s := m.side(user, name); isGroup(name) {
		return slices.DeleteFunc(slices.Clone(m.messages[name]), func(c *copyOf) bool { return !s.member || c.seq < s.visibleFrom })
	}
	for _, c := range m.messages["user:"+user] {
		if c.from == "" && name == "system" || c.from == user && c.to == name || c.from != user && "user:"+c.from == name {
			list = append(list, c)
		}
	}
	return list
}

func (m *model) expect(err error, want codes.Code) bool {
	m.T.Helper()
	if status.Code(err) != want {
		m.T.Errorf("got %v, want %v", err, want)
	}
	return err == nil
}

func (m *model) step() {
	m.Advance(time.Duration(m.random.IntN(3)) * time.Millisecond)
	user, name := pick(m, users), pick(m, names())
	switch n := m.random.IntN(400); {
	case n < 200:
		m.sendOne(user, name)
	case n < 250:
		m.markOne(user, name)
	case n < 310:
		m.amendOne(user, name)
	case n < 345:
		m.configureOne(user, name)
	case n < 365:
		m.changeMembers(user, pick(m, groups))
	case n < 399 && len(m.repeats) > 0:
		pick(m, m.repeats)()
	case n == 399: // Everything expires, after everyone has asked.
		m.compare()
		m.Advance(2 * time.Hour)
		m.repeats = nil
	}
	m.repeats = m.repeats[max(0, len(m.repeats)-20):]
}

func (m *model) sendOne(user, name string) {
	msg := &sent{uuid: fmt.Sprint("m", m.random.Uint32()), from: user, to: name, at: m.Now().UnixMilli()}
	want := codes.OK
	if msg.content = msg.uuid; name == "system" {
		msg.from, msg.to = "", "user:"+user
	} else if isGroup(name) && !m.side(user, name).member || !isGroup(name) && m.side(name[5:], "user:"+user).blocked {
		want = codes.PermissionDenied
	}
	where, err := m.trySend(msg.from, msg.to, msg.content)
	if status.Code(err) == codes.NotFound && len(m.pushed[name]) == 0 || !m.expect(err, want) {
		return
	}
	m.repeats = append(m.repeats, func() {
		again, err := m.trySend(msg.from, msg.to, msg.uuid)
		m.OK(err)
		m.Equal("a repeated message", again, where)
	})

	m.messages[msg.to] = append(m.messages[msg.to], &copyOf{msg, where.Receiver.GetSeq()})
	if own := "user:" + user; !isGroup(name) && msg.to != own {
		m.messages[own] = append(m.messages[own], &copyOf{msg, where.Sender.GetSeq()})
		m.side(name[5:], own).hidden = false
	}
	for _, reader := range users {
		if reader == user || isGroup(name) {
			m.side(reader, name).hidden = false
		}
	}
	if msg.from != "" {
		m.readUpTo(user, name, where.Sender.GetSeq())
	}
}

// readUpTo moves a mark, and shows the peer the newest of their messages that it covers.
func (m *model) readUpTo(user, name string, seq uint64) {
	s := m.side(user, name)
	s.read = max(s.read, seq)
	for _, c := range m.visible(user, name) {
		if !isGroup(name) && c.from != user && c.from != "" && c.seq <= s.read {
			theirs := m.messages["user:"+c.from]
			peer := m.side(c.from, "user:"+user)
			peer.peerRead = max(peer.peerRead, theirs[slices.IndexFunc(theirs, func(o *copyOf) bool { return o.sent == c.sent })].seq)
		}
	}
}

func (m *model) markOne(user, name string) {
	list := m.visible(user, name)
	if len(list) == 0 {
		return
	}
	seq := pick(m, list[max(0, len(list)-1-m.random.IntN(60)):]).seq
	before, s := len(m.pushed["user:"+user]), m.side(user, name)
	m.OK(m.mark(user, name, seq))
	raised := seq > s.read
	m.readUpTo(user, name, seq)
	if pushed := m.pushed["user:"+user][before:]; raised {
		event := &protocol.Event{}
		m.OK(proto.Unmarshal(pushed[0].Data, event))
		m.Equal("the count in a mark's event", event.GetMark().GetUnread(), m.row(user, name).GetUnread())
	}
	m.repeats = append(m.repeats, func() {
		if s == m.side(user, name) {
			m.OK(m.mark(user, name, seq))
		}
	})
}

func (m *model) amendOne(user, name string) {
	list := m.visible(user, name)
	if len(list) == 0 {
		return
	}
	if m.Archive == nil || m.random.IntN(2) == 0 {
		list = list[max(0, len(list)-4):]
	}
	c, text, remove := pick(m, list), fmt.Sprint("e", m.random.Uint32()), m.random.IntN(3) == 0
	command := pick(m, []*protocol.AmendCommand{recall, edit(text), react("+1", remove)})
	blocked := !isGroup(name) && name != "system" && m.side(name[5:], "user:"+user).blocked
	want := codes.OK
	if command.GetReact() == nil && c.from != user || blocked && command != recall {
		want = codes.PermissionDenied
	} else if c.recalled && command != recall && !command.GetReact().GetRemove() {
		want = codes.FailedPrecondition
	}
	err := m.amend(user, name, c.seq, command)
	if status.Code(err) == codes.NotFound && !m.kept(user, name, c) || !m.expect(err, want) {
		return
	}
	others := slices.DeleteFunc(slices.Clone(c.reactors), func(other string) bool { return other == user })
	switch {
	case command == recall:
		c.recalled, c.content, c.reactors = true, "", nil
	case command.GetEdit() != nil:
		c.content = text
	case remove:
		c.reactors = others
	case len(others) == len(c.reactors):
		c.reactors = append(c.reactors, user)
	}
	m.repeats = append(m.repeats, func() { _ = m.amend(user, name, c.seq, command) }) // Whatever it answers, nothing may change.
}

// kept reports whether a message is certain to be readable: it is young, and in the log or the last of its conversation.
func (m *model) kept(user, name string, c *copyOf) bool {
	home := "user:" + user
	if m.Archive != nil {
		return true
	} else if isGroup(name) {
		home = name
	}
	history, err := m.Streams.After(m.T.Context(), home, 0, 1)
	m.OK(err)
	list := m.visible(user, name)
	return m.Now().UnixMilli()-c.at < time.Hour.Milliseconds() &&
		(c == list[len(list)-1] || len(history.Entries) > 0 && history.Entries[0].Cursor.GetSeq() <= c.seq)
}

func (m *model) configureOne(user, name string) {
	s, on, command := m.side(user, name), m.random.IntN(3) == 0, &protocol.ConfigureCommand{}
	n := m.random.IntN(4)
	*[]**bool{&command.Muted, &command.Pinned, &command.Hidden, &command.Blocked}[n] = &on
	err, want := m.configure(user, name, command), codes.OK
	if command.GetBlocked() && (isGroup(name) || name == "system" || name == "user:"+user) {
		want = codes.InvalidArgument
	} else if isGroup(name) && len(m.pushed[name]) == 0 {
		want = codes.NotFound
	} else if isGroup(name) && !s.member {
		want = codes.PermissionDenied
	}
	if m.expect(err, want) {
		*[]*bool{&s.muted, &s.pinned, &s.hidden, &s.blocked}[n] = on
	}
}

func (m *model) changeMembers(user, name string) {
	switch s := m.side(user, name); {
	case !s.member:
		m.join(name[6:], user)
		s.member, s.joined = true, uint64(len(m.pushed[name]))
		s.visibleFrom = s.joined
	case m.random.IntN(3) > 0:
		m.OK(m.Conversations.ShowHistory(m.T.Context(), name[6:], []string{user}))
		s.visibleFrom = 0
	default:
		m.OK(m.service.Leave(m.T.Context(), m.ref(user, name)))
		delete(m.sides, [2]string{user, name})
	}
}

// row recounts a conversation. It returns nil if the user does not have it.
func (m *model) row(user, name string) *protocol.Conversation {
	s, list := m.side(user, name), m.visible(user, name)
	if !s.member && len(list) == 0 && !s.muted && !s.pinned && !s.hidden && !s.blocked {
		return nil
	}
	row := &protocol.Conversation{
		Id: name, ReadSeq: s.read, PeerReadSeq: s.peerRead, UnreadAfter: max(s.read, s.joined),
		Muted: s.muted, Pinned: s.pinned, Hidden: s.hidden, Blocked: s.blocked,
	}
	for _, c := range list {
		row.LastSeq, row.ActiveAt = c.seq, c.at
		if c.from != user && c.seq > row.GetUnreadAfter() && !c.recalled {
			row.Unread++
		}
	}
	return row
}

func (m *model) compare() {
	for _, user := range users {
		got, total := m.wholeList(user)
		want, wantTotal := map[string]*protocol.Conversation{}, uint32(0)
		for _, name := range names() {
			if row := m.row(user, name); row != nil {
				if want[name] = row; !row.GetMuted() {
					wantTotal += row.GetUnread()
				}
			}
		}
		m.Equal(user+"'s total", total, wantTotal)
		for name := range maps.Keys(got) {
			m.compareMessages(user, got[name])
			if got[name].Last, got[name].AsOf, got[name].InboxAsOf = nil, nil, nil; got[name].GetLastSeq() == 0 {
				got[name].ActiveAt = 0
			}
		}
		m.Equal(user+"'s list", got, want)
	}
}

// wholeList reads the shown and the hidden rows in pages of two, and checks their order.
func (m *model) wholeList(user string) (rows map[string]*protocol.Conversation, total uint32) {
	rows = map[string]*protocol.Conversation{}
	for _, hidden := range []bool{false, true} {
		var list []*protocol.Conversation
		for command := (&protocol.ConversationsCommand{Limit: 2, Hidden: hidden}); ; {
			reply := m.list(user, command)
			list, total = append(list, reply.GetConversations()...), reply.GetTotalUnread()
			if command.PageToken = reply.GetNextPageToken(); command.GetPageToken() == "" {
				break
			}
		}
		for i, row := range list {
			unlisted := row.GetHidden() || row.GetLastSeq() == 0 && !row.GetPinned() && !isGroup(row.GetId())
			if rows[row.GetId()] = row; unlisted != hidden || i > 0 && protocol.CompareConversations(list[i-1], row) >= 0 {
				m.T.Errorf("row %d is out of place in %v", i, list)
			}
		}
	}
	return rows, total
}

// compareMessages checks a row's last message, and the newest page of its conversation.
func (m *model) compareMessages(user string, row *protocol.Conversation) {
	page, err := m.Conversations.Messages(m.T.Context(), m.ref(user, row.GetId()), &protocol.MessagesCommand{Limit: 40})
	m.OK(err)
	var got, want []string
	for _, e := range page.Entries {
		msg := m.decode(e.Delivery())
		var reactors []string
		for _, reaction := range msg.GetReactions() {
			reactors = reaction.GetUserIds()
		}
		got = append(got, fmt.Sprint(e.Cursor.GetSeq(), msg.GetUuid(), msg.GetContent(), msg.GetRecalled(), reactors))
	}
	for _, c := range slices.Backward(m.visible(user, row.GetId())) {
		if len(want) == 40 || len(want) >= len(got) && !m.kept(user, row.GetId(), c) {
			break
		}
		want = append(want, fmt.Sprint(c.seq, c.uuid, c.content, c.recalled, c.reactors))
	}
	m.Equal(user+"'s messages in "+row.GetId(), got, want)
	if len(page.Entries) > 0 {
		m.Equal("the last message", row.GetLast(), page.Entries[0].Delivery())
	}
	if list := m.visible(user, row.GetId()); m.Archive != nil && len(list) > 0 {
		m.comparePagesAt(user, row.GetId(), list, m.random.IntN(len(list)))
	}
}

// comparePagesAt checks the pages before, after and around one of a conversation's messages.
func (m *model) comparePagesAt(user, name string, list []*copyOf, i int) {
	words := func(from, to int, before, after bool) []string {
		var all []string
		if before && from > 0 {
			all = append(all, "...")
		}
		for _, c := range list[max(from, 0):min(to, len(list))] {
			all = append(all, cmp.Or(c.content, "recalled"))
		}
		if after && to < len(list) {
			all = append(all, "...")
		}
		return all
	}
	newestFirst := func(words []string) string { slices.Reverse(words); return strings.Join(words, " ") }
	c := list[i]
	m.Equal("the page before", m.page(user, name, &protocol.MessagesCommand{BeforeSeq: c.seq, Limit: 3}), newestFirst(words(i-3, i, true, false)))
	m.Equal("the page after", m.page(user, name, &protocol.MessagesCommand{AfterSeq: &c.seq, Limit: 3}), strings.Join(words(i+1, i+4, false, true), " "))
	around := &protocol.MessagesCommand{Around: &protocol.MessageRef{SenderId: c.from, Uuid: c.uuid}, Limit: 1}
	m.Equal("the page around", m.page(user, name, around), newestFirst(words(i, i+1, true, true)))
}
