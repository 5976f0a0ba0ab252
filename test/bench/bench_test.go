//go:build linux

package main

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/holdfast-im/holdfast/internal/load/pb"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func TestTrialsFillTheTable(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	output, err := exec.CommandContext(t.Context(), testenv.Build(t, "./test/bench"),
		"--holdfast-binary", testenv.Build(t, "./cmd/holdfast"), "--redis-binary", testenv.Program(t, "redis-server"),
		"--scale", "0.002", "--rounds", "1", "--out", out,
		"--only", "idle,topics,direct,paced,fanout,resume,groups,storage,handover,small,large,four",
	).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for _, row := range slices.Concat(rows, growthRows, groupRows, otherRows) {
		if row.trial != "shards" && !strings.Contains(string(output), "\n| "+row.label+" | ") {
			t.Errorf("the table lacks %q", row.label)
		}
	}
	if err := publish(filepath.Join(out, "run.json"), t.TempDir()); err == nil || !strings.Contains(err.Error(), "not fit to publish") {
		t.Errorf("publishing a shrunken run: %v", err)
	}
}

func TestConversationTrialsFillTheTable(t *testing.T) {
	t.Parallel()
	binary := testenv.Build(t, "./cmd/holdfast")
	output, err := exec.CommandContext(t.Context(), testenv.Build(t, "./test/bench"),
		"--holdfast-binary", binary, "--redis-binary", testenv.Program(t, "redis-server"),
		"--suite", conversationsSuite, "--scale", "0.002", "--rounds", "1", "--out", t.TempDir(),
	).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for _, row := range slices.Concat(conversationRows, messageRows) {
		if !strings.Contains(string(output), "\n| "+row.label+" | ") {
			t.Errorf("the table lacks %q", row.label)
		}
	}
}

func TestArchiveTrialsFillTheTable(t *testing.T) {
	t.Parallel()
	bench, args := testenv.Build(t, "./test/bench"), []string{
		"--holdfast-binary", testenv.Build(t, "./cmd/holdfast"), "--redis-binary", testenv.Program(t, "redis-server"),
		"--postgres-binary", testenv.Program(t, "postgres"), "--suite", archiveSuite, "--scale", "0.002", "--rounds", "1",
	}
	// The trials run side by side, since each mostly waits for a new StateServer's first sweep.
	outputs := make([][]byte, len(archiveTrials))
	var runs sync.WaitGroup
	for i, trial := range archiveTrials {
		cmd := exec.CommandContext(t.Context(), bench, slices.Concat(args, []string{"--only", trial.name, "--out", t.TempDir()})...)
		runs.Go(func() {
			var err error
			if outputs[i], err = cmd.CombinedOutput(); err != nil {
				t.Errorf("%s: %v\n%s", trial.name, err, outputs[i])
			}
		})
	}
	runs.Wait()
	output := slices.Concat(outputs...)
	want := slices.Concat(lagRows, archiveGrowthRows, postgresRows)
	for _, o := range overheads {
		want = append(want, o.row)
	}
	for _, row := range want {
		if !strings.Contains(string(output), "\n| "+row.label+" | ") {
			t.Errorf("the table lacks %q", row.label)
		}
	}
}

