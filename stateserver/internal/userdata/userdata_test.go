package userdata_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/conversation"
	"github.com/holdfast-im/holdfast/stateserver/internal/storetest"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
	"github.com/holdfast-im/holdfast/test/testenv"
)

var tests = map[string]func(*storetest.Fixture){"export": testExport, "erase": testErase}

func TestWithoutAnArchive(t *testing.T) { storetest.Run(t, tests) }

func TestWithAnArchive(t *testing.T) { storetest.RunArchived(t, tests) }

var streams = []string{"user:ann", "user:anna", "group:team", "group:left", "topic:news"}

// write has ann and anna write to each other, to a group, to one that ann then leaves, and to a topic. With an archive, Redis then has
// only the last round, which the archive lacks.
func write(f *storetest.Fixture) {
	for _, id := range []string{"team", "left"} {
		f.OK(f.Groups.AddMembers(f.T.Context(), id, []string{"ann", "anna"}, storetest.Ignore))
	}
	for round := range 3 {
		if round == 2 && f.Archive != nil {
			f.Flush(streams...)
			f.Lose(streams...)
		}
		for _, name := range streams {
			for sender, peer := range map[string]string{"ann": "anna", "anna": "ann"} {
				m := &protocol.MessageCommand{Uuid: fmt.Sprint(round), SenderId: sender, ReceiverId: peer, Content: fmt.Sprint(sender, "-", round)}
				if kind, id, _ := protocol.ParseStream(name); kind == protocol.KindGroup {
					m.ConversationType, m.ReceiverId = protocol.ConversationGroup, id
				}
				if sender == "anna" {
					m.Reactions = []*protocol.Reaction{{Key: "ann-likes", Count: 1, UserIds: []string{"ann"}}}
				}
				data, err := m.MarshalVT()
				f.OK(err)
				f.Append(f.Message(name, m.GetContent(), string(data)))
			}
		}
	}
	f.OK(f.Groups.RemoveMembers(f.T.Context(), "left", []string{"ann"}, storetest.Ignore))
	f.OK(f.Conversations.Configure(f.T.Context(), conversation.Direct("ann", "eve"), &protocol.ConfigureCommand{Blocked: new(true)}))
}

// texts returns all that users have written of some entries, sorted.
func texts(entries []*stream.Entry) (all []string) {
	for _, e := range entries {
		if m := e.Message(); m.GetContent() != "" {
			all = append(all, m.GetContent())
			for _, reaction := range m.GetReactions() {
				all = append(all, reaction.GetKey())
			}
		}
	}
	slices.Sort(all)
	return all
}

func testExport(f *storetest.Fixture) {
	write(f)
	byStream := map[string][]*stream.Entry{}
	var conversations []string
	for token, first := "", true; token != "" || first; first = false {
		page, err := f.Users.Export(f.T.Context(), "ann", token, 2)
		f.OK(err)
		if token = page.Next; len(page.Entries) > 2 {
			f.T.Errorf("a page has %d entries", len(page.Entries))
		}
		for _, e := range page.Entries {
			byStream[e.Cursor.GetStream()] = append(byStream[e.Cursor.GetStream()], e)
		}
		for _, c := range page.Conversations {
			conversations = append(conversations, fmt.Sprint(c.GetId(), " ", c.GetBlocked()))
		}
		if token != "" {
			_, err = f.Users.Export(f.T.Context(), "anna", token, 2)
			f.Fails(err, codes.InvalidArgument, "page_token")
		}
	}
	slices.Sort(conversations)
	f.Equal("conversations", conversations, []string{"group:team false", "user:anna false", "user:eve true"})
	f.Equal("entries of the inbox", len(byStream["user:ann"]), 10)
	f.Equal("entries of the peer's", len(byStream["user:anna"]), 0)
	for _, name := range streams[2:] {
		f.Equal(name, texts(byStream[name]), []string{"ann-0", "ann-1", "ann-2", "ann-likes", "ann-likes", "ann-likes", "anna-0", "anna-1", "anna-2"})
	}
}

