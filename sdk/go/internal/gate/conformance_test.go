package gate_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/sdk/go/internal/gate"
)

// The format is in sdk/conformance/README.md.
type testCase struct {
	Name  string
	Given struct {
		Cursors []string
		Topics  map[string]gate.Mode
	}
	Steps []step
}

type step struct {
	Do         string
	Generation *uint64
	Stream     string
	At         string
	Cursors    []string
	Reason     string
	Mode       gate.Mode
	Code       int32
	Limit      int
	OK         bool
	Result
}

type Result struct {
	Expect     string
	Resume     []string
	Subscribe  []string
	LatestOnly bool
}

func TestConformance(t *testing.T) {
	file, err := os.Open("../../../conformance/gate.json")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	decoder := json.NewDecoder(file)
	decoder.DisallowUnknownFields()
	var cases []testCase
	if err := decoder.Decode(&cases); err != nil || len(cases) == 0 {
		t.Fatalf("read %d cases: %v", len(cases), err)
	}

	for _, tc := range cases {
		t.Run(tc.Name, func(t *testing.T) {
			r := runner{t: t}
			for topic, mode := range tc.Given.Topics {
				r.run(step{Do: "follow", Stream: topic, Mode: mode})
			}
			r.run(step{Do: "connect"})
			r.run(step{Do: "load", Cursors: tc.Given.Cursors})
			for _, held := range r.run(step{Do: "login"}).Subscribe {
				r.run(step{Do: "subscribe", Stream: held})
				r.run(step{Do: "answered", Stream: held})
			}
			for _, at := range tc.Given.Cursors {
				if got := r.run(step{Do: "begin", At: at, Reason: "RESUMED"}).Expect; got != "RESUMED" {
					t.Fatalf("given %s: %s", at, got)
				}
			}
			for i, s := range tc.Steps {
				if diff := gocmp.Diff(s.Result, r.run(s), cmpopts.EquateEmpty()); diff != "" {
					t.Fatalf("step %d, %s %s%s (-want +got):\n%s", i+1, s.Do, s.Stream, s.At, diff)
				}
			}
		})
	}
}

type runner struct {
	t          *testing.T
	gate       gate.Gate
	generation uint64
}

func (r *runner) run(s step) (got Result) {
	g, generation := &r.gate, *cmp.Or(s.Generation, &r.generation)
	var verdict gate.Verdict
	switch s.Do {
	case "connect":
		next := g.Connect()
		r.generation = cmp.Or(next, r.generation)
		return Result{Expect: strconv.FormatUint(next, 10)}
	case "load":
		if g.Load(generation, r.parse(s.Cursors...)) {
			return Result{Expect: "LOADED"}
		}
		return Result{Expect: "REFUSED"}
	case "extend":
		if g.Extend(generation, r.parse(s.At)[0]) {
			return Result{Expect: "EXTENDED"}
		}
		return Result{Expect: "REFUSED"}
	case "login":
		resume := g.Login(cmp.Or(s.Limit, 999))
		return Result{Resume: format(resume...), Subscribe: g.Held()}
	case "subscribe":
		resume, latestOnly := g.Subscribe(s.Stream)
		return Result{Resume: format(resume), LatestOnly: latestOnly}
	case "cursor":
		return Result{Expect: strings.Join(format(g.Cursor(s.Stream)), "")}
	case "follow":
		g.Follow(s.Stream, s.Mode)
	case "unfollow":
		g.Unfollow(s.Stream)
	case "hold":
		g.Hold(s.Stream)
	case "answered":
		g.Answered(generation, s.Stream)
	case "reload":
		g.Reload(s.Stream, r.parse(s.Cursors...))
	case "stop":
		g.Stop()
	case "deliver":
		verdict = g.Deliver(generation, r.parse(s.At)[0])
	case "begin":
		reason, ok := protocol.BeginReason_value[s.Reason]
		if !ok {
			r.t.Fatalf("unknown reason %q", s.Reason)
		}
		verdict = g.Begin(generation, r.parse(s.At)[0], protocol.BeginReason(reason))
	case "live":
		verdict = g.Live(generation, r.parse(s.At)[0])
	case "end":
		verdict = g.End(generation, s.Stream, s.Code)
	case "committed":
		verdict = g.Committed(s.OK)
	default:
		r.t.Fatalf("unknown step %q", s.Do)
	}
	if want := gate.Verdict(s.Expect); verdict == gate.Commit && (want == gate.Applied || want == gate.Failed) {
		verdict = g.Committed(want == gate.Applied)
	}
	return Result{Expect: string(verdict)}
}

func (r *runner) parse(texts ...string) []gate.Cursor {
	cursors := make([]gate.Cursor, len(texts))
	for i, text := range texts {
		c := &cursors[i]
		if _, err := fmt.Sscan(text+" 0", &c.Stream, &c.Epoch, &c.Seq, &c.Tag); err != nil {
			r.t.Fatalf("cursor %q: %v", text, err)
		}
	}
	return cursors
}

func format(cursors ...gate.Cursor) []string {
	var texts []string
	for _, c := range cursors {
		if c != (gate.Cursor{}) {
			texts = append(texts, strings.TrimSuffix(fmt.Sprintf("%s %s %d %d", c.Stream, c.Epoch, c.Seq, c.Tag), " 0"))
		}
	}
	return texts
}
