package admin

import (
	"cmp"
	"fmt"
	"net/http"
	"runtime"
	"runtime/pprof"
	"strconv"
	"time"
)

// Profiles returns the route of /debug/pprof/NAME for `go tool pprof`, if enabled.
//
// It does not use net/http/pprof, whose import would also put the profiles on http.DefaultServeMux in every program
// that imports the StateServer.
func Profiles(enabled bool) Route {
	route := Route{Pattern: "GET /debug/pprof/{name...}", Handler: http.HandlerFunc(serveProfile)}
	if !enabled {
		route.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "profiles are off; start the process with --pprof", http.StatusNotFound)
		})
	}
	return route
}

func serveProfile(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	if profile := pprof.Lookup(name); profile != nil {
		if r.FormValue("gc") != "" {
			runtime.GC()
		}
		debug, _ := strconv.Atoi(r.FormValue("debug"))
		_ = profile.WriteTo(w, debug)
		return
	}
	if name != "profile" {
		http.Error(w, "ask for profile, heap, allocs or goroutine", http.StatusNotFound)
		return
	}

	const longest = 50 // within the server's write timeout
	seconds, err := strconv.Atoi(cmp.Or(r.FormValue("seconds"), "30"))
	if err != nil || seconds < 1 || seconds > longest {
		http.Error(w, fmt.Sprintf("seconds must be 1 to %d", longest), http.StatusBadRequest)
		return
	}
	if err := pprof.StartCPUProfile(w); err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	defer pprof.StopCPUProfile()
	select {
	case <-time.After(time.Duration(seconds) * time.Second):
	case <-r.Context().Done():
	}
}
