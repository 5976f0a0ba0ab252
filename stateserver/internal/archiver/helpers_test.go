package archiver_test

import (
	"fmt"
	"strings"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/conversation"
	"github.com/holdfast-im/holdfast/stateserver/internal/storetest"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

const inbox, team, news = "user:bob", "group:team", "topic:news"

// send appends a message from alice for each word, and returns their cursors.
func send(f *storetest.Fixture, name, words string) (cursors []*protocol.Cursor) {
	f.T.Helper()
	_, receiver, _ := strings.Cut(name, ":")
	for word := range strings.FieldsSeq(words) {
		data, err := (&protocol.MessageCommand{Uuid: word[:min(len(word), 20)], SenderId: "alice", ReceiverId: receiver, Content: word}).MarshalVT()
		f.OK(err)
		cursors = append(cursors, f.Append(f.Message(name, word[:min(len(word), 20)], string(data))).Cursor)
	}
	return cursors
}

func describe(entries []*stream.Entry) string {
	var words []string
	for _, e := range entries {
		switch m, change, event := e.Message(), e.Membership(), e.Event(); {
		case m.GetRecalled():
			words = append(words, "recalled")
		case m != nil:
			words = append(words, m.GetContent())
		case len(change.GetAdded()) > 0:
			words = append(words, "+"+strings.Join(change.GetAdded(), "+"))
		case change != nil:
			words = append(words, "-"+strings.Join(change.GetRemoved(), "-"))
		case event.GetAmendment() != nil:
			words = append(words, fmt.Sprintf("amend(%d:%s)", event.GetAmendment().GetSeq(), event.GetAmendment().GetMessage().GetContent()))
		default:
			words = append(words, "event")
		}
	}
	return strings.Join(words, " ")
}

// log describes all that a reader finds in a stream.
func log(f *storetest.Fixture, name string) string {
	f.T.Helper()
	var entries []*stream.Entry
	for after, more := uint64(0), true; more; {
		h, err := f.Streams.After(f.T.Context(), name, after, 3)
		f.OK(err)
		if entries, more = append(entries, h.Entries...), h.More; more {
			after = entries[len(entries)-1].Cursor.GetSeq()
		}
	}
	return describe(entries)
}

// feed describes what the feed has of a stream, read in small pages.
func feed(f *storetest.Fixture, name string) string {
	f.T.Helper()
	var words []string
	for token := ""; ; {
		page, err := f.Archive.Feed(f.T.Context(), token, 2)
		f.OK(err)
		for _, e := range page.Entries {
			if e.Cursor.GetStream() == name {
				words = append(words, describe([]*stream.Entry{e}))
			}
		}
		for _, c := range page.Deleted {
			if c.GetStream() == name {
				words = append(words, "deleted")
			}
		}
		if token = page.Next; len(page.Entries)+len(page.Deleted) == 0 {
			return strings.Join(words, " ")
		}
	}
}

func members(f *storetest.Fixture) string {
	f.T.Helper()
	page, err := f.Groups.Members(f.T.Context(), "team", "", 100, 0)
	f.OK(err)
	return strings.Join(page.Users, " ")
}

func join(f *storetest.Fixture, users ...string) {
	f.T.Helper()
	f.OK(f.Groups.AddMembers(f.T.Context(), "team", users, storetest.Ignore))
}

func block(f *storetest.Fixture, peer string, blocked bool) {
	f.T.Helper()
	f.OK(f.Conversations.Configure(f.T.Context(), conversation.Direct("bob", peer), &protocol.ConfigureCommand{Blocked: &blocked}))
}

func blocked(f *storetest.Fixture, peer string) bool {
	_, err := f.Streams.Audience(f.T.Context(), inbox, peer)
	return err != nil
}

func recall(f *storetest.Fixture, at *protocol.Cursor) {
	f.T.Helper()
	f.OK(f.Conversations.Rewrite(f.T.Context(), at, conversation.Recall))
}

// inRedis returns how many entries of a stream Redis has.
func inRedis(f *storetest.Fixture, name string) int64 {
	return f.Client.LLen(f.T.Context(), f.Key(name, "log")).Val()
}
