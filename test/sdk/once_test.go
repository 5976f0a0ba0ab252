//go:build sdk

package sdk

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/proxy"
	"github.com/holdfast-im/holdfast/test/rig"
)

var seed = flag.Uint64("seed", 1, "for the messages and the positions of the cuts")

const (
	user, peer, publisher = "alice", "bob", "backend"
	group, topic          = "team", "prices"

	inbox, peerInbox         = "user:" + user, "user:" + peer
	groupStream, topicStream = "group:" + group, "topic:" + topic

	messages = 10_000 // from the backend, to the three streams together
	sends    = 300    // by the client, to each of its three conversations

	batchSize = 100
	// lead is how far the backend runs ahead of the client: far enough for replays of several pages, and not so far
	// that nothing arrives live.
	lead = 500

	// Well below what any seed gives, as the messages alone fill about 150 connections.
	minCutsUp, minCutsDown, minLogins = 20, 80, 80
)

func TestExactlyOnce(t *testing.T) {
	t.Parallel()
	for _, name := range append([]string{"okhttp"}, clients...) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := rig.New(t)
			api := cluster.StateServer().API
			cutter := cuttingProxy()
			url := through(t, cutter, cluster.Gateway("--command-rate", "0"))
			_, err := api.AddMembers(t.Context(), &backend.AddMembersRequest{GroupId: group, UserIds: []string{user, peer}})
			check(t, err)

			driver := startDriver(t, Driver(t, name), url, cluster.Token(user), peer, group, topic, strconv.Itoa(sends))
			published := publish(t, api, driver)
			driver.await(t, messages+3*sends, 3*sends)
			record := driver.finish(t)

			for _, stream := range []string{inbox, groupStream, topicStream} {
				held := history(t, api, stream)
				compare(t, "the backend's messages in "+stream, published[stream], contents(held, publisher))
				compare(t, "the commits of "+stream, commitLines(stream, held), record.commits[stream])
				compare(t, "the client's messages in "+stream, numbers(sends), contents(held, user))
				to := strings.Replace(stream, inbox, peerInbox, 1)
				// Sends that were started together may report in any order.
				compare(t, "the acknowledgements for "+to, sorted(sentLines(to, held)), sorted(record.sent[to]))
			}
			compare(t, "the client's messages in "+peerInbox, numbers(sends), contents(history(t, api, peerInbox), user))
			if len(record.commits) != 3 {
				t.Errorf("there are commits of other streams: %q", slices.Sorted(maps.Keys(record.commits)))
			}

			cuts := cutter.Stats().Cuts
			up, down := cuts[proxy.Up], cuts[proxy.Down]
			t.Logf("seed %d: %d messages committed and %d sent, over %d logins, with %d cuts towards the server and %d towards the client",
				*seed, record.messages, record.acks, record.logins, up, down)
			if up < minCutsUp || down < minCutsDown || record.logins < minLogins {
				t.Error("that is too few cuts to prove anything")
			}
		})
	}
}

// publish sends the backend's messages, and returns their contents by stream.
func publish(t *testing.T, api backend.BackendClient, driver *driver) map[string][]string {
	t.Helper()
	conversations := []struct {
		stream, receiver string
		kind             int32
	}{
		{inbox, user, protocol.ConversationDirect},
		{groupStream, group, protocol.ConversationGroup},
		{topicStream, topic, protocol.ConversationTopic},
	}
	random := rand.New(rand.NewPCG(*seed, 1))
	published := make(map[string][]string)
	for first := 0; first < messages; first += batchSize {
		driver.await(t, first-lead, 0)
		batch := new(backend.BatchSendRequest)
		for n := first; n < first+batchSize; n++ {
			to := conversations[random.IntN(len(conversations))]
			repeats := random.IntN(30)
			if random.IntN(50) == 0 {
				repeats = random.IntN(600)
			}
			content := strconv.Itoa(n) + strings.Repeat("aé世🙂", repeats) // One to four bytes each.
			batch.Messages = append(batch.Messages, &protocol.MessageCommand{
				Uuid: strconv.Itoa(n), SenderId: publisher, ReceiverId: to.receiver, ConversationType: to.kind, Content: content,
			})
			published[to.stream] = append(published[to.stream], content)
		}
		reply, err := api.BatchSend(t.Context(), batch)
		check(t, err)
		for _, result := range reply.GetResults() {
			if result.GetCode() != 0 {
				t.Fatalf("publish: %v", result)
			}
		}
	}
	return published
}

// history returns all that the server holds of a stream, oldest first.
func history(t *testing.T, api backend.BackendClient, stream string) []*backend.HistoryEntry {
	t.Helper()
	var entries []*backend.HistoryEntry
	for request := (&backend.GetHistoryRequest{Stream: stream, Limit: 500}); ; {
		page, err := api.GetHistory(t.Context(), request)
		check(t, err)
		entries = append(entries, page.GetEntries()...)
		if !page.GetMore() {
			slices.Reverse(entries)
			return entries
		}
		request.BeforeSeq = entries[len(entries)-1].GetCursor().GetSeq()
	}
}

func contents(entries []*backend.HistoryEntry, sender string) (texts []string) {
	for _, entry := range entries {
		if m := entry.GetMessage(); m.GetSenderId() == sender {
			texts = append(texts, m.GetContent())
		}
	}
	return texts
}

// commitLines returns what a driver prints if it commits each entry once and in order.
func commitLines(stream string, entries []*backend.HistoryEntry) []string {
	lines := []string{"begin " + stream + " 0"}
	for i, entry := range entries {
		if m := entry.GetMessage(); m != nil {
			lines = append(lines, fmt.Sprint("message ", stream, " ", i+1, " ", m.GetSenderId(), " ", m.GetContent()))
		} else {
			lines = append(lines, fmt.Sprint("membership ", stream, " ", i+1))
		}
	}
	return lines
}

// sentLines returns what a driver prints if each send tells it where the message is.
func sentLines(to string, entries []*backend.HistoryEntry) (lines []string) {
	for _, entry := range entries {
		if m := entry.GetMessage(); m.GetSenderId() == user {
			lines = append(lines, fmt.Sprint("sent ", to, " ", entry.GetCursor().GetSeq(), " ", m.GetContent()))
		}
	}
	return lines
}

func numbers(count int) (texts []string) {
	for n := range count {
		texts = append(texts, strconv.Itoa(n))
	}
	return texts
}

func sorted(lines []string) []string { return slices.Sorted(slices.Values(lines)) }

// compare reports only the first difference, as a whole diff could have megabytes.
func compare(t *testing.T, what string, want, got []string) {
	t.Helper()
	for i := range min(len(want), len(got)) {
		if got[i] != want[i] {
			t.Errorf("%s: number %d is %.80q, want %.80q", what, i+1, got[i], want[i])
			return
		}
	}
	if len(got) != len(want) {
		t.Errorf("%s: got %d, want %d", what, len(got), len(want))
	}
}
