package compat

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
)

// deployment is a StateServer, and a gateway of its version that knows no other.
type deployment struct {
	*rig.StateServer
	gateway *rig.Gateway
	cluster *rig.Cluster
}

func startDeployment(cluster *rig.Cluster) deployment {
	server := cluster.StateServer("--history-size", "20", "--sender-quota", "512KiB")
	cluster.Reroute(func(string) string { return server.Addr })
	return deployment{server, cluster.Gateway(), cluster}
}

func (s deployment) login(t *testing.T, user, device string) (*rig.Client, *protocol.Command) {
	t.Helper()
	client := rig.Dial(t, s.gateway.URL)
	return client, client.Call(protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: s.cluster.Token(user), DeviceId: device})
}

// Each kind of data is stored through the writer, and then used through the reader.
func TestStoredDataOpensWhole(t *testing.T) {
	t.Parallel()
	eachWay(t, func(t *testing.T, from, to rig.Version) {
		cluster := rig.New(t)
		writer, reader := startDeployment(cluster.Of(from)), startDeployment(cluster.Of(to))
		verifyDirectMessages(t, writer, reader)
		verifyGroups(t, writer, reader)
		verifyTopics(t, writer, reader)
		verifyDedupeRecords(t, writer, reader)
		verifyBans(t, writer, reader)
		verifyQuota(t, writer, reader)
		verifySessions(t, writer, reader)
	})
}

// replay is what a user gets who opens a stream.
type replay struct {
	user, stream string
	resume       *protocol.Cursor
	want         []string // as rig.Describe gives them
}

// compareReplays checks that both deployments give the wanted replays, with the same cursors, and the same history of
// their streams, field for field.
func compareReplays(t *testing.T, writer, reader deployment, replays ...replay) {
	t.Helper()
	for _, r := range replays {
		if diff := cmp.Diff(r.read(t, writer), r.read(t, reader), protocmp.Transform()); diff != "" {
			t.Errorf("%s in %s (-writer +reader):\n%s", r.user, r.stream, diff)
		}
	}
}

func (r replay) read(t *testing.T, s deployment) (seen []proto.Message) {
	t.Helper()
	var client *rig.Client
	if kind, _, _ := protocol.ParseStream(r.stream); r.resume != nil {
		client = s.cluster.Login(s.gateway, r.user, r.resume)
	} else if client = s.cluster.Login(s.gateway, r.user); kind == protocol.KindTopic {
		client.Must(protocol.CommandType_SUBSCRIBE, &protocol.SubscribeCommand{Stream: r.stream})
	}
	defer client.Conn.Close()
	for _, want := range r.want {
		command := client.NextOf(r.stream)
		if got := rig.Describe(t, command); got != want {
			t.Fatalf("%s in %s: got %q, want %q of %q", r.user, r.stream, got, want, r.want)
		}
		if seen = append(seen, command.GetCursor()); command.IsDelivery() {
			seen = append(seen, command)
		}
	}
	history, err := s.API.GetHistory(t.Context(), &backend.GetHistoryRequest{Stream: r.stream})
	check(t, err)
	return append(seen, history)
}

func verifyDirectMessages(t *testing.T, writer, reader deployment) {
	const odd = "{bob} 100% é世🙂" // Keys escape some of these.
	alice := writer.cluster.Login(writer.gateway, "alice")
	full := &protocol.MessageCommand{Uuid: "1", ReceiverId: odd, Type: -7, Content: "two\nlines", Extra: []byte{0, 0xff}}
	first := alice.Must(protocol.CommandType_MESSAGE, full).GetCursor()
	large := message(direct, odd, "large")
	large.Extra = make([]byte, 60_000)
	alice.Must(protocol.CommandType_MESSAGE, large)

	send(t, reader.StateServer, message(direct, odd, "appended"))
	compareReplays(t, writer, reader,
		replay{odd, "user:" + odd, nil, []string{"BEGIN FRESH", "two\nlines", "large", "appended", "LIVE"}},
		replay{"alice", "user:alice", first, []string{"BEGIN RESUMED", "large", "LIVE"}})
}

func verifyGroups(t *testing.T, writer, reader deployment) {
	addMembers(t, writer.StateServer, "team", "stays", "leaves", "returns")
	first := send(t, writer.StateServer, message(group, "team", "first"))
	send(t, writer.StateServer, message(group, "team", "for all"))
	_, err := writer.API.RemoveMembers(t.Context(), &backend.RemoveMembersRequest{GroupId: "team", UserIds: []string{"leaves", "returns"}})
	check(t, err)
	send(t, writer.StateServer, message(group, "team", "for one"))
	addMembers(t, writer.StateServer, "team", "returns")

	addMembers(t, writer.StateServer, "deleted", "stays")
	_, err = writer.API.DeleteGroup(t.Context(), &backend.DeleteGroupRequest{GroupId: "deleted"})
	check(t, err)

	const added, removed, back = "+[leaves returns stays] -[]", "+[] -[leaves returns]", "+[returns] -[]"
	compareReplays(t, writer, reader,
		replay{"stays", "group:team", nil, []string{"BEGIN FRESH", added, "first", "for all", removed, "for one", back, "LIVE"}},
		replay{"leaves", "group:team", first, []string{"BEGIN RESUMED", "for all", removed, "END 7"}},
		replay{"returns", "group:team", first, []string{"BEGIN REJOINED", back, "LIVE"}},
		replay{"leaves", "user:leaves", nil, []string{"BEGIN FRESH", "+[leaves] -[]", "+[] -[leaves]", "LIVE"}})

	members, err := reader.API.ListMembers(t.Context(), &backend.ListMembersRequest{GroupId: "team"})
	check(t, err)
	if got := fmt.Sprint(members.GetUserIds()); got != "[returns stays]" {
		t.Errorf("the members are %s", got)
	}
	reply := reader.cluster.Login(reader.gateway, "stays").Call(protocol.CommandType_MESSAGE, message(group, "deleted", "anyone?"))
	if codes.Code(reply.GetCode()) != codes.NotFound {
		t.Errorf("a message to a deleted group got %v", reply)
	}
}

