//go:build sdk

package sdk

import (
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
)

func TestReleasedClientsWorkWithTodaysServers(t *testing.T) {
	t.Parallel()
	for _, name := range clients {
		t.Run(name, func(t *testing.T) { converse(t, releasedDriver(t, name), rig.Today) })
	}
}

func TestTodaysClientsWorkWithReleasedServers(t *testing.T) {
	t.Parallel()
	for _, name := range clients {
		t.Run(name, func(t *testing.T) { converse(t, Driver(t, name), rig.Released) })
	}
}

// A client asks for PAUSE when a commit fails, as a driver's 300th does, or when its application falls behind. The
// release answers UNIMPLEMENTED.
func TestTodaysClientsDoWithoutPause(t *testing.T) {
	t.Parallel()
	const small, large = 400, 150
	cluster := rig.New(t).Of(rig.Released)
	server, gateway := cluster.StateServer(), cluster.Gateway("--command-rate", "0")
	_, err := server.API.AddMembers(t.Context(), &backend.AddMembersRequest{GroupId: group, UserIds: clients})
	check(t, err)
	fill(t, server.API, protocol.ConversationGroup, group, small, 10)
	fill(t, server.API, protocol.ConversationTopic, topic, large, 60_000)

	for _, name := range clients {
		refusals := func() float64 { return server.Metric("holdfast_stateserver_command_errors_total", `"Unimplemented"`) }
		before := refusals()
		driver := startDriver(t, Driver(t, name), gateway.URL, cluster.Token(name))
		driver.order(t, "subscribe", "quiet") // A client connects at its first use.
		driver.await(t, small, 0)
		if name != "js" && refusals() == before { // That client asks only if more arrives meanwhile.
			t.Errorf("%s was never refused a PAUSE", name)
		}
		driver.order(t, "answer user:"+peer) // The reply lies behind the backlog, so the client reads on.
		driver.order(t, "subscribe", topic)
		driver.await(t, small+2*large, 0)

		record := driver.finish(t)
		// Each stream has its BEGIN at 0, and the group a membership at 1.
		for stream, commits := range map[string]int{groupStream: small + 2, topicStream: large + 1} {
			var seqs []string
			for _, line := range record.commits[stream] {
				seqs = append(seqs, strings.Fields(line)[3])
			}
			compare(t, "the seqs that "+name+" committed in "+stream, numbers(commits), seqs)
		}
	}
}

// fill has the backend send messages of about size bytes.
func fill(t *testing.T, api backend.BackendClient, conversation int32, receiver string, count, size int) {
	t.Helper()
	for n := range count {
		_, err := api.Send(t.Context(), &backend.SendRequest{Message: &protocol.MessageCommand{
			Uuid: strconv.Itoa(n), SenderId: publisher, ReceiverId: receiver, ConversationType: conversation,
			Content: strconv.Itoa(n) + strings.Repeat("aé世🙂", size/10),
		}})
		check(t, err)
	}
}

// releasedDriver is [Driver] as the last release has it, which `make test-sdk` builds.
func releasedDriver(t *testing.T, client string) *exec.Cmd {
	t.Helper()
	if client == "go" {
		return exec.Command(rig.Released.Build(t, "./test/sdk/godriver"))
	}
	cmd := Driver(t, client)
	dir, err := filepath.Rel(rig.Today.Root(t), cmd.Dir)
	check(t, err)
	cmd.Dir = filepath.Join(rig.Released.Root(t), dir)
	return cmd
}

// converse is a short TestExactlyOnce. Through the cutting proxy, a client replays a backlog in each kind of stream
// while it sends to all three.
func converse(t *testing.T, cmd *exec.Cmd, servers rig.Version) {
	t.Parallel()
	const backlog, sends = 300, 100 // for each stream
	cluster := rig.New(t).Of(servers)
	api := cluster.StateServer().API
	url := through(t, cuttingProxy(), cluster.Gateway("--command-rate", "0"))
	_, err := api.AddMembers(t.Context(), &backend.AddMembersRequest{GroupId: group, UserIds: []string{user, peer}})
	check(t, err)

	fill(t, api, protocol.ConversationDirect, user, backlog, 500)
	fill(t, api, protocol.ConversationGroup, group, backlog, 500)
	fill(t, api, protocol.ConversationTopic, topic, backlog, 500)

	driver := startDriver(t, cmd, url, cluster.Token(user), peer, group, topic, strconv.Itoa(sends))
	driver.await(t, 3*(backlog+sends), 3*sends)
	record := driver.finish(t)

	for stream, to := range map[string]string{inbox: peerInbox, groupStream: groupStream, topicStream: topicStream} {
		held := history(t, api, stream)
		compare(t, "the commits of "+stream, commitLines(stream, held), record.commits[stream])
		compare(t, "the client's messages in "+stream, numbers(sends), contents(held, user))
		compare(t, "the acknowledgements for "+to, sorted(sentLines(to, held)), sorted(record.sent[to]))
	}
	if record.logins < 10 {
		t.Errorf("%d logins are too few to show that the client resumes", record.logins)
	}
}
