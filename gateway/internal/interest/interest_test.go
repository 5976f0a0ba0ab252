package interest

import (
	"fmt"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/follow"
)

// route returns the loops that a push of the stream is given to.
func route(x *Index, stream string, ephemeral bool) (loops []int) {
	x.Route(&state.PushBatch{Pushes: []*state.Push{{Stream: stream, Ephemeral: ephemeral}}}, func(loop int, _ *state.Push) { loops = append(loops, loop) })
	return loops
}

func TestPushGoesOnlyToTheLoopsThatFollow(t *testing.T) {
	x := New()
	x.Follow(0, "a")
	x.Follow(MaxLoops-1, "a")
	x.Follow(3, "b")
	got := fmt.Sprint(route(x, "a", false), route(x, "b", true), route(x, "c", false))
	x.Unfollow(0, "a")
	x.Unfollow(3, "b")
	if got += fmt.Sprint(route(x, "a", false), route(x, "b", false)); got != "[0 63] [3] [][63] []" || len(x.loops) != 1 {
		t.Errorf("got %s, and the index has %v", got, x.loops)
	}
}

func TestHeadHoldsUntilSomethingHappens(t *testing.T) {
	head := Head{User: "alice", Stream: "group:g", Position: follow.Position{Epoch: "e", Seq: 7, Tag: 9}}
	for name, tt := range map[string]struct {
		happen func(x *Index, asked *Head, now *time.Time)
		holds  bool
	}{
		"nothing":              {func(*Index, *Head, *time.Time) {}, true},
		"an ephemeral message": {func(x *Index, _ *Head, _ *time.Time) { route(x, "group:g", true) }, true},
		"a push to an inbox":   {func(x *Index, _ *Head, _ *time.Time) { route(x, "user:alice", false) }, true},
		"an entry":             {func(x *Index, _ *Head, _ *time.Time) { route(x, "group:g", false) }, false},
		"a deletion": {func(x *Index, _ *Head, _ *time.Time) {
			x.Route(&state.PushBatch{Heads: []*protocol.Cursor{{Stream: "group:g"}}}, nil)
		}, false},
		"another user":        {func(_ *Index, h *Head, _ *time.Time) { h.User = "mallory" }, false},
		"another group":       {func(_ *Index, h *Head, _ *time.Time) { h.Stream = "group:h" }, false},
		"another tag":         {func(_ *Index, h *Head, _ *time.Time) { h.Tag++ }, false},
		"the route grows old": {func(_ *Index, _ *Head, now *time.Time) { *now = now.Add(headTTL) }, false},
		"lease mode has been off": {func(x *Index, _ *Head, now *time.Time) {
			x.SetLeaseMode(false)
			x.SetLeaseMode(true)
			x.Remember(head, now.Add(-time.Nanosecond)) // the answer to a call from before
		}, false},
	} {
		x := New()
		x.SetLeaseMode(true)
		asked, now := head, time.Now()
		x.Remember(head, now)
		tt.happen(x, &asked, &now)
		if _, holds := x.Recall(asked, now); holds != tt.holds {
			t.Errorf("after %s, the head holds: %t", name, holds)
		}
	}
}

func TestHeadsAreBounded(t *testing.T) {
	x := New()
	x.SetLeaseMode(true)
	now := time.Now()
	head := func(n int) Head { return Head{User: fmt.Sprint(n / 10), Stream: fmt.Sprint("group:", n)} }
	for n := range 2*headsPerGeneration + 1 {
		x.Remember(head(n), now)
	}
	_, oldest := x.Recall(head(0), now)
	if _, recent := x.Recall(head(headsPerGeneration), now); oldest || !recent {
		t.Errorf("the oldest is remembered: %t; one of the last generation: %t", oldest, recent)
	}
}
