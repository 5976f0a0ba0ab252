package chaos

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/chaos/check"
)

const (
	// trialPrefix starts the ID of every user and group of a trial.
	trialPrefix = "trial"
	// secretUUID is that of each message that a trial recalls.
	secretUUID = "secret"
)

// A step is one attempt at a command or a call.
type step = func(context.Context) error

// A trial is one right, with users and streams of its own. Those are idle between its probes, and so get evicted.
type trial struct {
	right check.Right
	setUp []step // each is repeated until it succeeds
	// take and give are the ways to decide, of which each attempt picks one. A right that stays taken has no give.
	take, give []step
	uses       []use // The first writes to the right's stream, where there is one.
	taken      bool  // by the last decision that was asked for
}

// A use tries to use a right. It returns nil if that was allowed, and code 5 or 7 if it was refused.
type use struct {
	name string
	try  step
}

var errNotShown = status.Error(codes.NotFound, "the answer does not show it")

// trialKinds make a trial between a user, who holds the right, and a peer.
var trialKinds = []func(p *prober, user, peer string) *trial{
	(*prober).removal, (*prober).deletion, (*prober).block, (*prober).ban,
	func(p *prober, user, peer string) *trial { return p.recall(user, peer, false) },
	func(p *prober, user, peer string) *trial { return p.recall(user, peer, true) },
}

// call makes a step of a call to any StateServer.
func call[Request, Response any](p *prober, method backendMethod[Request, Response], request Request) step {
	return func(ctx context.Context) error {
		_, err := callAny(ctx, p, method, request)
		return err
	}
}

// commandStep makes a step of a user's command.
func (p *prober) commandStep(user string, kind protocol.CommandType, data proto.Message) step {
	return func(ctx context.Context) error {
		_, err := p.command(ctx, user, kind, data)
		return err
	}
}

// newMessage returns a message to a conversation or a topic, with a uuid of its own.
func newMessage(sender, conversation string) *protocol.MessageCommand {
	kind, id, _ := protocol.ParseStream(conversation)
	return &protocol.MessageCommand{
		Uuid: rand.Text(), SenderId: sender, ReceiverId: id, ConversationType: int32(slices.Index(streamKinds, kind)), Content: "text",
	}
}

func (p *prober) sendAs(user, conversation string) use {
	return use{"MESSAGE", func(ctx context.Context) error {
		return p.commandStep(user, protocol.CommandType_MESSAGE, newMessage(user, conversation))(ctx)
	}}
}

// join puts users in the group that is named after the first.
func (p *prober) join(users ...string) step {
	return call(p, backend.BackendClient.AddMembers, &backend.AddMembersRequest{GroupId: users[0], UserIds: users})
}

func (p *prober) removal(user, peer string) *trial {
	group := protocol.KindGroup.Stream(user)
	isListed := func(ctx context.Context) error {
		page, err := callAny(ctx, p, backend.BackendClient.ListMembers, &backend.ListMembersRequest{GroupId: user})
		if err == nil && !slices.Contains(page.GetUserIds(), user) {
			return errNotShown
		}
		return err
	}
	return &trial{
		right: check.Right{Kind: check.Removal, User: user, Object: group},
		setUp: []step{p.join(user, peer)},
		take: []step{
			call(p, backend.BackendClient.RemoveMembers, &backend.RemoveMembersRequest{GroupId: user, UserIds: []string{user}}),
			p.commandStep(user, protocol.CommandType_LEAVE, &protocol.LeaveCommand{Conversation: group}),
		},
		give: []step{p.join(user)},
		uses: []use{
			p.sendAs(user, group), {"ListMembers", isListed},
			{"MEMBERS", p.commandStep(user, protocol.CommandType_MEMBERS, &protocol.MembersCommand{Conversation: group})},
		},
	}
}

func (p *prober) deletion(user, peer string) *trial {
	group := protocol.KindGroup.Stream(user)
	return &trial{
		right: check.Right{Kind: check.Deletion, Object: group},
		setUp: []step{p.join(user, peer)},
		take:  []step{call(p, backend.BackendClient.DeleteGroup, &backend.DeleteGroupRequest{GroupId: user})},
		uses: []use{
			p.sendAs(user, group),
			{"ListMembers", call(p, backend.BackendClient.ListMembers, &backend.ListMembersRequest{GroupId: user})},
			{"HISTORY", p.commandStep(peer, protocol.CommandType_HISTORY, &protocol.HistoryCommand{Stream: group})},
		},
	}
}

func (p *prober) block(user, peer string) *trial {
	fromUser, toPeer := protocol.KindUser.Stream(user), protocol.KindUser.Stream(peer)
	configure := func(blocked bool) []step {
		return []step{
			call(p, backend.BackendClient.Configure, &backend.ConfigureRequest{UserId: peer, Conversation: fromUser, Blocked: &blocked}),
			p.commandStep(peer, protocol.CommandType_CONFIGURE, &protocol.ConfigureCommand{Conversation: fromUser, Blocked: &blocked}),
		}
	}
	sendInName := func(ctx context.Context) error {
		return call(p, backend.BackendClient.Send, &backend.SendRequest{Message: newMessage(user, toPeer)})(ctx)
	}
	return &trial{
		right: check.Right{Kind: check.Block, User: user, Object: peer},
		take:  configure(true), give: configure(false),
		uses: []use{p.sendAs(user, toPeer), {"Send", sendInName}},
	}
}

