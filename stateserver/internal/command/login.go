package command

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/stateserver/internal/attempt"
	"github.com/holdfast-im/holdfast/stateserver/internal/auth"
	"github.com/holdfast-im/holdfast/stateserver/internal/session"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

const (
	// heartbeatTimeout is how long a heartbeat's reply waits for Redis.
	heartbeatTimeout = 500 * time.Millisecond
	// maxExpiry is how far ahead a token's expiry may be. A later one counts as none, so that no timer overflows.
	maxExpiry = 100 * 365 * 24 * time.Hour
)

func (r *Router) login(ctx context.Context, c *Command) (Reply, error) {
	if c.user != "" {
		return Reply{}, status.Error(codes.FailedPrecondition, "already logged in; REFRESH changes the token")
	}
	login, err := decodeLogin(c)
	if err != nil {
		return Reply{}, err
	}
	if device := login.GetDeviceId(); device != "" {
		if err := protocol.CheckID("device_id", device); err != nil {
			return Reply{}, invalid(err)
		}
	}
	s := sessionState{device: login.GetDeviceId(), loginAt: cmp.Or(c.request.GetReceivedAt(), time.Now().UnixMilli())}
	conn, err := r.authenticate(ctx, c, login, s)
	if err != nil {
		return Reply{}, err
	}

	if err := attempt.Check(ctx); err != nil {
		return Reply{}, err
	}

	candidate := *c
	candidate.connection = conn
	c.logins = append(c.logins, candidate.storeSession())
	candidate.changes, candidate.named = firstSubscriptions(conn.user, login.GetResume())
	if login.GetFromHead() {
		if err := r.beginAtHeads(ctx, &candidate); err != nil {
			return Reply{}, err
		}
	}
	var admission session.Admission
	if r.routes[c.Type].custom {
		admission, err = r.Sessions.Admit(ctx, candidate.storeSession(), session.Try)
	} else {
		admitted := r.Sessions.StartAdmit(ctx, candidate.storeSession(), session.Login)
		r.openInbox(ctx, &candidate)
		admission, err = admitted()
	}
	if err != nil {
		return Reply{}, err
	}
	if err := r.applyAdmission(c, admission); err != nil {
		return Reply{}, err
	}
	r.Presence.Arrived(conn.user, admission.Watchers)
	c.connection, c.changes, c.named = conn, candidate.changes, candidate.named
	return loginReply(c)
}

// finishLogin runs after a LOGIN's handler and any wrappers, and takes their error. It confirms a login that succeeded.
// One that failed leaves no session behind and has evicted no other.
func (r *Router) finishLogin(ctx context.Context, c *Command, err error) error {
	if err == nil && c.user != "" && r.routes[c.Type].custom {
		err = r.confirmLogin(ctx, c)
	}
	for _, login := range c.logins {
		// Undo nothing once the gateway has given up, since the session may then belong to its next attempt.
		if (err != nil || login.User != c.user) && attempt.Check(ctx) == nil {
			_ = r.Sessions.UndoLogin(ctx, login) // If this fails, lease mode ends, and the session stops counting in 2 minutes.
		}
	}

	// Close the connection, unless a retry of the login may succeed.
	switch {
	case c.disconnect != nil:
	case errors.Is(err, auth.ErrExpired):
		c.disconnect = &state.Disconnect{Code: protocol.CloseTokenExpired, Reason: "token expired"}
	case isRefusal(status.Code(err)):
		c.disconnect = &state.Disconnect{Code: protocol.CloseTokenRefused, Reason: "login refused"}
	}
	return err
}

func (r *Router) confirmLogin(ctx context.Context, c *Command) error {
	if err := attempt.Check(ctx); err != nil {
		return err
	}
	admission, err := r.Sessions.Admit(ctx, c.storeSession(), session.Confirm)
	if err != nil {
		return err
	}
	if err = r.applyAdmission(c, admission); err == nil {
		r.Presence.Arrived(c.user, admission.Watchers)
		r.openInbox(ctx, c)
	}
	return err
}

// isRefusal reports whether a code means that the login is refused for good. Any other may be a passing fault, which
// must not close the connection with 4001, since the client would never come back.
func isRefusal(code codes.Code) bool {
	return slices.Contains([]codes.Code{
		codes.InvalidArgument, codes.NotFound, codes.PermissionDenied, codes.FailedPrecondition, codes.Unauthenticated,
	}, code)
}

var resumeField = fieldNumber(&protocol.LoginCommand{}, "resume")

// decodeLogin reads a LoginCommand. It counts the cursors first, because a decoded one takes some fifty times the
// memory of its shortest encoding.
func decodeLogin(c *Command) (*protocol.LoginCommand, error) {
	cursors := 0
	for data := c.Data; len(data) > 0; {
		field, _, size := protowire.ConsumeField(data)
		if size < 0 {
			break // decode reports the error.
		}
		if data = data[size:]; field == resumeField {
			cursors++
		}
	}
	if cursors > protocol.MaxCursors {
		return nil, status.Errorf(codes.InvalidArgument,
			"resume has %d cursors, and the limit is %d; leave out those of streams that have ended", cursors, protocol.MaxCursors)
	}
	login := &protocol.LoginCommand{}
	return login, decode(c, login)
}