func verifyTopics(t *testing.T, writer, reader deployment) {
	var cursors []*protocol.Cursor
	trimmed := []string{"BEGIN TRIMMED"}
	for n := range 30 {
		cursors = append(cursors, send(t, writer.StateServer, message(topic, "prices", strconv.Itoa(n))))
		if n >= 10 {
			trimmed = append(trimmed, strconv.Itoa(n))
		}
	}
	_, err := writer.API.PutSnapshot(t.Context(), &backend.PutSnapshotRequest{Cursor: cursors[27], Data: []byte("up to 27")})
	check(t, err)
	oldest := send(t, writer.StateServer, message(topic, "log", "oldest"))
	for n := range 30 {
		send(t, writer.StateServer, message(topic, "log", strconv.Itoa(n)))
	}
	// A topic that has only been subscribed to has an epoch and nothing else.
	waiting := writer.cluster.Login(writer.gateway, "viewer")
	waiting.Must(protocol.CommandType_SUBSCRIBE, &protocol.SubscribeCommand{Stream: "topic:empty"})
	unwritten := waiting.NextOf("topic:empty").GetCursor()

	send(t, reader.StateServer, message(topic, "empty", "first"))
	expectMessage(t, waiting, "topic:empty", "first")
	compareReplays(t, writer, reader,
		replay{"viewer", "topic:prices", nil, []string{"BEGIN FRESH up to 27", "28", "29", "LIVE"}},
		replay{"viewer", "topic:prices", cursors[26], []string{"BEGIN RESUMED", "27", "28", "29", "LIVE"}},
		replay{"viewer", "topic:log", oldest, append(trimmed, "LIVE")},
		replay{"viewer", "topic:empty", unwritten, []string{"BEGIN RESUMED", "first", "LIVE"}})
}

func verifyDedupeRecords(t *testing.T, writer, reader deployment) {
	addMembers(t, writer.StateServer, "echoes", "repeater")
	sendAll := func(s deployment) (cursors []*protocol.Cursor) {
		client := s.cluster.Login(s.gateway, "repeater")
		for _, conversation := range []int32{direct, group, topic} {
			m := message(conversation, "echoes", "once")
			cursors = append(cursors, client.Must(protocol.CommandType_MESSAGE, m).GetCursor(), send(t, s.StateServer, m))
		}
		return cursors
	}
	stored := sendAll(writer)

	if diff := cmp.Diff(stored, sendAll(reader), protocmp.Transform()); diff != "" {
		t.Errorf("the cursors of messages (-first +repeated):\n%s", diff)
	}
}

func verifyBans(t *testing.T, writer, reader deployment) {
	for user, device := range map[string]string{"banned": "", "robbed": "phone"} {
		_, err := writer.API.Kick(t.Context(), &backend.KickRequest{UserId: user, DeviceId: device, Ban: durationpb.New(time.Hour)})
		check(t, err)
	}

	expectLogin := func(s deployment, user, device string, want codes.Code) {
		if _, reply := s.login(t, user, device); codes.Code(reply.GetCode()) != want {
			t.Errorf("the login of %s on a %s got %v, want %v", user, device, reply, want)
		}
	}
	expectLogin(reader, "banned", "laptop", codes.PermissionDenied)
	expectLogin(reader, "robbed", "phone", codes.PermissionDenied)
	expectLogin(reader, "robbed", "laptop", codes.OK)
	_, err := reader.API.Unban(t.Context(), &backend.UnbanRequest{UserId: "banned"})
	check(t, err)
	expectLogin(writer, "banned", "laptop", codes.OK)
}

func verifyQuota(t *testing.T, writer, reader deployment) {
	sent := 0
	useUp := func(s deployment) (accepted int) {
		client := s.cluster.Login(s.gateway, "greedy")
		for ; accepted < 20; accepted++ {
			sent++
			m := message(direct, "sink", strconv.Itoa(sent))
			m.Extra = make([]byte, 60_000)
			if codes.Code(client.Call(protocol.CommandType_MESSAGE, m).GetCode()) == codes.ResourceExhausted {
				break
			}
		}
		return accepted
	}
	before := useUp(writer)

	// Each StateServer may let a user overdraw by one message.
	if after := useUp(reader); before < 8 || after > 1 {
		t.Errorf("the quota allowed %d messages, and then %d more", before, after)
	}
}

func verifySessions(t *testing.T, writer, reader deployment) {
	phone, _ := writer.login(t, "online", "phone")
	laptop, _ := writer.login(t, "online", "laptop")

	presence, err := reader.API.GetPresence(t.Context(), &backend.GetPresenceRequest{UserIds: []string{"online"}})
	check(t, err)
	if got := fmt.Sprint(presence.GetUsers()[0].GetDevices()); got != "[phone laptop]" {
		t.Errorf("the user's devices are %s", got)
	}
	// These reach the writer's gateway only by the sessions and the lease that it stored.
	reader.login(t, "online", "phone")
	if code, _ := phone.Closed(); code != protocol.CloseReplaced {
		t.Errorf("the replaced device was closed with %d", code)
	}
	_, err = reader.API.Kick(t.Context(), &backend.KickRequest{UserId: "online"})
	check(t, err)
	if code, _ := laptop.Closed(); code != protocol.CloseKicked {
		t.Errorf("the kicked device was closed with %d", code)
	}
}
