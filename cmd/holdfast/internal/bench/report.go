package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"golang.org/x/term"

	"github.com/holdfast-im/holdfast/internal/load"
)

// Report is the outcome of a run.
type Report struct {
	Scenario     string      `json:"scenario"`
	Clients      int         `json:"clients"`
	MessageBytes int         `json:"message_bytes"`
	Phases       []Phase     `json:"phases"`
	Faults       load.Faults `json:"faults"`
	// Error is empty if the run passed.
	Error string `json:"error,omitempty"`
}

// Phase is a named part of a run.
type Phase struct {
	Name string `json:"name"`
	load.Result
}

// WriteJSON writes the report for programs.
func (r *Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// WriteText writes the report for people, without its error.
func (r *Report) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "phase\tseconds\tconnections\tsent\tsent/s\tdelivered\tdelivered/s\t")
	var delivered int64
	for _, p := range r.Phases {
		fmt.Fprintf(table, "%s\t%.2f\t%d\t%d\t%.0f\t%d\t%.0f\t\n",
			p.Name, p.Seconds, p.Connections, p.Sent, float64(p.Sent)/p.Seconds, p.Delivered, float64(p.Delivered)/p.Seconds)
		delivered += p.Delivered
	}

	heading := "\nmilliseconds\tp50\tp90\tp99\tp99.9\tmax\t\n"
	row := func(name string, l load.Latency) {
		if l.Max > 0 {
			fmt.Fprintf(table, "%s%s\t%.2f\t%.2f\t%.2f\t%.2f\t%.2f\t\n", heading, name, l.P50, l.P90, l.P99, l.P999, l.Max)
			heading = ""
		}
	}
	for _, p := range r.Phases {
		row(p.Name, p.Login)
		if p.Name == "send" {
			row("delivery", p.Latency)
			row("own lag", p.Lag)
		}
	}

	switch {
	case r.Error != "":
	case delivered == 0:
		fmt.Fprint(table, "\nNo connection dropped.\n")
	default:
		fmt.Fprintf(table, "\nNo connection dropped. Of %d deliveries, none lost, repeated or out of order.\n", delivered)
	}
	return table.Flush()
}

// showProgress reports on a phase until stop is called: on a terminal in one line that it rewrites and finally clears,
// elsewhere in a new line every few seconds.
func showProgress(w io.Writer, phase string, progress func() load.Result) (stop func()) {
	interval, before, after := 5*time.Second, "", "\n"
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		interval, before, after = 250*time.Millisecond, "\r\x1b[K", ""
	}
	done := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		for tick := time.Tick(interval); ; {
			select {
			case <-tick:
				fmt.Fprint(w, before, progressLine(phase, progress()), after)
			case <-done:
				fmt.Fprint(w, before)
				return
			}
		}
	})
	return func() {
		close(done)
		wg.Wait()
	}
}

func progressLine(phase string, r load.Result) string {
	var line strings.Builder
	fmt.Fprintf(&line, "%s %.0fs: %d connected", phase, r.Seconds, r.Connections)
	if r.Sent > 0 {
		fmt.Fprintf(&line, ", %d sent, %d delivered, p99 %.1f ms", r.Sent, r.Delivered, r.Latency.P99)
	}
	return line.String()
}
