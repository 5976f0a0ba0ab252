package rig

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-im/holdfast/internal/load"
	holdfast "github.com/holdfast-im/holdfast/sdk/go"
)

// unconnected returns a chat of two, and the client of the first.
func unconnected(t *testing.T) (*Chat, *sdkClient) {
	chat := newChat(t, ChatConfig{Addrs: []string{"127.0.0.1:0"}, Clients: 2})
	return chat, chat.gen.Users[0].Client.(*sdkClient)
}

func TestFailuresSpoilTheReport(t *testing.T) {
	update := func(u holdfast.Update) func(*sdkClient) {
		return func(c *sdkClient) { _ = c.onUpdate(t.Context(), u) }
	}
	for name, plant := range map[string]func(*sdkClient){
		"a stranger's message": update(holdfast.Update{Message: &holdfast.Message{From: "nobody", Content: "0"}}),
		"lost continuity":      update(holdfast.Update{Begin: &holdfast.Begin{Reason: holdfast.Trimmed}}),
		"a repaired gap":       func(c *sdkClient) { c.chat.discontinuity(c.user, errors.New("skipped one")) },
		"a stranded client": func(c *sdkClient) {
			c.onState(&c.chat.report, holdfast.StateEvent{State: holdfast.Closed, CloseCode: 4003})
		},
		"a failed send": func(c *sdkClient) {
			c.Send([]load.Message{{Receiver: "bob"}})
			c.Close()
			c.sendQueued()
			if c.chat.report.FailedSends != 1 {
				t.Error("the send is not counted")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			chat, client := unconnected(t)
			if chat.Progress().Err() == nil {
				t.Error("a chat without messages passes")
			}
			chat.report.Acknowledged++
			if err := chat.Progress().Err(); err != nil {
				t.Fatal(err)
			}
			plant(client)
			if chat.Progress().Err() == nil {
				t.Error("the report still passes")
			}
		})
	}
}

func TestClosesAndReconnectsAreCounted(t *testing.T) {
	chat, client := unconnected(t)
	for _, e := range []holdfast.StateEvent{
		{State: holdfast.Connected},
		{State: holdfast.Disconnected, CloseCode: 1012},
		{State: holdfast.Connecting},
		{State: holdfast.Disconnected},
		{State: holdfast.Connected},
		{State: holdfast.Disconnected, CloseCode: 1006},
		{State: holdfast.Connected},
	} {
		client.onState(&chat.report, e)
	}
	report := chat.Progress()
	if diff := cmp.Diff(map[int]int{1006: 1, 1012: 1}, report.Closes); diff != "" {
		t.Errorf("closes (-want +got):\n%s", diff)
	}
	if report.FailedDials != 1 || report.Reconnects != 2 || report.MovesPerClient() != 1 || report.Stranded != 0 {
		t.Errorf("want one failed dial, two reconnects and one move a client, got%v", report)
	}
}

func TestPeakCloseRate(t *testing.T) {
	var report Report
	for _, ms := range []int64{0, 1000, 900, 5000, 1100, 1800} {
		report.closeFrames = append(report.closeFrames, time.UnixMilli(ms))
	}
	if one, two := report.PeakCloseRate(time.Second), report.PeakCloseRate(2*time.Second); one != 4 || two != 2.5 {
		t.Errorf("the peak is %v over one second and %v over two, want 4 and 2.5", one, two)
	}
}
