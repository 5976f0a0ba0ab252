package command

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/stateserver/internal/presence"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// mayRead checks a stream's name and the user's right to read it, except for a group's membership, which Redis checks.
func mayRead(user string, s sessionState, name string) (protocol.StreamKind, error) {
	switch kind, id, err := protocol.ParseStream(name); {
	case err != nil:
		return "", invalid(err)
	case kind == protocol.KindUser && id != user:
		return "", status.Error(codes.PermissionDenied, "no right to another user's inbox")
	case kind == protocol.KindTopic && !s.Subscribe.Match(id):
		return "", status.Error(codes.PermissionDenied, "no right to subscribe to the topic")
	default:
		return kind, nil
	}
}

func (r *Router) subscribe(ctx context.Context, c *Command, request *protocol.SubscribeCommand) (Reply, error) {
	name, resume := request.GetStream(), request.GetResume()
	kind, err := mayRead(c.user, c.session, name)
	switch {
	case err != nil:
		return Reply{}, err
	case request.GetLatestOnly() && kind != protocol.KindTopic:
		return Reply{}, status.Error(codes.InvalidArgument, "latest_only is for topics only")
	case resume.GetStream() != "" && resume.GetStream() != name:
		return Reply{}, status.Error(codes.InvalidArgument, "resume is a cursor of another stream")
	case resume.GetEpoch() == "" && resume.GetSeq() > 0:
		return Reply{}, status.Error(codes.InvalidArgument, "resume has a seq but no epoch")
	}

	// A cursor beyond the head is refused only if it has no tag, since the client must then have made it up. One with a
	// tag was handed out before Redis went back in time, and gets DIVERGED from Open.
	untagged := resume.GetSeq() > 0 && resume.GetTag() == 0
	if kind == protocol.KindGroup || untagged {
		h, err := r.Streams.Peek(ctx, c.user, name)
		if err != nil {
			return Reply{}, err
		}
		if resume.GetEpoch() == h.Head.GetEpoch() {
			if h.Removal > 0 && resume.GetSeq() >= h.Removal {
				return Reply{}, stream.ErrNoMember
			}
			if untagged && resume.GetSeq() > h.Head.GetSeq() {
				return Reply{}, status.Errorf(codes.OutOfRange,
					"the cursor is in the future: it has seq %d, and the stream ends at %d", resume.GetSeq(), h.Head.GetSeq())
			}
		}
	}

	c.changes = append(c.changes, &state.SubscriptionChange{
		Cursor:     &protocol.Cursor{Stream: name, Epoch: resume.GetEpoch(), Seq: resume.GetSeq(), Tag: resume.GetTag()},
		LatestOnly: request.GetLatestOnly(),
	})
	return Reply{}, nil
}

// stop serves UNSUBSCRIBE and PAUSE.
func (*Router) stop(_ context.Context, c *Command, request *protocol.SubscribeCommand) (Reply, error) {
	pause := c.Type == protocol.CommandType_PAUSE
	switch kind, _, err := protocol.ParseStream(request.GetStream()); {
	case err != nil:
		return Reply{}, invalid(err)
	case kind != protocol.KindTopic && !pause:
		return Reply{}, status.Error(codes.InvalidArgument, "only a topic can be unsubscribed from")
	}
	c.changes = append(c.changes, &state.SubscriptionChange{Cursor: &protocol.Cursor{Stream: request.GetStream()}, Stop: true, Pause: pause})
	return Reply{}, nil
}

// Open grants or refuses a subscription, and fails only if the store cannot say which. tail is the rest of the
// response's BEGIN, as in [state.Answer].
func (r *Router) Open(ctx context.Context, gateway string, request *state.OpenRequest) (response *state.OpenResponse, tail []byte, err error) {
	if len(request.GetAlsoCheck()) > 0 {
		cursors := append([]*protocol.Cursor{request.GetCursor()}, request.GetAlsoCheck()...)
		return &state.OpenResponse{AtHead: r.Streams.AtHead(ctx, request.GetUid(), gateway, cursors)}, nil, nil
	}
	if user, ok := presence.Watched(request.GetCursor().GetStream()); ok {
		response, err := r.openWatch(ctx, gateway, user, request)
		return response, nil, err
	}
	return r.open(ctx, request.GetUid(), decodeSession(request.GetSession()), readOf(gateway, request), nil)
}

// open serves an OpenRequest. The gateway is not told to follow the streams that it has already, which are in named.
func (r *Router) open(ctx context.Context, user string, s sessionState, read stream.Read, named map[string]int) (response *state.OpenResponse, tail []byte, err error) {
	name := read.Cursor.GetStream()
	var opened stream.Opened
	if _, err = mayRead(user, s, name); err == nil {
		opened, err = r.Streams.Open(ctx, user, read)
	}
	if err != nil {
		response, err = refuseOpen(name, err)
		return response, nil, err
	}

	reason := opened.Begin.GetReason()
	if reason >= protocol.BeginReason_TRIMMED {
		r.continuityLost.WithLabelValues(strings.ToLower(reason.String())).Inc()
	}
	response = &state.OpenResponse{
		Cursor:     opened.Cursor,
		Resumed:    reason == protocol.BeginReason_RESUMED,
		Page:       opened.Page,
		CheckedSeq: opened.CheckedSeq,
	}
	for _, group := range opened.Groups {
		if _, has := named[protocol.KindGroup.Stream(group)]; !has {
			response.AlsoFollow = append(response.AlsoFollow, protocol.KindGroup.Stream(group))
		}
	}
	response.Begin, tail = encodeWithTail(&protocol.Command{Type: protocol.CommandType_BEGIN, Cursor: opened.Cursor}, opened.BeginData)
	return response, tail, nil
}

// refuseOpen ends a subscription with an error, or returns that if the gateway should try again.
func refuseOpen(name string, cause error) (*state.OpenResponse, error) {
	if retryable(cause) || errors.Is(cause, redisx.ErrFull) {
		return nil, cause
	}
	end := &protocol.Command{Type: protocol.CommandType_END, Cursor: &protocol.Cursor{Stream: name}}
	setError(end, cause)
	encoded, err := proto.Marshal(end)
	return &state.OpenResponse{End: encoded}, err
}

// Fetch reads the page after a cursor, for subscriptions that Open has granted.
func (r *Router) Fetch(ctx context.Context, gateway string, request *state.FetchRequest) (*state.Page, error) {
	if _, ok := presence.Watched(request.GetCursor().GetStream()); ok {
		return &state.Page{Broken: true}, nil // A watch has no entries, and is opened again instead.
	}
	page, err := r.Streams.Fetch(ctx, readOf(gateway, request))
	if errors.Is(err, redisx.ErrScript) {
		return &state.Page{Broken: true}, nil // The gateway then opens the stream again, which reports the error.
	}
	return page, err
}

// pageRequest is what an OpenRequest and a FetchRequest have in common.
type pageRequest interface {
	GetCursor() *protocol.Cursor
	GetLatestOnly() bool
	GetMaxBytes() uint32
}

func readOf(gateway string, r pageRequest) stream.Read {
	return stream.Read{Gateway: gateway, Cursor: r.GetCursor(), LatestOnly: r.GetLatestOnly(), MaxBytes: r.GetMaxBytes()}
}
