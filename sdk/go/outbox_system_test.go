package holdfast_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	holdfast "github.com/holdfast-im/holdfast/sdk/go"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// outboxRun is one run of alice's application, with an outbox.
type outboxRun struct {
	*holdfast.Outbox
	t       *testing.T
	client  *holdfast.Client
	results chan holdfast.OutboxMessage
}

func (m *messenger) runOutbox(store holdfast.OutboxStore, cfg holdfast.Config) *outboxRun {
	m.t.Helper()
	r := &outboxRun{t: m.t, client: m.client("alice", cfg), results: make(chan holdfast.OutboxMessage, 16)}
	var err error
	r.Outbox, err = r.client.OpenOutbox(m.ctx, store, holdfast.OutboxOptions{OnResult: func(result holdfast.OutboxMessage) { r.results <- result }})
	must(m.t, err)
	return r
}

func (r *outboxRun) add(to holdfast.Stream, text string) (id string) {
	r.t.Helper()
	id, err := r.Send(r.t.Context(), holdfast.Message{To: to, Content: text})
	must(r.t, err)
	return id
}

func (r *outboxRun) sent(text string) holdfast.Cursor {
	r.t.Helper()
	result := receive(r.t, r.results)
	must(r.t, result.Err)
	equal(r.t, text, result.Content)
	return result.Cursor
}

// texts returns the contents of a conversation's messages, oldest first.
func (m *messenger) texts(c *holdfast.Client, conversation holdfast.Stream) string {
	m.t.Helper()
	timeline, err := c.OpenTimeline(m.ctx, conversation, holdfast.TimelineOptions{})
	must(m.t, err)
	defer timeline.Close()
	var texts []string
	for _, message := range timeline.State().Messages {
		texts = append(texts, message.Content)
	}
	return strings.Join(texts, " ")
}

// undeletingDir leaves behind what a process does that is killed just before each acknowledgement.
type undeletingDir struct{ holdfast.OutboxDir }

func (undeletingDir) Delete(context.Context, string) error { return errors.New("killed") }

// passDedupeWindow does what an hour would: the server forgets all IDs, and the attempts in the store are that old.
func (m *messenger) passDedupeWindow(dir holdfast.OutboxDir) {
	m.t.Helper()
	for _, key := range m.cluster.Redis.Do("KEYS", "*:dedupe*").([]any) {
		m.cluster.Redis.Do("DEL", key)
	}
	records, err := dir.Load(m.ctx)
	must(m.t, err)
	for key, value := range records {
		var r protocol.OutboxRecord
		must(m.t, proto.Unmarshal(value, &r))
		r.AttemptedAt -= time.Hour.Milliseconds()
		must(m.t, dir.Put(m.ctx, key, encode(&r)))
	}
}

func TestOutboxThroughRestartsOnARealServer(t *testing.T) {
	t.Parallel()
	m, dir := newMessenger(t, rig.Today), holdfast.OutboxDir(t.TempDir())
	bob, alice := m.client("bob", holdfast.Config{}), holdfast.User("alice")

	// What was written offline is sent by the next run, in order.
	run := m.runOutbox(dir, holdfast.Config{URL: "ws://" + testenv.FreeAddr(t)})
	for _, text := range []string{"one", "two", "three"} {
		run.add(toBob.To, text)
	}
	run.client.Close()
	run = m.runOutbox(dir, holdfast.Config{})
	for _, text := range []string{"one", "two", "three"} {
		run.sent(text)
	}
	equal(t, "one two three", m.texts(bob, alice))
	run.client.Close()

	// What was stored without the outbox learning of it is not stored again, long after the window.
	for _, to := range []holdfast.Stream{toBob.To, team} {
		run = m.runOutbox(undeletingDir{dir}, holdfast.Config{})
		run.add(to, "once")
		stored := run.sent("once")
		run.client.Close()
		m.passDedupeWindow(dir)
		run = m.runOutbox(dir, holdfast.Config{})
		equal(t, stored, run.sent("once"))
		run.client.Close()
	}
	equal(t, "one two three once", m.texts(bob, alice))
	equal(t, "once", m.texts(bob, team))

	// A refused message keeps its text until it is retried.
	must(t, bob.Configure(m.ctx, alice, holdfast.SettingsChange{Blocked: new(true)}))
	run = m.runOutbox(dir, holdfast.Config{})
	id := run.add(toBob.To, "refused")
	is(t, receive(t, run.results).Err, holdfast.PermissionDenied)
	run.client.Close()
	run = m.runOutbox(dir, holdfast.Config{})
	equal(t, "refused:failed", describe(run.Messages()))
	must(t, bob.Configure(m.ctx, alice, holdfast.SettingsChange{Blocked: new(false)}))
	must(t, run.Retry(m.ctx, id))
	run.sent("refused")
	equal(t, "one two three once refused", m.texts(bob, alice))
	testenv.Eventually(t, "an empty outbox", func() error {
		if listed := describe(run.Messages()); listed != "" {
			return errors.New(listed)
		}
		return nil
	})
	run.client.Close()

	// An attempt that never reached the server is made again.
	lost := attempted(protocol.ConversationDirect, 0)
	lost.AttemptedAt = time.Now().UnixMilli()
	must(t, dir.Put(m.ctx, "a", encode(lost)))
	m.runOutbox(dir, holdfast.Config{}).sent("a")
	equal(t, "one two three once refused a", m.texts(bob, alice))

	// A plain send shows that the server really does forget an ID in passDedupeWindow.
	for range 2 {
		_, err := bob.Send(m.ctx, holdfast.Message{To: team, ID: "twice", Content: "twice"})
		must(t, err)
		m.passDedupeWindow(dir)
	}
	equal(t, "once twice twice", m.texts(bob, team))
}
