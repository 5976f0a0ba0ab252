package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/testenv"
)

var check = testenv.Check

func tempIndex(t *testing.T) (string, *index) {
	path := filepath.Join(t.TempDir(), "a b?#.db")
	x, err := openIndex(t.Context(), path)
	check(t, err)
	t.Cleanup(func() { x.db.Close() })
	return path, x
}

// finds returns an error unless a search for the word gives just these, each as "SENDER RECEIVER CONTENT".
func finds(t *testing.T, x *index, word string, want ...string) error {
	t.Helper()
	hits, err := x.search(t.Context(), []string{word})
	check(t, err)
	var got []string
	for _, h := range hits {
		got = append(got, h.sender+" "+h.receiver+" "+h.content)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		return fmt.Errorf("%q finds %q, want %q", word, got, want)
	}
	return nil
}

func inGroup(epoch string, seq uint64, content string) *backend.HistoryEntry {
	return &backend.HistoryEntry{
		Cursor: &protocol.Cursor{Stream: "group:g", Epoch: epoch, Seq: seq},
		Content: &backend.HistoryEntry_Message{Message: &protocol.MessageCommand{
			Uuid: content, SenderId: "alice", ReceiverId: "g", ConversationType: protocol.ConversationGroup, Content: content,
		}},
	}
}

func TestRarePages(t *testing.T) {
	amendment := func(a *protocol.Amendment) []*backend.HistoryEntry {
		event := &protocol.Event{Change: &protocol.Event_Amendment{Amendment: a}}
		return []*backend.HistoryEntry{{Cursor: inGroup("e1", 2, "").GetCursor(), Content: &backend.HistoryEntry_Event{Event: event}}}
	}
	for name, tc := range map[string]struct {
		page *backend.ReadFeedResponse
		want []string
	}{
		"a seq is used again": {
			&backend.ReadFeedResponse{Entries: []*backend.HistoryEntry{inGroup("e1", 1, "new tea")}}, []string{"alice group:g new tea"},
		},
		"a group is deleted and made again": {
			&backend.ReadFeedResponse{
				Entries: []*backend.HistoryEntry{inGroup("e2", 1, "new tea")}, Deleted: []*protocol.Cursor{{Stream: "group:g", Epoch: "e1"}},
			},
			[]string{"alice group:g new tea"},
		},
		"a recall lacks its message": {&backend.ReadFeedResponse{Entries: amendment(&protocol.Amendment{Seq: 1, Recall: true})}, nil},
		"a reaction lacks its message": {
			&backend.ReadFeedResponse{Entries: amendment(&protocol.Amendment{Seq: 1})}, []string{"alice group:g old tea"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, x := tempIndex(t)
			check(t, x.apply(t.Context(), "", &backend.ReadFeedResponse{Entries: []*backend.HistoryEntry{inGroup("e1", 1, "old tea")}, NextPageToken: "1"}))
			check(t, x.apply(t.Context(), "1", tc.page))
			check(t, finds(t, x, "tea", tc.want...))
		})
	}
}

func TestSecondFollowerIsRefused(t *testing.T) {
	_, x := tempIndex(t)
	check(t, x.apply(t.Context(), "", &backend.ReadFeedResponse{NextPageToken: "2"}))
	stale := &backend.ReadFeedResponse{Entries: []*backend.HistoryEntry{inGroup("e1", 1, "tea")}, NextPageToken: "1"}
	if err := x.apply(t.Context(), "", stale); !errors.Is(err, errRaced) {
		t.Errorf("got %v, want %v", err, errRaced)
	}
	check(t, finds(t, x, "tea"))
}

func TestAnyWordCanBeSearchedFor(t *testing.T) {
	_, x := tempIndex(t)
	check(t, x.apply(t.Context(), "", &backend.ReadFeedResponse{Entries: []*backend.HistoryEntry{inGroup("e1", 1, "it's\x00 NOT \"tea\"")}}))
	for _, word := range []string{"it's", "NOT", `"tea`} {
		check(t, finds(t, x, word, "alice group:g it's\x00 NOT \"tea\""))
	}
}