// firstSubscriptions lists the inbox and then each stream of resume, once, and returns their indexes too. Open decides
// which of them the user may follow.
func firstSubscriptions(user string, resume []*protocol.Cursor) ([]*state.SubscriptionChange, map[string]int) {
	inbox := protocol.KindUser.Stream(user)
	changes := make([]*state.SubscriptionChange, 1, 1+len(resume))
	changes[0] = &state.SubscriptionChange{Cursor: &protocol.Cursor{Stream: inbox}}
	room := make([]state.SubscriptionChange, len(resume)) // one allocation for all
	index := make(map[string]int, len(resume))
	index[inbox] = 0
	for n, cursor := range resume {
		if i, listed := index[cursor.GetStream()]; listed {
			changes[i].Cursor = cursor
			continue
		}
		index[cursor.GetStream()] = len(changes)
		room[n].Cursor = cursor
		changes = append(changes, &room[n])
	}
	return changes, index
}

// beginAtHeads makes the inbox and the groups for which a login has no cursor begin at their heads.
func (r *Router) beginAtHeads(ctx context.Context, c *Command) error {
	heads, err := r.Streams.Heads(ctx, c.user, func(name string) bool {
		i, named := c.named[name]
		return named && c.changes[i].GetCursor().GetEpoch() != ""
	})
	for _, head := range heads {
		if _, named := c.named[head.GetStream()]; !named {
			c.named[head.GetStream()], c.changes = len(c.changes), append(c.changes, &state.SubscriptionChange{})
		}
		c.changes[c.named[head.GetStream()]].Cursor = head
	}
	return err
}

// openInbox opens the inbox of a login, which spares the gateway a call. If the store cannot serve it now, or the page is
// large and would hold up the login's reply, the gateway makes that call after all.
func (r *Router) openInbox(ctx context.Context, c *Command) {
	if len(c.changes) > 0 && c.request.GetMaxBytes() > 0 {
		inbox := c.changes[0]
		read := stream.Read{Gateway: c.hello.GetGatewayId(), Cursor: inbox.GetCursor(), MaxBytes: c.request.GetMaxBytes(), OnlySmall: true}
		inbox.Opened, _, _ = r.open(ctx, c.user, c.session, read, c.named) // Only a topic has a tail.
	}
}

func (r *Router) refresh(ctx context.Context, c *Command) (Reply, error) {
	login, err := decodeLogin(c)
	if err != nil {
		return Reply{}, err
	}
	conn, err := r.authenticate(ctx, c, login, c.session)
	if err != nil {
		return Reply{}, err
	}
	if conn.user != c.user {
		return Reply{}, status.Error(codes.PermissionDenied, "the new token is for another user")
	}
	conn.recheck = c.recheck || !slices.Equal(conn.session.Subscribe, c.session.Subscribe) || !slices.Equal(conn.session.Watch, c.session.Watch)
	c.connection = conn
	return loginReply(c)
}

// authenticate returns the connection that has session s with the token's rights.
func (r *Router) authenticate(ctx context.Context, c *Command, login *protocol.LoginCommand, s sessionState) (connection, error) {
	identity, err := r.Auth.Authenticate(ctx, auth.Credentials{
		Token:         login.GetToken(),
		Extra:         login.GetExtra(),
		Device:        s.device,
		ClientAddress: c.ClientAddress(),
	})
	if err != nil {
		return connection{}, err
	}
	s.Rights = identity.Rights
	if len(s.encode()) > maxSessionBytes {
		return connection{}, auth.Refused("its rights take more than 64 KiB; use patterns")
	}
	conn := connection{user: identity.User, session: s, renewed: true}
	if !identity.ExpiresAt.IsZero() && time.Until(identity.ExpiresAt) < maxExpiry {
		conn.expiresAt = identity.ExpiresAt.UnixMilli()
	}
	return conn, nil
}

var features = []string{protocol.FeatureConversations}

func loginReply(c *Command) (Reply, error) {
	data, err := (&protocol.LoginReply{
		UserId:           c.user,
		HeartbeatSeconds: c.hello.GetHeartbeatSeconds(),
		ExpiresAt:        c.expiresAt,
		DedupeSeconds:    uint32(stream.DedupeWindow.Seconds()),
		MaxSendBytes:     c.hello.GetMaxSendBytes(),
		MaxReceiveBytes:  maxReceiveBytes,
		Features:         features,
	}).MarshalVT()
	return Reply{Data: data}, err
}

func (r *Router) heartbeat(ctx context.Context, c *Command, _ *protocol.HeartbeatCommand) (Reply, error) {
	if c.hello.GetTakesPushes() { // Such a gateway alone decides when its sessions are renewed.
		return Reply{}, nil
	}
	// Reply even if Redis does not, because a client takes silence for a dead link and reconnects. The gateway renews
	// the session in any case.
	ctx, cancel := context.WithTimeout(ctx, heartbeatTimeout)
	defer cancel()
	if admissions, err := r.Sessions.Renew(ctx, []session.Session{c.storeSession()}); err == nil {
		return Reply{}, r.applyAdmission(c, *admissions[0])
	}
	return Reply{}, nil
}

// applyAdmission closes the connections that an admission rules out, and fails if the command's own is one of them.
func (r *Router) applyAdmission(c *Command, a session.Admission) error {
	r.Hub.Evict(a.Evictions)
	if a.Closed == 0 {
		return nil
	}
	c.disconnect = session.Disconnect(a.Closed)
	if !a.BannedUntil.IsZero() {
		c.disconnect.Reason = "banned until " + a.BannedUntil.UTC().Format(time.RFC3339)
	}
	return status.Error(codes.PermissionDenied, c.disconnect.GetReason())
}
