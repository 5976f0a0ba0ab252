package stateserver_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"testing"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
)

// burst sends messages to a new group of offline members.
func (s *server) burst(members, messages int) {
	s.t.Helper()
	add, send := &backend.AddMembersRequest{GroupId: "large"}, &backend.BatchSendRequest{}
	for i := range members {
		add.UserIds = append(add.UserIds, fmt.Sprint("member", i))
	}
	for i := range messages {
		send.Messages = append(send.Messages, message(protocol.ConversationGroup, "large", fmt.Sprint(i)))
	}
	ok(s.t, errOf(s.AddMembers(s.t.Context(), add)))
	ok(s.t, errOf(s.BatchSend(s.t.Context(), send)))
}

// redisCalls returns how often Redis has run a command.
func (c *cluster) redisCalls(command string) (calls int) {
	c.t.Helper()
	stats := fmt.Sprint(c.redis.Do("INFO", "commandstats"))
	if found := regexp.MustCompile(`cmdstat_` + command + `:calls=(\d+)`).FindStringSubmatch(stats); found != nil {
		calls, _ = strconv.Atoi(found[1])
	}
	return calls
}

func TestOneStreamCannotStarveAnotherOfTheOfflineHook(t *testing.T) {
	app := newApplication(t)
	s, _ := start(t, "--offline-hook-url", app.url, "--offline-hook-timeout", "5m")
	s.burst(10, 500)

	// The hook answers none of the group's calls.
	for _, user := range []string{"ann", "bob", "eve"} {
		ok(t, errOf(s.Send(t.Context(), &backend.SendRequest{Message: direct(user, "hello")})))
		call := app.next()
		for call.Cursor["stream"] == "group:large" {
			call = app.next()
		}
		equal(t, "users", call.UserIDs, []string{user})
	}
}

func TestOfflineWorkFollowsThePages(t *testing.T) {
	const members, messages, pages = 1000, 100, 2
	app := newApplication(t)
	s, g := start(t, "--offline-hook-url", app.url, "--offline-hook-timeout", "5m")
	g.login("member7", "")
	s.burst(members, messages)

	told := map[string]bool{}
	for range messages * pages {
		call := app.next()
		call.answer(http.StatusOK, "")
		for _, user := range call.UserIDs {
			told[fmt.Sprint(call.Cursor["seq"], user)] = true
		}
	}
	equal(t, "pairs of a message and an offline member", len(told), messages*(members-1))
	// Adding a member takes two scripts.
	if scripts := s.redisCalls("evalsha") - 2*members; scripts > 10*messages*pages {
		t.Errorf("%d scripts ran for %d pages", scripts, messages*pages)
	}
}