// eraseDuringOutage stops PostgreSQL, and erases ann until a text has left anna's inbox. Every call must fail.
func eraseDuringOutage(f *storetest.Fixture, postgres *testenv.PostgresServer, text string) {
	ctx := f.T.Context()
	postgres.Stop()
	_, _ = f.Archive.Check(ctx)
	for left := true; left; {
		_, err := f.Users.Erase(ctx, "ann")
		f.Fails(err, codes.Unavailable, "archive is down")
		h, err := f.Streams.After(ctx, "user:anna", 0, 100)
		f.OK(err)
		left = slices.Contains(texts(h.Entries), text) && !f.T.Failed()
	}
}

// finishErasure erases ann until that is done.
func finishErasure(f *storetest.Fixture) {
	for done := false; !done; {
		var err error
		done, err = f.Users.Erase(f.T.Context(), "ann")
		f.OK(err)
	}
}

func TestErasureTakesEffectInRedisWhileTheArchiveIsDown(t *testing.T) {
	t.Parallel()
	f, postgres := storetest.OnPostgres(t)
	f.OK(f.Groups.AddMembers(t.Context(), "evicted", []string{"ann"}, storetest.Ignore))
	write(f)
	f.Flush("group:evicted")
	f.Lose("group:evicted")
	eraseDuringOutage(f, postgres, "ann-0")
	members, err := f.Groups.Members(t.Context(), "team", "", 10, 0)
	f.OK(err)
	f.Equal("members", members.Users, []string{"anna"})

	postgres.Start()
	_, err = f.Archive.Check(t.Context())
	f.OK(err)
	erase(f)
}

func TestErasureArchivesWhatItDidDuringAnOutage(t *testing.T) {
	t.Parallel()
	f, postgres := storetest.OnPostgres(t)
	ctx := t.Context()
	f.OK(f.Groups.AddMembers(ctx, "team", []string{"ann", "anna"}, storetest.Ignore))
	f.Flush("group:team", "user:anna")
	data, err := (&protocol.MessageCommand{Uuid: "1", SenderId: "ann", ReceiverId: "anna", Content: "secret"}).MarshalVT()
	f.OK(err)
	f.Append(f.Message("user:anna", "1", string(data)))
	rewind := f.Remember("group:team", "user:anna")

	eraseDuringOutage(f, postgres, "secret")
	postgres.Start()
	_, err = f.Archive.Check(ctx)
	f.OK(err)
	finishErasure(f)

	rewind()
	f.Flush("group:team", "user:anna")
	h, err := f.Streams.After(ctx, "user:anna", 0, 100)
	f.OK(err)
	members, err := f.Groups.Members(ctx, "team", "", 10, 0)
	f.OK(err)
	f.Equal("texts and members", []any{len(texts(h.Entries)), members.Users}, []any{0, []string{"anna"}})
}

func testErase(f *storetest.Fixture) {
	write(f)
	erase(f)
}

// erase erases ann, and checks what is left.
func erase(f *storetest.Fixture) {
	before := f.Open("anna", storetest.Fresh("user:anna")).Page.GetEntries()[0]
	finishErasure(f)
	if f.Archive != nil {
		f.Lose(streams...)
		page, err := f.Archive.Feed(f.T.Context(), "", 1000)
		f.OK(err)
		if all := strings.Join(texts(page.Entries), " "); strings.Contains(all, "ann-") || !strings.Contains(all, "anna-") {
			f.T.Errorf("the feed has %s", all)
		}
	}

	for _, name := range streams {
		h, err := f.Streams.After(f.T.Context(), name, 0, 100)
		f.OK(err)
		if name == "user:ann" {
			f.Equal("the inbox", h.Head.GetEpoch(), "")
		} else {
			f.Equal(name, texts(h.Entries), []string{"anna-0", "anna-1", "anna-2"})
		}
	}
	f.Equal("the peer's first entry", f.Open("anna", storetest.Fresh("user:anna")).Page.GetEntries()[0].GetTag(), before.GetTag())
	members, err := f.Groups.Members(f.T.Context(), "team", "", 10, 0)
	f.OK(err)
	f.Equal("members", members.Users, []string{"anna"})
	unread, err := f.Conversations.TotalUnread(f.T.Context(), "anna")
	f.OK(err)
	f.Equal("the peer's unread messages", unread, uint32(0))
}
