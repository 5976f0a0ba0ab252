package rig

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// JSON is a command, or an object in one, as a client without protobuf has it.
type JSON map[string]any

// At returns the value at a path of names, or nil.
func (j JSON) At(path ...string) (value any) {
	value = map[string]any(j)
	for _, name := range path {
		object, _ := value.(map[string]any)
		value = object[name]
	}
	return value
}

// DialJSON connects to a WebSocket URL with the JSON subprotocol.
func DialJSON(t testing.TB, url string) *websocket.Conn {
	t.Helper()
	conn := dial(t, url, protocol.SubprotocolJSON)
	if conn.Subprotocol() != protocol.SubprotocolJSON {
		t.Fatalf("the subprotocol is %q", conn.Subprotocol())
	}
	return conn
}

// A JSONChat is users who speak JSON and never reconnect. They form a ring, round which one message after another goes.
type JSONChat struct {
	t        testing.TB
	sent     atomic.Int64
	stopping atomic.Bool
	done     chan struct{}
	err      error
}

type jsonUser struct {
	id   string
	conn *websocket.Conn
	seq  int // of the last delivery
}

// StartJSONChat connects a user to each of at least two URLs. token makes their tokens.
func StartJSONChat(t testing.TB, token func(user string) string, urls ...string) *JSONChat {
	t.Helper()
	var users []*jsonUser
	for _, url := range urls {
		u := &jsonUser{id: "json-" + rand.Text(), conn: DialJSON(t, url)}
		testenv.Check(t, u.conn.WriteJSON(JSON{"type": "LOGIN", "data": JSON{"token": token(u.id)}}))
		users = append(users, u)
	}
	c := &JSONChat{t: t, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		for n := 0; c.err == nil && !c.stopping.Load() && testenv.Sleep(t.Context(), 10*time.Millisecond); n++ {
			from, to, text := users[n%len(users)], users[(n+1)%len(users)], fmt.Sprint("№ ", n)
			c.err = from.conn.WriteJSON(JSON{"type": "MESSAGE", "data": JSON{"uuid": text, "receiver_id": to.id, "content": text}})
			c.err = cmp.Or(c.err, to.expect(text), from.expect(text))
			c.sent.Add(1)
		}
	}()
	return c
}

// expect reads up to the next delivery, which must be the next of the inbox and have this text.
func (u *jsonUser) expect(text string) error {
	for {
		var command JSON
		_ = u.conn.SetReadDeadline(time.Now().Add(time.Minute))
		switch err := u.conn.ReadJSON(&command); {
		case err != nil:
			return err
		case command["code"] != nil:
			return fmt.Errorf("got %v", command)
		case command["type"] == "MESSAGE" && command["data"] != nil:
			if u.seq++; command.At("cursor", "seq") != fmt.Sprint(u.seq) || command.At("data", "content") != text {
				return fmt.Errorf("got %v, want %q at %d", command, text, u.seq)
			}
			return nil
		}
	}
}

// FinishUnbroken waits for ten more messages. It fails the test if a connection has closed, or if a message was lost,
// repeated or reordered.
func (c *JSONChat) FinishUnbroken() {
	c.t.Helper()
	want := c.sent.Load() + 10
	testenv.Eventually(c.t, "more messages in JSON", func() error {
		select {
		case <-c.done:
			c.t.Fatalf("the chat in JSON broke at message %d: %v", c.sent.Load(), c.err)
		default:
		}
		if got := c.sent.Load(); got < want {
			return fmt.Errorf("%d of %d have gone round", got, want)
		}
		return nil
	})
	c.stopping.Store(true)
	<-c.done
	testenv.Check(c.t, c.err)
	c.t.Logf("%d messages went round in JSON", c.sent.Load())
}
