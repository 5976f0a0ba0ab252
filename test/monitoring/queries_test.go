package monitoring

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
)

// query is PromQL, and the labels that a legend or summary takes from its result.
type query struct {
	where, expr string
	shown       []string
}

func dashboardQueries(t *testing.T) (all []query) {
	t.Helper()
	var dashboard struct {
		Templating struct {
			List []struct{ Name, Type, Query string }
		}
		Panels []struct {
			Title, Type string
			Targets     []struct{ Expr, LegendFormat string }
		}
	}
	check(t, json.Unmarshal([]byte(read(t, configDir+"dashboard.json")), &dashboard))
	for _, v := range dashboard.Templating.List {
		if v.Type == "query" {
			match := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(v.Query)
			if match == nil {
				t.Fatalf("variable %s is not of the form label_values(SELECTOR, LABEL)", v.Name)
			}
			all = append(all, query{"variable " + v.Name, match[1], match[2:]})
		}
	}
	for _, panel := range dashboard.Panels {
		if panel.Type != "row" && len(panel.Targets) == 0 {
			t.Errorf("panel %s has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			expr := strings.ReplaceAll(target.Expr, "$__rate_interval", "2m")
			all = append(all, query{"panel " + panel.Title, expr, captures(`{{\s*(\w+)`, target.LegendFormat)})
		}
	}
	return all
}

// catalog holds the values of each label of each metric. A label that only the PodMonitor adds has none, and may be
// compared with anything.
type catalog map[string]map[string][]string

// exported returns what Prometheus would have from a real gateway with TLS, and from a StateServer with an archive.
func exported(t *testing.T) (c catalog, families []string) {
	t.Helper()
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	t.Cleanup(hook.Close)
	cluster := rig.New(t)
	cluster.Archive()
	server := cluster.StateServer("--before-send-hook-url", hook.URL, "--hook-secret-file", cluster.File(strings.Repeat("k", 32)))
	gateway := cluster.Gateway(rig.TLSFlags(t, t.TempDir())...)

	// Some series exist only once something has failed.
	alice := cluster.Login(gateway, "alice")
	alice.Call(protocol.CommandType_MESSAGE, &protocol.MessageCommand{Uuid: "1", ReceiverId: "bob", Content: "hello"})
	alice.Call(protocol.CommandType_SUBSCRIBE, &protocol.SubscribeCommand{Stream: "nonsense"})

	c = catalog{}
	for job, node := range map[string]rig.Node{"holdfast-gateway": gateway.Node, "holdfast-stateserver": server.Node} {
		page, err := node.Get("/metrics")
		check(t, err)
		families = append(families, captures(`(?m)^# TYPE (holdfast_\w+)`, page)...)
		for _, series := range regexp.MustCompile(`(?m)^(\w+)(.*)`).FindAllStringSubmatch(page+"up 1\n", -1) {
			name := series[1]
			if c[name] == nil {
				c[name] = map[string][]string{}
			}
			for _, pair := range matcher.FindAllStringSubmatch(series[2]+` job="`+job+`"`, -1) {
				c[name][pair[1]] = append(c[name][pair[1]], pair[3])
			}
		}
	}
	for _, step := range relabelings(t) {
		for name, known := range c {
			if _, clash := known[step.TargetLabel]; !clash {
				known[step.TargetLabel] = nil
			} else if known[step.TargetLabel] != nil && step.TargetLabel != "job" {
				t.Errorf("the PodMonitor's label %s would rename that of %s", step.TargetLabel, name)
			}
		}
	}
	return c, families
}

// These patterns only find the names in a query. TestDashboardParses and TestAlerts check its grammar.
var (
	matcher  = regexp.MustCompile(`(\w+)\s*(=~|!~|!=|=)\s*"([^"]*)"`)
	grouping = regexp.MustCompile(`\b(?:by|without|on|ignoring)\s*\(([^)]*)\)`)
	word     = regexp.MustCompile(`\b([a-zA-Z_]\w*)\s*(\(|\{[^}]*\})?`)
)

// verify returns an error for each metric, label and label value of q that is not in c.
func (c catalog) verify(q query) error {
	var errs []error
	var available []string
	for _, w := range word.FindAllStringSubmatch(grouping.ReplaceAllString(q.expr, ""), -1) {
		name, rest := w[1], w[2]
		if rest == "(" || slices.Contains([]string{"and", "or", "unless"}, name) {
			continue
		}
		if c[name] == nil {
			errs = append(errs, fmt.Errorf("there is no metric %s", name))
		}
		available = slices.AppendSeq(available, maps.Keys(c[name]))
		for _, m := range matcher.FindAllStringSubmatch(rest, -1) {
			label, pattern := m[1], m[3]
			if !strings.HasSuffix(m[2], "~") {
				pattern = regexp.QuoteMeta(pattern)
			}
			values, known := c[name][label]
			if !known || values != nil && !slices.ContainsFunc(values, regexp.MustCompile("^(?:"+pattern+")$").MatchString) {
				errs = append(errs, fmt.Errorf("no series of %s has %s", name, m[0]))
			}
		}
	}

	require := func(labels []string) {
		for _, label := range labels {
			if !slices.Contains(available, label) {
				errs = append(errs, fmt.Errorf("there is no label %s", label))
			}
		}
	}
	for _, g := range grouping.FindAllStringSubmatch(q.expr, -1) {
		require(captures(`(\w+)`, g[1]))
	}
	for _, kept := range captures(`\bby\s*\(([^)]*)\)`, q.expr) {
		available = slices.DeleteFunc(available, func(label string) bool { return !slices.Contains(captures(`(\w+)`, kept), label) })
	}
	require(q.shown)
	return errors.Join(errs...)
}

func TestNamesAreExported(t *testing.T) {
	t.Parallel()
	c, families := exported(t)

	t.Run("queries", func(t *testing.T) {
		queries := dashboardQueries(t)
		for _, a := range alerts(t) {
			queries = append(queries, query{a.Alert, a.Expr, captures(`\$labels\.(\w+)`, a.Annotations["summary"])})
		}
		for _, q := range queries {
			if err := c.verify(q); err != nil {
				t.Errorf("%s: %v", q.where, err)
			}
		}
	})

	t.Run("manual", func(t *testing.T) {
		if diff := cmp.Diff(sorted(families), sorted(captures("(?m)^\\| `(holdfast_\\w+)`", read(t, manual)))); diff != "" {
			t.Errorf("metrics (-exported +documented):\n%s", diff)
		}
	})

	t.Run("mistakes are caught", func(t *testing.T) {
		for _, q := range []query{
			{"metric", `rate(holdfast_gateway_closes[2m])`, nil},
			{"label", `holdfast_gateway_closes_total{cause="lost"}`, nil},
			{"value", `holdfast_gateway_closes_total{reason="gone"}`, nil},
			{"tier", `holdfast_gateway_connections{job="holdfast-stateserver"}`, nil},
			{"grouping", `sum by (reason) (holdfast_gateway_connections)`, nil},
			{"legend", `sum by (node) (holdfast_gateway_connections)`, []string{"pod"}},
		} {
			if c.verify(q) == nil {
				t.Errorf("a wrong %s passed: %s", q.where, q.expr)
			}
		}
	})
}