func (p *prober) ban(user, _ string) *trial {
	return &trial{
		right: check.Right{Kind: check.Ban, User: user},
		take:  []step{call(p, backend.BackendClient.Kick, &backend.KickRequest{UserId: user, Ban: durationpb.New(24 * time.Hour)})},
		give:  []step{call(p, backend.BackendClient.Unban, &backend.UnbanRequest{UserId: user})},
		uses:  []use{{"LOGIN", p.commandStep(user, protocol.CommandType_LOGIN, nil)}},
	}
}

// recall is of a direct message, or of one in a group. In one trial of two, later messages push it out of Redis first.
func (p *prober) recall(user, peer string, inGroup bool) *trial {
	t := &trial{right: check.Right{Kind: check.Recall, User: user, Object: secretUUID}}
	conversation, peersView := protocol.KindUser.Stream(peer), protocol.KindUser.Stream(user)
	if inGroup {
		conversation, peersView = protocol.KindGroup.Stream(user), protocol.KindGroup.Stream(user)
		t.setUp = []step{p.join(user, peer)}
	}

	secret, at := newMessage(user, conversation), new(protocol.Cursor)
	secret.Uuid = secretUUID
	t.setUp = append(t.setUp, func(ctx context.Context) error {
		reply, err := p.command(ctx, user, protocol.CommandType_MESSAGE, secret)
		at = reply.GetCursor()
		return err
	})
	if p.intN(2) == 0 {
		later := new(backend.BatchSendRequest)
		for range 2 * archiveHistory {
			later.Messages = append(later.Messages, newMessage(user, conversation))
		}
		t.setUp = append(t.setUp, call(p, backend.BackendClient.BatchSend, later))
	}

	t.take = []step{
		func(ctx context.Context) error {
			return call(p, backend.BackendClient.Amend, &backend.AmendRequest{
				UserId: user, Uuid: "recall", Conversation: conversation, Seq: at.GetSeq(), At: at, Change: &backend.AmendRequest_Recall{Recall: true},
			})(ctx)
		},
		func(ctx context.Context) error {
			return p.commandStep(user, protocol.CommandType_AMEND, &protocol.AmendCommand{
				Uuid: "recall", Conversation: conversation, Seq: at.GetSeq(), At: at, Change: &protocol.AmendCommand_Recall{Recall: true},
			})(ctx)
		},
	}
	readAsPeer := p.readSecretAs(peer, peersView)
	t.uses = []use{
		{"MESSAGES after a MESSAGE", func(ctx context.Context) error {
			if err := p.sendAs(user, conversation).try(ctx); err != nil {
				return err
			}
			return readAsPeer(ctx)
		}},
		{"the author's MESSAGES", p.readSecretAs(user, conversation)},
		{"ReadStream", p.readSecretIn(conversation)},
	}
	return t
}

// readSecretAs looks for the text among the oldest messages of a conversation.
func (p *prober) readSecretAs(user, conversation string) step {
	return func(ctx context.Context) error {
		command := &protocol.MessagesCommand{Conversation: conversation, AfterSeq: new(uint64(0)), Limit: 10}
		reply, err := p.command(ctx, user, protocol.CommandType_MESSAGES, command)
		if err != nil {
			return err
		}
		var page protocol.HistoryReply
		if err := proto.Unmarshal(reply.GetData(), &page); err != nil {
			return status.Error(codes.Internal, fmt.Sprint("an unreadable page: ", err))
		}
		for _, entry := range page.GetEntries() {
			var m protocol.MessageCommand
			if proto.Unmarshal(entry.GetData(), &m) == nil && m.GetUuid() == secretUUID && check.HasText(&m) {
				return nil
			}
		}
		return errNotShown
	}
}

// readSecretIn looks for the text in a whole stream.
func (p *prober) readSecretIn(stream string) step {
	return func(ctx context.Context) error {
		entries, err := readStored(ctx, p.top.anyAPI(), stream)
		if err == nil && !slices.ContainsFunc(entries, func(e *backend.HistoryEntry) bool { return check.HasText(secretIn(e)) }) {
			return errNotShown
		}
		return err
	}
}

// secretIn returns the message that a trial recalls, if an entry is that or an amendment that has it.
func secretIn(entry *backend.HistoryEntry) *protocol.MessageCommand {
	for _, m := range []*protocol.MessageCommand{entry.GetMessage(), entry.GetEvent().GetAmendment().GetMessage()} {
		if m.GetUuid() == secretUUID {
			return m
		}
	}
	return nil
}
