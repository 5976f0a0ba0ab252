package compat

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

func TestQueuedOfflineCallsAreMadeByTheOtherVersion(t *testing.T) {
	t.Parallel()
	eachWay(t, func(t *testing.T, from, to rig.Version) {
		cluster := rig.New(t)
		secret := cluster.File(strings.Repeat("k", 32))
		failing, working := startHook(t, http.StatusServiceUnavailable), startHook(t, http.StatusNoContent)
		writer := cluster.Of(from).StateServer("--offline-hook-url", failing.URL, "--hook-secret-file", secret)

		members := make([]string, 600) // two pages
		for i := range members {
			members[i] = fmt.Sprint("member-", i)
		}
		addMembers(t, writer, "large", members...)
		send(t, writer, message(group, "large", "to all"))
		send(t, writer, message(direct, "bob", "to one"))
		attempted := failing.await(t, len(members)+1)
		writer.Terminate()

		cluster.Of(to).StateServer("--offline-hook-url", working.URL, "--hook-secret-file", secret)
		// The IDs too must be the same, as an application knows a repeat by them.
		if diff := cmp.Diff(attempted, working.await(t, len(attempted))); diff != "" {
			t.Errorf("calls (-before +after):\n%s", diff)
		}
	})
}

// offlineCall is what a call to the offline hook says about one user.
type offlineCall struct {
	ID      string
	Message struct{ UUID, Content string }
	Cursor  struct{ Stream, Epoch, Seq string }
}

// hook is an offline hook that remembers the latest call about each user.
type hook struct {
	*httptest.Server
	mu    sync.Mutex
	calls map[string]offlineCall
}

func startHook(t *testing.T, status int) *hook {
	h := &hook{calls: map[string]offlineCall{}}
	h.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body struct {
			offlineCall
			UserIDs []string `json:"user_ids"`
		}
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		for _, user := range body.UserIDs {
			h.calls[user] = body.offlineCall
		}
		w.WriteHeader(status)
	}))
	t.Cleanup(h.Close)
	return h
}

// await returns the calls once they have named so many users.
func (h *hook) await(t *testing.T, users int) (calls map[string]offlineCall) {
	t.Helper()
	testenv.Eventually(t, "calls to the offline hook", func() error {
		h.mu.Lock()
		defer h.mu.Unlock()
		if calls = maps.Clone(h.calls); len(calls) < users {
			return fmt.Errorf("they have named %d of %d users", len(calls), users)
		}
		return nil
	})
	return calls
}
