package delivery

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/internal/envelope"
)

// login connects a client whose inbox is opened with its login, and who has cursors in so many groups. meanwhile runs
// between the request and its answer.
func (l *loop) login(groups int, meanwhile func()) *client {
	c, inbox := l.connect(), &protocol.Cursor{Stream: "user:alice", Epoch: "e"}
	changes := []*state.SubscriptionChange{{Cursor: inbox, Opened: &state.OpenResponse{
		Begin: envelope.Marshal(&protocol.Command{Type: protocol.CommandType_BEGIN}), Cursor: inbox, Resumed: true,
	}}}
	for n := range groups {
		changes = append(changes, &state.SubscriptionChange{Cursor: &protocol.Cursor{Stream: fmt.Sprint("group:", n), Epoch: "e", Seq: 1}})
	}
	l.clock.Now = l.clock.Read()
	sentAt := l.clock.Now
	meanwhile()
	c.subs.Apply(nil, nil, changes, sentAt)
	return c
}

// arrive is a push that reaches the gateway while this loop does not follow its stream.
func (l *loop) arrive(stream string) {
	l.index.Route(&state.PushBatch{Pushes: []*state.Push{{Stream: stream}}}, func(int, *state.Push) { l.t.Errorf("%s is followed", stream) })
}

func answerChecks(call pendingCall, atHead func(stream string) bool) {
	response, request := &state.OpenResponse{}, call.request.GetOpen()
	for _, cursor := range append([]*protocol.Cursor{request.GetCursor()}, request.GetAlsoCheck()...) {
		response.AtHead = append(response.AtHead, atHead(cursor.GetStream()))
	}
	call.answered(&state.Answer{Response: &state.Answer_Open{Open: response}})
}

func begun(streams int) []string { return slices.Repeat([]string{"BEGIN", "LIVE"}, streams) }

func TestInboxIsFetchedOnlyIfAPushOvertookTheLogin(t *testing.T) {
	for _, pushed := range []bool{false, true} {
		l := newLoop(t)
		l.expect(l.login(0, func() {
			if pushed {
				l.arrive("user:alice")
			}
		}), begun(1)...)
		if calls := l.turn(); (len(calls) == 1 && calls[0].request.GetFetch() != nil) != pushed || len(calls) > 1 {
			t.Errorf("with a push: %t; the calls are %v", pushed, calls)
		}
	}
}

func TestGroupsAreCheckedTogetherAndThenRemembered(t *testing.T) {
	const groups = maxChecks + 10
	l := newLoop(t)
	l.index.SetLeaseMode(true)
	c := l.login(groups, func() {})
	calls := l.turn()
	if len(calls) != 2 || l.PendingReads() != groups {
		t.Fatalf("%d calls, which count as %d reads", len(calls), l.PendingReads())
	}
	for _, call := range calls {
		answerChecks(call, func(stream string) bool { return stream != "group:0" && stream != "group:5" })
	}
	l.expect(c, begun(1+groups-2)...)
	l.openAll()
	l.expect(c, begun(2)...)

	c.subs.Clear()
	l.arrive("group:7")
	c = l.login(groups, func() {})
	// Streams may share a place in the index, so another group may be opened too.
	if calls := l.turn(); len(calls) != 1 || len(c.got) < 2*(groups-2) || c.subs.find("group:7").Begun() {
		t.Errorf("the next login has had %d frames, and makes the calls %v", len(c.got), calls)
	}
}

func TestGroupsAreOpenedOneByOneIfTheStateServerCannotCheck(t *testing.T) {
	l := newLoop(t)
	c := l.login(3, func() {})
	l.openAll()
	l.expect(c, begun(2)...)
	l.openAll()
	l.expect(c, begun(2)...)
}

func TestOnlyTopicsAreRenewedOftenInLeaseMode(t *testing.T) {
	l := newLoop(t)
	c := l.connect("user:alice", "group:g", "topic:t")
	l.openAll()
	claim := func(after time.Duration) []string {
		l.clock.Now += after
		return c.subs.ClaimRoutes(state.LongRenewInterval, time.Second)
	}
	if got := fmt.Sprint(claim(state.RenewInterval), claim(state.LongRenewInterval)); got != "[topic:t] [user:alice group:g topic:t]" {
		t.Errorf("got %s", got)
	}
}
