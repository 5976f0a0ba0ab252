package conversation_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/messaging"
	"github.com/holdfast-im/holdfast/stateserver/internal/storetest"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// late is a time after which no dedupe record is left, and history has not yet expired.
const late = 3 * stream.DedupePeriod

func (c *chat) tryConfirm(to, uuid string, age time.Duration) (*protocol.ConfirmReply, error) {
	command := &protocol.ConfirmCommand{Uuid: uuid, AgeMs: uint64(age.Milliseconds())}
	return c.service.Confirm(c.T.Context(), messaging.Client{User: "alice"}, c.ref("alice", to), command)
}

// confirm describes the answer about a message of alice's as "STORED STREAM SEQ".
func (c *chat) confirm(to, uuid string, age time.Duration) string {
	c.T.Helper()
	reply, err := c.tryConfirm(to, uuid, age)
	c.OK(err)
	return fmt.Sprintf("%t %s %d", reply.GetStored(), reply.GetCursor().GetStream(), reply.GetCursor().GetSeq())
}

// sendHalf stores a message from alice for bob alone, as a StateServer does that dies between the two copies.
func (c *chat) sendHalf(content string) {
	m := message("user:bob", content, content)
	m.SenderId, m.SentAt = "alice", c.Now().UnixMilli()
	data, err := m.MarshalVT()
	c.OK(err)
	c.Append(c.Message("user:bob", content, string(data)))
}

// crowd sends enough to a user to trim all that their inbox had.
func (c *chat) crowd(user string) {
	for i := range storetest.Limits.HistorySize + 1 {
		c.send("carol", "user:"+user, fmt.Sprint(i))
	}
}

// collisions are 16 uuids of bob's whose fingerprint is that of alice's "hi".
const collisions = "a5688 26d494 43163a 4bc8e7 52a651 58786c 5aab14 619b3b 6264d4 73f4bd 853344 94c32d a71e16 ad1153 bdf3d6 c59115"

func testConfirm(c *chat) {
	c.join("g", "alice", "bob")
	for _, to := range []string{"user:bob", "user:alice", "group:g"} {
		c.Equal("before any message", c.confirm(to, "hi", 0), "false  0")
		c.send("bob", to, "theirs")
		at := c.send("alice", to, "hi").Sender
		for _, age := range []time.Duration{0, late} {
			c.Advance(age)
			c.Equal("a stored message", c.confirm(to, "hi", age), fmt.Sprint("true ", at.GetStream(), " ", at.GetSeq()))
			c.Equal("another's message", c.confirm(to, "theirs", age), "false  0")
		}
		c.Advance(-late)
	}
	c.Equal("bob's messages", c.page("bob", "user:alice", nil), "theirs hi")

	_, err := c.tryConfirm("system", "hi", 0)
	c.Fails(err, codes.InvalidArgument, "system")
	_, err = c.tryConfirm("user:bob", "", 0)
	c.Fails(err, codes.InvalidArgument, "uuid")
	_, err = c.service.Confirm(c.T.Context(), messaging.Client{User: "alice"}, c.ref("alice", "user:bob"),
		&protocol.ConfirmCommand{Uuid: "ancient", AgeMs: math.MaxUint64})
	c.Fails(err, codes.OutOfRange, "may or may not")
}

func testConfirmCompletes(c *chat) {
	c.sendHalf("half")
	c.Advance(late)
	for range 2 {
		c.Equal("the answer", c.confirm("user:bob", "half", late), "true user:alice 1")
	}
	c.Equal("alice's messages", c.page("alice", "user:bob", nil), "half")
	c.Equal("bob's messages", c.page("bob", "user:alice", nil), "half")
}

func TestConfirm(t *testing.T) {
	storetest.Run(t, map[string]func(*storetest.Fixture){
		"finds only the user's own message":   on(testConfirm),
		"completes a send that was cut short": on(testConfirmCompletes),
		"makes no second copy for a sender whose own was trimmed": on(func(c *chat) {
			c.send("alice", "user:bob", "hi")
			c.send("alice", "user:bob", "last")
			c.Advance(late)
			c.crowd("alice")
			c.Equal("the answer", c.confirm("user:bob", "hi", late), "true  0")
			c.Equal("alice's messages", c.page("alice", "user:bob", nil), "last")
		}),
		"cannot tell once the receiver's history has moved past the attempt": on(func(c *chat) {
			c.sendHalf("half")
			c.send("alice", "user:bob", "last")
			c.Advance(late)
			c.crowd("bob")
			_, err := c.tryConfirm("user:bob", "half", late)
			c.Fails(err, codes.OutOfRange, "may or may not")
			c.Advance(15 * time.Minute)
			c.Equal("a later attempt", c.confirm("user:bob", "never", time.Minute), "false  0")
		}),
		"does not take colliding uuids for proof that there is no message": on(func(c *chat) {
			c.join("g", "alice", "bob")
			c.send("alice", "group:g", "hi")
			for uuid := range strings.FieldsSeq(collisions) {
				c.send("bob", "group:g", uuid)
			}
			_, err := c.tryConfirm("group:g", "hi", 0)
			c.Fails(err, codes.OutOfRange, "may or may not")
		}),
		"tells a blocked sender only of their own message": on(func(c *chat) {
			c.sendHalf("half")
			c.OK(c.configure("bob", "user:alice", &protocol.ConfigureCommand{Blocked: new(true)}))
			c.Equal("a stored message", c.confirm("user:bob", "half", 0), "true user:alice 1")
			_, err := c.tryConfirm("user:bob", "never", 0)
			c.Fails(err, codes.OutOfRange, "may or may not")
		}),
		"brings back no text that is recalled while it completes a send": on(func(c *chat) {
			c.sendHalf("secret")
			c.Advance(late)
			found, err := c.Conversations.FindSent(c.T.Context(), c.ref("bob", "user:alice"), "alice", "secret")
			c.OK(err)
			c.OK(c.Conversations.CompleteSend(c.T.Context(), found.Entry, func() error {
				command := &protocol.AmendCommand{Seq: 1, Change: recall.GetChange()}
				err := c.service.Amend(c.T.Context(), c.ref("bob", "user:alice"), command)
				c.Append(c.Message("user:alice", "secret", string(found.Entry.Data)))
				return err
			}))
			c.Equal("alice's messages", c.page("alice", "user:bob", nil), "recalled")
		}),
		"can tell of an inbox whose messages have all expired, as far back as they are kept": on(func(c *chat) {
			c.send("carol", "user:bob", "old")
			c.Advance(3 * storetest.Limits.HistoryTTL)
			c.Equal("within the history's time", c.confirm("user:bob", "never", late), "false  0")
			_, err := c.tryConfirm("user:bob", "never", 2*storetest.Limits.HistoryTTL)
			c.Fails(err, codes.OutOfRange, "may or may not")
		}),
	})
}

func TestConfirmWithAnArchive(t *testing.T) {
	t.Parallel()
	f, _ := storetest.OnPostgres(t)
	c := newChat(f)
	c.sendHalf("half")
	c.send("alice", "user:bob", "last")
	c.Advance(late)
	c.crowd("bob")
	c.Flush("user:alice", "user:bob")
	c.Lose("user:alice", "user:bob")
	c.Equal("a message that only the archive has", c.confirm("user:bob", "half", late), "true user:alice 2")
	c.Equal("one that it lacks", c.confirm("user:bob", "never", late), "false  0")
}
