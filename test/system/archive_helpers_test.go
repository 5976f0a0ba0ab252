package system

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

const (
	history  = protocol.CommandType_HISTORY
	messages = protocol.CommandType_MESSAGES

	alicesInbox, bobsInbox = "user:alice", "user:bob"
)

// site is a cluster with one StateServer and one gateway, which most of the archive's tests use.
type site struct {
	*rig.Cluster
	t        *testing.T
	postgres *testenv.PostgresServer // nil without an archive
	server   *rig.StateServer
	gateway  *rig.Gateway
}

// newSite starts a site with an archive. Its StateServers, later ones too, get the given flags.
func newSite(t *testing.T, flags ...string) *site {
	t.Helper()
	s := &site{Cluster: rig.New(t), t: t}
	s.postgres = s.Archive(flags...)
	s.server, s.gateway = s.StateServer(), s.Gateway()
	s.awaitGuarantees()
	return s
}

func newSiteWithoutArchive(t *testing.T, flags ...string) *site {
	t.Helper()
	s := &site{Cluster: rig.New(t), t: t}
	s.server, s.gateway = s.StateServer(flags...), s.Gateway()
	return s
}

// awaitGuarantees waits until the archive's guarantees bind and all is archived.
func (s *site) awaitGuarantees() {
	s.t.Helper()
	s.server.AwaitArchiveStatus(func(status rig.ArchiveStatus) bool { return !status.Mixed })
	s.AwaitArchived()
}

// restartServer replaces the StateServer with one that has the cluster's present ArchiveFlags.
func (s *site) restartServer(flags ...string) {
	s.t.Helper()
	if !s.server.Exited() {
		s.server.Terminate()
	}
	s.server = s.StateServer(flags...)
}

// login connects a user, and repeats the login after code 14 as a client would.
func (s *site) login(user string, resume ...*protocol.Cursor) *rig.Client {
	s.t.Helper()
	c := rig.Dial(s.t, s.gateway.URL)
	expectCode(s.t, callUntilAvailable(s.t, c, login, &protocol.LoginCommand{Token: s.Token(user), Resume: resume}), codes.OK)
	return c
}

// emptyRedis waits until all is archived, and then deletes all that Redis has.
func (s *site) emptyRedis() {
	s.t.Helper()
	s.AwaitArchived()
	s.Redis.Do("FLUSHALL")
}

// inRedis returns how many of a stream's entries Redis has.
func (s *site) inRedis(stream string) int64 {
	s.t.Helper()
	return s.Redis.Do("LLEN", "hf1:holdfast:{"+stream+"}:log").(int64)
}

// bury publishes the numbers from 1 to 100, so that what came before them, and the first half of them, is only in the
// archive. The site must have --history-size 10.
func (s *site) bury(stream string) (head *protocol.Cursor) {
	s.t.Helper()
	publish(s.t, s.server, stream, 1, 80, 0)
	s.AwaitArchived() // Redis trims only what is archived, and only when it is written to.
	head = publish(s.t, s.server, stream, 81, 100, 0)
	s.AwaitArchived()
	if n := s.inRedis(stream); n > 50 {
		s.t.Fatalf("Redis still has %d entries of %s", n, stream)
	}
	return head
}

func (s *site) send(m *protocol.MessageCommand) *protocol.Cursor {
	s.t.Helper()
	return call(s.t, s.server.API.Send, &backend.SendRequest{Message: m}).GetCursor()
}

// read describes all of a stream's entries, as ReadStream gives them.
func (s *site) read(stream string) string {
	s.t.Helper()
	var entries []*backend.HistoryEntry
	for request := (&backend.ReadStreamRequest{Stream: stream, Limit: 500}); ; {
		page := call(s.t, s.server.API.ReadStream, request)
		if entries = append(entries, page.GetEntries()...); !page.GetMore() {
			return describeEntries(s.t, entries)
		}
		request.AfterSeq = entries[len(entries)-1].GetCursor().GetSeq()
	}
}

// readFeed waits until all is archived, and has the reader catch up.
func (s *site) readFeed(feed *rig.Feed) *rig.Feed {
	s.t.Helper()
	s.AwaitArchived()
	check(s.t, feed.CatchUp(s.t.Context(), s.server.API))
	return feed
}

func (s *site) members(group string) string {
	s.t.Helper()
	return fmt.Sprint(call(s.t, s.server.API.ListMembers, &backend.ListMembersRequest{GroupId: group}).GetUserIds())
}

func (s *site) tryLogin(user string) *protocol.Command {
	s.t.Helper()
	return callUntilAvailable(s.t, rig.Dial(s.t, s.gateway.URL), login, &protocol.LoginCommand{Token: s.Token(user)})
}