func TestPublishingTheArchive(t *testing.T) {
	r := &run{Suite: archiveSuite, Rounds: 3, Postgres: "18.1"}
	for round, ours := range []float64{110, 160, 140} {
		for _, t := range archiveTrials {
			for _, p := range (settings{}).productsFor(t, round+1) {
				figure := map[product]float64{holdfast: ours, withoutArchive: 100, archiveDown: 90}[p]
				r.Samples = append(r.Samples, sample{Trial: t.name, Product: p, Figures: map[string]float64{
					"message": figure, "p99": figure, "archive.lag": figure / 75, "catchup": catchUpLimit.Seconds() + 1,
				}})
			}
		}
	}
	page, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", pageFile))
	testenv.Check(t, err)
	dir := t.TempDir()
	publishRun := func() error {
		data, err := json.Marshal(r)
		testenv.Check(t, err)
		testenv.Check(t, writeFiles(dir, map[string]string{"run.json": string(data), pageFile: string(page)}))
		return publish(filepath.Join(dir, "run.json"), dir)
	}
	testenv.Check(t, publishRun())
	published, err := os.ReadFile(filepath.Join(dir, pageFile))
	testenv.Check(t, err)
	before, _, _ := strings.Cut(string(page), "<!-- archive: begin -->")
	_, after, _ := strings.Cut(string(page), "<!-- archive: end -->")
	for _, part := range []string{
		before, after, "PostgreSQL 18.1", "(performance-archive.json)",
		"| CPU for a direct message, saturated | 140 µs | 100 µs | 1.4× | 1.1–1.6 | ≤ 1.5× | met |",
		"| p99 latency at 5,000 a second | 140 ms | 100 ms | 1.4× | 1.1–1.6 | ≤ 1.2× | **missed** |",
		"| The same while PostgreSQL is down | 90 ms | 100 ms | 0.9× | 0.9–0.9 | ≤ 1.2× | met |",
		"| Greatest lag of any round | 2.13 s | ≤ 2 s | **missed** |",
		"(one run) | 121 s | ≤ 120 s | **missed** |",
	} {
		if !strings.Contains(string(published), part) {
			t.Errorf("the page lacks %q:\n%s", part, r.markdown())
		}
	}
	r.Samples = slices.DeleteFunc(r.Samples, func(s sample) bool { return s.Product == archiveDown })
	if err := publishRun(); err == nil || !strings.Contains(err.Error(), "paced passed 6 times of 9") {
		t.Errorf("publishing a run in which PostgreSQL was never down: %v", err)
	}
}

func TestFamilyCPUCountsChildrenThatHaveEnded(t *testing.T) {
	// The child works until it has had a second of CPU, and the shell then only waits.
	shell := testenv.Start(t, "sh", "-c", "(ulimit -t 1; while :; do :; done); echo reaped; exec sleep 600")
	shell.AwaitLog("reaped")
	seconds, err := familyCPUSeconds(func() []int { return []int{shell.Pid()} })
	if err != nil || seconds < 0.5 || seconds > 2 {
		t.Errorf("got %v s and the error %v, want about 1 s", seconds, err)
	}
}

func TestPublishingConversationsLeavesTheRest(t *testing.T) {
	r := &run{Suite: conversationsSuite, Rounds: 3, Base: "abc1234"}
	for round, ours := range []float64{100, 120, 109} {
		for _, t := range conversationTrials {
			for _, p := range (settings{base: "base"}).productsFor(t, round) {
				figure := map[product]float64{holdfast: ours, base: 100}[p]
				if t.name == "group" && p == holdfast {
					figure += 2
				}
				r.Samples = append(r.Samples, sample{Trial: t.name, Product: p, Figures: map[string]float64{"message": figure}})
			}
		}
	}
	const others = "<!-- results: begin -->\nthe other figures\n<!-- results: end -->\n"
	dir := t.TempDir()
	publishRun := func() error {
		data, err := json.Marshal(r)
		testenv.Check(t, err)
		testenv.Check(t, writeFiles(dir, map[string]string{"run.json": string(data)}))
		return publish(filepath.Join(dir, "run.json"), dir)
	}
	testenv.Check(t, writeFiles(dir, map[string]string{
		pageFile: others + "<!-- conversations: begin -->\n<!-- conversations: end -->\n", dataFile: others, chartFile: others,
	}))
	testenv.Check(t, publishRun())

	for file, parts := range map[string][]string{dataFile: {others}, chartFile: {others}, pageFile: {
		others, "the base abc1234", "(performance-conversations.json)",
		"| CPU for a direct message | 109 µs | 100 µs | +9.0% | +0% to +20% | ≤ +10% | met |",
		"| CPU for a message to a group of 3 | 111 µs | 100 µs | +11.0% | +2% to +22% | ≤ +10% | **missed** |",
	}} {
		content, err := os.ReadFile(filepath.Join(dir, file))
		testenv.Check(t, err)
		for _, part := range parts {
			if !strings.Contains(string(content), part) {
				t.Errorf("%s lacks %q:\n%s", file, part, content)
			}
		}
	}
	r.Base = ""
	if err := publishRun(); err == nil || !strings.Contains(err.Error(), "without a base") {
		t.Errorf("publishing a run without a base: %v", err)
	}
}

