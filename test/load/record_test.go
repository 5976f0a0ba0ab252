package load

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	holdfast "github.com/holdfast-im/holdfast/sdk/go"
)

func message(from, content string) holdfast.Update {
	return holdfast.Update{Message: &holdfast.Message{From: from, Content: content}}
}

func TestPlantedFaultsAreCaught(t *testing.T) {
	whole := []string{"0", "1", "2"}
	for _, tc := range []struct {
		name              string
		delivered, echoed []string
		want              Faults
	}{
		{"none", whole, whole, Faults{}},
		{"first lost", []string{"1", "2"}, whole, Faults{Lost: 1}},
		{"middle lost", []string{"0", "2"}, whole, Faults{Lost: 1}},
		{"last lost", []string{"0", "1"}, whole, Faults{Lost: 1}},
		{"all lost", nil, whole, Faults{Lost: 3}},
		{"lost from the sender's own inbox", whole, []string{"0", "2"}, Faults{Lost: 1}},
		{"repeated at once", []string{"0", "0", "1", "2"}, whole, Faults{Repeated: 1}},
		{"replayed", []string{"0", "1", "0", "1", "2"}, whole, Faults{Repeated: 2}},
		{"a repeat does not hide a loss", []string{"0", "1", "1"}, whole, Faults{Lost: 1, Repeated: 1}},
		{"swapped", []string{"0", "2", "1"}, whole, Faults{Reordered: 1}},
		{"never sent", []string{"0", "7", "1", "2"}, whole, Faults{Invented: 1}},
		{"garbled", []string{"0", "\x00", "2"}, whole, Faults{Lost: 1, Invented: 1}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r := newRecord([]string{"alice", "bob"})
			for range whole {
				r.sending(0)
				r.sent(0, nil)
			}
			for _, content := range tc.delivered {
				r.update(1, message("alice", content))
			}
			for _, content := range tc.echoed {
				r.update(0, message("alice", content))
			}
			report := r.snapshot()
			if diff := cmp.Diff(tc.want, report.Faults); diff != "" {
				t.Errorf("faults (-want +got):\n%s", diff)
			}
			if err := report.Err(); (err == nil) != (tc.want == Faults{}) {
				t.Errorf("Err() = %v with faults %+v", err, report.Faults)
			}
		})
	}
}

func TestUnacknowledgedMessageMayOrMayNotArrive(t *testing.T) {
	for _, seen := range [][]int{{0, 2}, {0, 1, 2}} {
		if faults := (ledger{acked: []bool{true, false, true}, seen: seen}).audit(); faults != (Faults{}) {
			t.Errorf("seeing %v gave %+v", seen, faults)
		}
	}
}

func TestOtherFailuresSpoilTheReport(t *testing.T) {
	for name, plant := range map[string]func(*record){
		"a stranger's message": func(r *record) { r.update(0, message("nobody", "0")) },
		"a failed send":        func(r *record) { r.sending(0); r.sent(0, errors.New("refused")) },
		"a repaired gap":       func(r *record) { r.gap(errors.New("skipped one")) },
		"a stranded client":    func(r *record) { r.state(0, holdfast.StateEvent{State: holdfast.Closed, CloseCode: 4003}) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRecord([]string{"alice", "bob"})
			if r.snapshot().Err() == nil {
				t.Error("a run without messages passes")
			}
			content := r.sending(0).Content
			r.sent(0, nil)
			r.update(0, message("alice", content))
			r.update(1, message("alice", content))
			if err := r.snapshot().Err(); err != nil {
				t.Fatal(err)
			}
			plant(r)
			if r.snapshot().Err() == nil {
				t.Error("the report still passes")
			}
		})
	}
}

func TestClosesAndReconnectsAreCounted(t *testing.T) {
	r := newRecord([]string{"alice", "bob"})
	for _, e := range []holdfast.StateEvent{
		{State: holdfast.Connected},
		{State: holdfast.Disconnected, CloseCode: 1012},
		{State: holdfast.Connecting},
		{State: holdfast.Disconnected},
		{State: holdfast.Connected},
		{State: holdfast.Disconnected, CloseCode: 1006},
		{State: holdfast.Connected},
	} {
		r.state(0, e)
	}
	report := r.snapshot()
	if diff := cmp.Diff(map[int]int{1006: 1, 1012: 1}, report.Closes); diff != "" {
		t.Errorf("closes (-want +got):\n%s", diff)
	}
	if report.FailedDials != 1 || len(report.Reconnects) != 2 || report.MovesPerClient() != 1 || report.Stranded != 0 {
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

func TestQuantile(t *testing.T) {
	d := Durations{4, 1, 3, 2}
	if got := (Durations{d.Quantile(0), d.Quantile(0.5), d.Quantile(0.99), d.Quantile(1)}); !cmp.Equal(got, Durations{1, 2, 4, 4}) {
		t.Errorf("quantiles are %d, want 1, 2, 4 and 4", []time.Duration(got))
	}
}