// method is one of the backend API's.
type method[Request, Response any] func(context.Context, Request, ...grpc.CallOption) (Response, error)

// call makes a call that has to succeed, and repeats it after UNAVAILABLE as a backend would.
func call[Request, Response any](t *testing.T, m method[Request, Response], request Request) (response Response) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprintf("%T to succeed", request), func() (err error) {
		if response, err = m(t.Context(), request); status.Code(err) != codes.Unavailable {
			check(t, err)
		}
		return err
	})
	return response
}

// expectStatus makes a call once, and checks its code.
func expectStatus[Request, Response any](t *testing.T, want codes.Code, m method[Request, Response], request Request) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if response, err := m(ctx, request); status.Code(err) != want {
		t.Errorf("%T: got %v and %v, want %v", request, response, err, want)
	}
}

// callUntilAvailable returns the first reply to a command whose code is not 14.
func callUntilAvailable(t *testing.T, c *rig.Client, kind protocol.CommandType, data proto.Message) (reply *protocol.Command) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint("an answer to ", kind), func() error {
		if reply = c.Call(kind, data); codes.Code(reply.GetCode()) == codes.Unavailable {
			return errors.New(reply.GetMsg())
		}
		return nil
	})
	return reply
}

// page describes the reply to HISTORY or MESSAGES, with "..." at each end at which there is more.
func page(t *testing.T, c *rig.Client, kind protocol.CommandType, command proto.Message) string {
	t.Helper()
	var reply protocol.HistoryReply
	check(t, proto.Unmarshal(c.Must(kind, command).GetData(), &reply))
	var words []string
	if reply.GetMoreNewer() {
		words = append(words, "...")
	}
	for _, entry := range reply.GetEntries() {
		words = append(words, rig.Describe(t, entry))
	}
	if reply.GetMore() {
		words = append(words, "...")
	}
	return strings.Join(words, ", ")
}

// nextEvent decodes what comes next in a stream, which must be an event.
func nextEvent(t *testing.T, c *rig.Client, stream string) *protocol.Event {
	t.Helper()
	command, event := c.NextOf(stream), new(protocol.Event)
	if command.GetType() != protocol.CommandType_EVENT {
		t.Fatalf("%s: got %q, want an event", stream, rig.Describe(t, command))
	}
	check(t, proto.Unmarshal(command.GetData(), event))
	return event
}

// describeEntries is rig.Describe for the backend API's entries.
func describeEntries(t *testing.T, entries []*backend.HistoryEntry) string {
	t.Helper()
	var words []string
	for _, entry := range entries {
		kind, content := message, proto.Message(entry.GetMessage())
		if entry.GetMembership() != nil {
			kind, content = protocol.CommandType_MEMBERSHIP, entry.GetMembership()
		} else if entry.GetEvent() != nil {
			kind, content = protocol.CommandType_EVENT, entry.GetEvent()
		}
		data, err := proto.Marshal(content)
		check(t, err)
		words = append(words, rig.Describe(t, &protocol.Command{Type: kind, Data: data}))
	}
	return strings.Join(words, ", ")
}

// numbers lists the numbers from first to last, upwards or downwards, as page and describeEntries would.
func numbers(first, last int) string {
	var words []string
	for n := min(first, last); n <= max(first, last); n++ {
		words = append(words, fmt.Sprint(n))
	}
	if first > last {
		slices.Reverse(words)
	}
	return strings.Join(words, ", ")
}

func expectEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// awaitEqual waits until get returns want.
func awaitEqual[T comparable](t *testing.T, what string, get func() T, want T) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint(what, " to be ", want), func() error {
		if got := get(); got != want {
			return fmt.Errorf("it is %v", got)
		}
		return nil
	})
}

// from returns a message that the backend API sends in a user's name.
func from(sender, stream, content string) *protocol.MessageCommand {
	m := to(stream, content)
	m.SenderId = sender
	return m
}

func recallRequest(user, conversation string, seq uint64) *backend.AmendRequest {
	return &backend.AmendRequest{UserId: user, Conversation: conversation, Seq: seq, Change: &backend.AmendRequest_Recall{Recall: true}}
}

func blockRequest(user, peer string, blocked bool) *backend.ConfigureRequest {
	return &backend.ConfigureRequest{UserId: user, Conversation: "user:" + peer, Blocked: &blocked}
}

func banRequest(user string) *backend.KickRequest {
	return &backend.KickRequest{UserId: user, Ban: durationpb.New(time.Hour)}
}

func reactionTo(conversation string, seq uint64, key string) *protocol.AmendCommand {
	return &protocol.AmendCommand{Conversation: conversation, Seq: seq, Change: &protocol.AmendCommand_React{React: &protocol.React{Key: key}}}
}