// invented is a whole run. Holdfast's figures are 1, 100 and 10 in its three rounds, and the peer's are all 20.
func invented() *run {
	r := &run{Suite: transportSuite, Rounds: 3, Peer: "<v1>"}
	for round, ours := range []float64{1, 100, 10} {
		for _, t := range trials {
			for _, p := range (settings{peer: "peer"}).productsFor(t, round) {
				s := sample{Trial: t.name, Product: p, Round: round + 1, Figures: map[string]float64{}}
				for _, row := range slices.Concat(rows, growthRows, groupRows, otherRows) {
					s.Figures[row.figure] = map[product]float64{holdfast: ours, centrifugo: 20}[p]
				}
				if t.name == "four" {
					s.Figures["login"] *= 1.25
				}
				r.Samples = append(r.Samples, s)
			}
		}
	}
	return r
}

func TestTableJudgesMedians(t *testing.T) {
	table := invented().markdown()
	for _, line := range []string{
		"| CPU for a direct message, saturated | 10 µs | 20 µs | 2× | 0.2–20 | ≥ 2× | met |",
		"| p99 latency at 5,000 a second | 10 ms | 20 ms | 2× | 0.2–20 | ≥ 3× | **missed** |",
		"| p50 latency at 5,000 a second | 10 ms | 20 ms | 2× | 0.2–20 | ≥ 1× | met |",
		"| Gateway upgrade: longest pause of any round | 100 ms |  |  |  | ≤ 100 ms | met |",
		"| Gateway upgrade: time until all have moved | 10 s |  |  |  | ≤ 3 s | **missed** |",
		"| CPU for a direct message | 10 µs | 10 µs (+0%) | 10 µs (+0%) | ≤ +20% a step | met |",
		"| CPU for a login | 10 µs | 10 µs (+0%) | 12.5 µs (+25%) | ≤ +20% a step | **missed** |",
	} {
		if !strings.Contains(table, line+"\n") {
			t.Errorf("no line %s in\n%s", line, table)
		}
	}
}

func TestTableComparesWithTheBase(t *testing.T) {
	r := new(run)
	for round := 1; round <= 2; round++ {
		for _, p := range (settings{base: "base"}).productsFor(trial{name: "topics"}, round) {
			figure := map[product]float64{holdfast: 10, base: float64(10 + round)}[p]
			r.Samples = append(r.Samples, sample{Trial: "topics", Product: p, Figures: map[string]float64{"message": figure}})
		}
	}
	const want = "| CPU for a message, 1,000 topics, saturated | 10 µs | 11.5 µs | 1.15× | 1.1–1.2 |\n"
	if table := r.markdown(); !strings.Contains(table, want) || r.Samples[0].Product == r.Samples[2].Product {
		t.Errorf("want turns, and the line %sin\n%s", want, table)
	}
}

func TestPublish(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", pageFile))
	testenv.Check(t, err)
	for name, tc := range map[string]struct {
		change func(*run)
		err    string
	}{
		"a whole run":     {func(*run) {}, ""},
		"two rounds":      {func(r *run) { r.Rounds = 2 }, "fewer than 3 rounds"},
		"no peer":         {func(r *run) { r.Peer = "" }, "without the peer"},
		"other flags":     {func(r *run) { r.Deviations = []string{"--profile"} }, "--profile"},
		"a failed trial":  {func(r *run) { r.Samples[0].Error = "lost 1" }, "idle passed 5 times of 6"},
		"a missing trial": {func(r *run) { r.Samples = r.Samples[1:] }, "idle passed 5 times of 6"},
	} {
		t.Run(name, func(t *testing.T) {
			dir, r := t.TempDir(), invented()
			tc.change(r)
			data, err := json.Marshal(r)
			testenv.Check(t, err)
			testenv.Check(t, writeFiles(dir, map[string]string{"run.json": string(data), pageFile: string(page)}))
			read := func(name string) string {
				content, err := os.ReadFile(filepath.Join(dir, name))
				testenv.Check(t, err)
				return string(content)
			}

			err = publish(filepath.Join(dir, "run.json"), dir)
			if tc.err != "" {
				if err == nil || !strings.Contains(err.Error(), tc.err) || read(pageFile) != string(page) {
					t.Errorf("got %v, want %q and the page unchanged", err, tc.err)
				}
				return
			}
			testenv.Check(t, err)
			testenv.Check(t, publish(filepath.Join(dir, dataFile), dir))
			if n := strings.Count(read(pageFile), r.markdown()); n != 1 {
				t.Errorf("after publishing twice, the page has the table %d times", n)
			}
			var chart struct {
				Texts []string `xml:"text"`
			}
			testenv.Check(t, xml.Unmarshal([]byte(read(chartFile)), &chart))
			if !slices.Contains(chart.Texts, "2× less") || !slices.Contains(chart.Texts, "Centrifugo <v1>") {
				t.Errorf("the chart says %q", chart.Texts)
			}
		})
	}
}

