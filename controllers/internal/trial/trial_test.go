package trial

import (
	"cmp"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
)

var start = time.Unix(1_800_000_000, 0)

// tier is one new pod and two old ones, which a story watches once a second through a soak of 60 s.
type tier struct {
	Observation
	second int
}

// count adds to the counters of the new pod, or of each old one.
func count(pods []Pod, bad, of string, failures, events int64) {
	for i := range pods {
		next := maps.Clone(pods[i].Counters)
		next[bad], next[of] = next[bad]+failures, next[of]+events
		pods[i].Counters = next
	}
}

func (w *tier) serve(newFailures, oldFailures, events int64) {
	count(w.New, failedCommands, commands, newFailures, events)
	count(w.Old, failedCommands, commands, oldFailures, events)
}

func (w *tier) between(from, to int) bool { return w.second >= from && w.second < to }

func (w *tier) crashAt(second int, pod *Pod) {
	if w.second == second {
		pod.CrashedAt, pod.Exit, pod.Counters = w.Now, "exited with status 2", v1alpha1.Counters{}
	}
}

func TestTrial(t *testing.T) {
	for _, tt := range []struct {
		name     string
		story    func(*tier)
		passes   int // the second in which it does, or 0
		fails    int
		evidence string
	}{
		{name: "all is well", story: func(w *tier) { w.serve(0, 0, 100) }, passes: 60},
		{name: "no traffic", story: func(*tier) {}, passes: 60},
		{name: "it never serves", story: func(w *tier) { w.Serving = false }},
		{name: "it starts late", story: func(w *tier) { w.Serving = w.second >= 30 }, passes: 90},

		{name: "it crashes", story: func(w *tier) { w.crashAt(20, &w.New[0]) }, fails: 20, evidence: "pod new exited with status 2"},
		{name: "it crashes before it serves", story: func(w *tier) { w.Serving = false; w.crashAt(1, &w.New[0]) }, fails: 1},
		{name: "it crashes after the soak", story: func(w *tier) { w.crashAt(70, &w.New[0]) }, passes: 60, fails: 70},
		{name: "it crashes in an outage", story: func(w *tier) { w.Outage = true; w.crashAt(20, &w.New[0]) }, fails: 20},
		{name: "a crash from before the trial", story: func(w *tier) { w.New[0].CrashedAt = start.Add(-time.Second) }, passes: 60},
		{name: "old pods crash too", story: func(w *tier) { w.crashAt(19, &w.Old[0]); w.crashAt(20, &w.New[0]) }, passes: 60},

		{name: "its commands fail", story: func(w *tier) { w.serve(5, 0, 100) }, fails: 2, evidence: "10 of 200 commands failed, against 0 of 400"},
		{name: "one in a thousand fails", story: func(w *tier) { w.serve(1, 0, 1000) }, passes: 60},
		{name: "too few to tell", story: func(w *tier) { w.serve(int64(1-min(w.second%10, 1)), 0, 1) }, passes: 60},
		{name: "nothing to compare with", story: func(w *tier) { count(w.New, failedCommands, commands, 50, 100) }, passes: 60},
		{name: "a hook fails for all", story: func(w *tier) { w.serve(12, 8, 100) }, passes: 60},
		{name: "the old pods failed before the soak", fails: 2, story: func(w *tier) {
			if w.serve(5, 0, 100); w.second == 0 {
				count(w.Old, failedCommands, commands, 1e6, 1e6)
			}
		}},
		{name: "it refuses logins", fails: 4, evidence: "12 of 12 logins were refused", story: func(w *tier) {
			count(w.New, refusedLogins, logins, 3, 3)
			count(w.Old, refusedLogins, logins, 0, 3)
		}},
		{name: "it closes connections", fails: 5, evidence: "ended with an error", story: func(w *tier) {
			count(w.New, abnormalCloses, closes, 2, 4)
			count(w.Old, abnormalCloses, closes, 0, 4)
		}},
		{name: "one of its many clients is broken", passes: 60, story: func(w *tier) {
			count(w.New, abnormalCloses, closes, 1, 2)
			count(w.Old, abnormalCloses, closes, 0, 1)
			w.New[0].Counters[connections] = 20000
		}},
		{name: "it does not answer at first", fails: 3, story: func(w *tier) {
			if w.second == 1 {
				w.New[0].Counters = v1alpha1.Counters{}
			}
			if w.second == 0 {
				w.New[0].Counters = nil
			} else {
				w.serve(5, 0, 100)
			}
		}},

		{name: "an outage of Redis, which hits the new pod hardest", passes: 100, story: func(w *tier) {
			if w.Outage = w.between(20, 40); w.Outage {
				w.serve(100, 1, 100)
				w.Undelivered, w.ProbeFault = true, "timed out"
			} else {
				w.serve(0, 0, 100)
			}
		}},
		{name: "the probe fails through its fault", fails: 15, evidence: "login was closed", story: func(w *tier) {
			if w.second >= 10 {
				w.Undelivered, w.ProbeFault = true, "login was closed"
			}
		}},
		{name: "the probe fails now and then", passes: 60, story: func(w *tier) {
			if w.second%4 != 0 {
				w.Undelivered, w.ProbeFault = true, "timed out"
			}
		}},
		{name: "the probe fails for all", story: func(w *tier) { w.Undelivered = w.between(50, 80) }, passes: 80},
	} {
		t.Run(tt.name, func(t *testing.T) {
			pod := func(name string) Pod { return Pod{Name: name, Counters: v1alpha1.Counters{}} }
			w := &tier{Observation: Observation{New: []Pod{pod("new")}, Old: []Pod{pod("a"), pod("b")}}}
			trial, passed, failed := *Open(nil, "r2", "spec", start), 0, 0
			for ; w.second < 120; w.second++ {
				w.Observation = Observation{Now: start.Add(time.Duration(w.second) * time.Second), Soak: time.Minute, Serving: true, New: w.New, Old: w.Old}
				tt.story(w)
				switch trial = Advance(trial, w.Observation); trial.Phase {
				case v1alpha1.TrialPassed:
					passed = cmp.Or(passed, w.second)
				case v1alpha1.TrialFailed:
					failed = cmp.Or(failed, w.second)
				}
			}
			if passed != tt.passes || failed != tt.fails || !strings.Contains(trial.Evidence, tt.evidence) {
				t.Errorf("passed at %d and failed at %d with %q; want %d, %d and %q", passed, failed, trial.Evidence, tt.passes, tt.fails, tt.evidence)
			}
		})
	}
}

func TestOpen(t *testing.T) {
	soaking := Open(nil, "r2", "spec", start)
	failed := &v1alpha1.Trial{Revision: "r2", Phase: v1alpha1.TrialFailed, SpecDigest: "spec"}
	for _, tt := range []struct {
		name           string
		current        *v1alpha1.Trial
		revision, spec string
		kept           bool
	}{
		{"a soak goes on through a change elsewhere", soaking, "r2", "other", true},
		{"another revision has its own", soaking, "r3", "other", false},
		{"a verdict stands", failed, "r2", "spec", true},
		{"until a Secret makes another revision", failed, "r3", "spec", false},
		{"or the spec changes", failed, "r2", "other", false},
	} {
		if got := Open(tt.current, tt.revision, tt.spec, start); (got == tt.current) != tt.kept || got.Revision != tt.revision {
			t.Errorf("%s: got %+v", tt.name, got)
		}
	}
}