// A transcript is a load.Handler that notes what it is told.
type transcript []string

func (t *transcript) note(format string, args ...any) { *t = append(*t, fmt.Sprintf(format, args...)) }

func (t *transcript) Begin(stream, epoch []byte, seq uint64, _ uint32) {
	t.note("begin %s %s %d", stream, epoch, seq)
}

func (t *transcript) Deliver(stream []byte, seq uint64, _ uint32, content []byte) {
	t.note("deliver %s %d %s", stream, seq, content)
}

func (t *transcript) Pass(stream []byte, seq uint64, _ uint32) { t.note("pass %s %d", stream, seq) }

func (t *transcript) Live(stream []byte)    { t.note("live %s", stream) }
func (t *transcript) Acknowledge()          { t.note("acknowledge") }
func (t *transcript) Heartbeat()            { t.note("heartbeat") }
func (t *transcript) Answer(payload []byte) { t.note("answer %x", payload) }
func (t *transcript) Topic() []byte         { return []byte("room:a") }

func TestCentrifugoReplies(t *testing.T) {
	// message takes pairs of a field's number and its value.
	message := func(fields ...any) (b []byte) {
		for field := range slices.Chunk(fields, 2) {
			switch number := protowire.Number(field[0].(int)); v := field[1].(type) {
			case int:
				b = pb.AppendUint(b, number, uint64(v))
			default:
				b = pb.AppendBytes(b, number, fmt.Sprintf("%s", v))
			}
		}
		return b
	}
	recovered := message(6, "e", 7, message(4, "x", 6, 5), 7, message(4, "y", 6, 6), 8, 1, 9, 4, 12, 1)

	for name, tc := range map[string]struct {
		replies [][]byte
		want    transcript
		err     string
	}{
		"a ping":               {[][]byte{{}}, transcript{"answer 00"}, ""},
		"a subscription":       {[][]byte{message(1, idSubscribe, 6, message(6, "e", 9, 3))}, transcript{"begin room:a e 3", "live room:a"}, ""},
		"a publication":        {[][]byte{message(4, message(2, "room:a", 4, message(4, "x", 6, 9)))}, transcript{"deliver room:a 9 x"}, ""},
		"two copies' replies":  {[][]byte{message(1, idFirstCopy, 8, ""), message(1, idPublish, 8, "")}, transcript{"acknowledge"}, ""},
		"a refused first copy": {[][]byte{message(1, idFirstCopy, 2, message(1, 103, 2, "no"))}, nil, `error 103: "no"`},
		"an unsubscription":    {[][]byte{message(4, message(2, "room:a", 7, message(2, 2500)))}, nil, "other than a publication"},
		"a cut reply":          {[][]byte{{0x22, 0x05}}, nil, "unexpected EOF"},
		"a recovered inbox": {
			[][]byte{message(1, idConnect, 5, message(6, message(1, "dm:#bob", 2, recovered)))},
			transcript{"begin dm:#bob e 4", "deliver dm:#bob 5 x", "deliver dm:#bob 6 y", "live dm:#bob"}, "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var payload []byte
			for _, reply := range tc.replies {
				payload = protowire.AppendBytes(payload, reply)
			}
			var heard transcript
			err := centrifugoProtocol{}.Decode(payload, &heard)
			if (err == nil) != (tc.err == "") || !strings.Contains(fmt.Sprint(err), tc.err) {
				t.Errorf("got the error %v, want %q", err, tc.err)
			}
			if diff := cmp.Diff(tc.want, heard); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
