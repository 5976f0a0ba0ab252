package holdfast_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/holdfast-im/holdfast/api/protocol"
	holdfast "github.com/holdfast-im/holdfast/sdk/go"
)

func TestImportsOnlyTheProtocol(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".").Output()
	must(t, err)
	const module = "github.com/holdfast-im/holdfast/"
	for pkg := range strings.FieldsSeq(string(out)) {
		allowed := pkg == module+"api/protocol"
		for _, prefix := range []string{module + "sdk/go", "github.com/coder/websocket", "google.golang.org/protobuf/"} {
			allowed = allowed || strings.HasPrefix(pkg, prefix)
		}
		if !allowed {
			t.Errorf("the client depends on %s", pkg)
		}
	}
}

func TestBadConfig(t *testing.T) {
	for name, tc := range map[string]struct {
		adjust func(*holdfast.Config)
		want   string
	}{
		"no scheme":        {func(c *holdfast.Config) { c.URL = "127.0.0.1:1" }, "ws://host:port"},
		"no token":         {func(c *holdfast.Config) { c.Token = nil }, "no Token"},
		"bad device":       {func(c *holdfast.Config) { c.DeviceID = "a\n" }, "device ID contains a control character"},
		"two handlers":     {func(c *holdfast.Config) { c.Store = new(store) }, "both a Store and OnUpdate"},
		"negative backoff": {func(c *holdfast.Config) { c.MaxBackoff = -1 }, "negative"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, func(_ *rig, c *holdfast.Config) { tc.adjust(c) })
			err := r.Connect(t.Context())
			is(t, err, holdfast.ErrClosed)
			if !strings.Contains(err.Error(), tc.want) {
				t.Errorf("error %q does not say %q", err, tc.want)
			}
		})
	}
}

func TestCloseCodes(t *testing.T) {
	for name, tc := range map[string]struct {
		code    int
		state   holdfast.State
		backoff bool
		err     error
	}{
		"draining":      {code: 1012, state: holdfast.Disconnected},
		"token expired": {code: 4002, state: holdfast.Disconnected, err: holdfast.ErrTokenExpired},
		"overloaded":    {code: 1013, state: holdfast.Disconnected, backoff: true},
		"idle":          {code: 4008, state: holdfast.Disconnected, backoff: true},
		"our bug":       {code: 1002, state: holdfast.Disconnected, backoff: true},
		"unknown code":  {code: 4999, state: holdfast.Disconnected, backoff: true},
		"broken link":   {code: 1006, state: holdfast.Disconnected, backoff: true},
		"token refused": {code: 4001, state: holdfast.Closed, err: holdfast.ErrTokenRefused},
		"kicked":        {code: 4003, state: holdfast.Closed, err: holdfast.ErrKicked},
		"replaced":      {code: 4004, state: holdfast.Closed, err: holdfast.ErrReplaced},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, nil)
			if p := r.fresh(); tc.code == 1006 {
				p.cut()
			} else {
				p.close(tc.code)
			}
			e := receive(t, r.states)
			if e.State != tc.state || e.CloseCode != tc.code || (e.RetryIn > 0) != tc.backoff || e.Err == nil {
				t.Fatalf("got %+v", e)
			}
			if tc.err != nil {
				is(t, e.Err, tc.err)
			}
			if tc.state == holdfast.Disconnected {
				r.online(at(inbox, 0))
				return
			}
			receive(t, r.Done())
			is(t, receive(t, r.send(toBob)).err, holdfast.ErrClosed, tc.err)
			equal(t, 0, len(r.peers))
		})
	}
}

func TestBackoffGrowsUntilAConnectionIsOfUse(t *testing.T) {
	r := newRig(t, func(_ *rig, c *holdfast.Config) { c.MinBackoff, c.MaxBackoff = 4*time.Millisecond, 16*time.Millisecond })
	for _, ceiling := range []time.Duration{0, 8, 16, 16} {
		r.accept().close(protocol.CloseDraining)
		if wait, ceiling := r.state(holdfast.Disconnected).RetryIn, ceiling*time.Millisecond; wait < ceiling/2 || wait > ceiling {
			t.Fatalf("waits %v, want half to all of %v", wait, ceiling)
		}
	}
	p := r.fresh()
	p.deliver(inbox, 1)
	p.live(at(inbox, 1))
	receive(t, r.streams)
	p.close(protocol.CloseDraining)
	equal(t, 0, r.state(holdfast.Disconnected).RetryIn)
}

func TestLoginIsRetriedOnTheSameSocket(t *testing.T) {
	r := newRig(t, func(_ *rig, c *holdfast.Config) {
		c.Token, c.DeviceID, c.LoginExtra = numberedTokens(), "phone", []byte{1}
	})
	p := r.accept()
	p.refuse(p.expect(login, nil), holdfast.Unavailable)
	var got protocol.LoginCommand
	p.reply(p.expect(login, &got), &protocol.LoginReply{UserId: "alice"})
	equal(t, &protocol.LoginCommand{Token: "token 2", DeviceId: "phone", Extra: []byte{1}}, &got)
	must(t, r.Connect(t.Context()))
	equal(t, "alice", r.UserID())
}

func TestRefusedLoginFollowsTheCloseCode(t *testing.T) {
	r := newRig(t, nil)
	for _, code := range []int{protocol.CloseTokenExpired, protocol.CloseTokenRefused} {
		p := r.accept()
		p.refuse(p.expect(login, nil), holdfast.Unauthenticated)
		p.close(code)
	}
	err := r.Connect(t.Context())
	is(t, err, holdfast.ErrTokenRefused)
	closed, _ := errors.AsType[*holdfast.CloseError](err)
	equal(t, &holdfast.CloseError{Code: 4001, Reason: "the reason"}, closed)
}

func TestTokenErrors(t *testing.T) {
	down, revoked := errors.New("down"), errors.New("revoked")
	results := make(chan error, 2)
	results <- down
	r := newRig(t, func(_ *rig, c *holdfast.Config) {
		c.Token = func(context.Context) (string, error) { return "", <-results }
	}).start()
	e := r.state(holdfast.Disconnected)
	is(t, e.Err, down)
	equal(t, 0, e.CloseCode)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	is(t, r.Connect(ctx), context.Canceled, down)

	results <- holdfast.Permanent(revoked)
	is(t, r.Connect(t.Context()), holdfast.ErrClosed, revoked)
}

func numberedTokens() holdfast.TokenFunc {
	var n atomic.Int32
	return func(context.Context) (string, error) { return fmt.Sprint("token ", n.Add(1)), nil }
}

func TestTokenIsRefreshedBeforeItExpires(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(_ *rig, c *holdfast.Config) { c.Token = numberedTokens() })
	p := r.onlineWith(&protocol.LoginReply{ExpiresAt: time.Now().Add(4 * time.Second).UnixMilli()})
	var got protocol.LoginCommand
	p.reply(p.expect(refresh, &got), &protocol.LoginReply{UserId: "alice"})
	equal(t, "token 2", got.GetToken())

	result := async(func() error { return r.Refresh(t.Context()) })
	p.refuse(p.expect(refresh, nil), holdfast.Unavailable)
	p.refuse(p.expect(refresh, &got), holdfast.PermissionDenied)
	equal(t, "token 3", got.GetToken())
	is(t, receive(t, result), holdfast.PermissionDenied)
}

func TestSilentServerIsGivenUp(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(_ *rig, c *holdfast.Config) { c.Timeout = time.Second })
	r.online().expect(heartbeat, nil)
	if e := r.state(holdfast.Disconnected); !strings.Contains(e.Err.Error(), "no sign of life") {
		t.Errorf("got %+v", e)
	}
}

func TestSlowCommitIsNoDeadLink(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	r := newRig(t, func(r *rig, c *holdfast.Config) {
		c.Timeout, c.BufferSize = time.Second, 1
		c.OnUpdate = blockAt(r, 1, release)
	})
	p := r.fresh()
	p.deliver(inbox, 1, 2, 3, 4)
	for range 3 { // Past the timeout, with no reply read.
		p.expect(heartbeat, nil)
	}
	close(release)
	r.updated(inbox, 1, 2, 3, 4)
}

// blockAt is an OnUpdate that reports each update, and holds the one at seq until release.
func blockAt(r *rig, seq uint64, release <-chan struct{}) func(context.Context, holdfast.Update) error {
	return func(ctx context.Context, u holdfast.Update) error {
		r.updates <- u
		if u.Cursor.Seq == seq {
			select {
			case <-release:
			case <-ctx.Done():
			}
		}
		return nil
	}
}

func TestPingIsAnsweredDuringACommit(t *testing.T) {
	r := newRig(t, func(r *rig, c *holdfast.Config) { c.OnUpdate = blockAt(r, 0, nil) })
	p := r.fresh()
	p.ws.CloseRead(t.Context())
	must(t, receive(t, async(func() error { return p.ws.Ping(t.Context()) })))
}

func TestNonsenseFromTheServerCostsOneConnection(t *testing.T) {
	for name, tc := range map[string]struct {
		kind websocket.MessageType
		data []byte
	}{
		"text":           {websocket.MessageText, []byte("hello")},
		"no protobuf":    {websocket.MessageBinary, []byte{0xff}},
		"over the limit": {websocket.MessageBinary, encode(&protocol.Command{Data: make([]byte, 2000)})},
		"broken BEGIN":   {websocket.MessageBinary, encode(&protocol.Command{Type: protocol.CommandType_BEGIN, Cursor: at(inbox, 0), Data: []byte{0xff}})},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, nil)
			p := r.onlineWith(&protocol.LoginReply{MaxReceiveBytes: 1000})
			must(t, p.ws.Write(t.Context(), tc.kind, tc.data))
			r.online()
		})
	}
}

func TestCloseSaysGoodbyeAndFailsCallers(t *testing.T) {
	r := newRig(t, nil)
	p := r.fresh()
	result := r.send(toBob)
	p.expect(message, nil)
	go r.Close()
	_, err := p.read()
	equal(t, websocket.StatusNormalClosure, websocket.CloseStatus(err))
	is(t, receive(t, result).err, holdfast.ErrClosed, holdfast.ErrOutcomeUnknown)
	equal(t, 1000, r.state(holdfast.Closed).CloseCode)
	receive(t, r.Done())
	equal(t, 0, len(r.peers))
}

func TestCloseAbortsWhenTheServerDoesNotAnswer(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	r.fresh()
	r.Close()
	receive(t, r.Done())
}

func TestCloseFromACallback(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig, c *holdfast.Config) {
		c.OnUpdate = func(_ context.Context, u holdfast.Update) error {
			r.updates <- u
			r.Close()
			return nil
		}
	})
	p := r.fresh()
	_ = p.tryWrite(entry(at(inbox, 1), &protocol.MessageCommand{Content: "too late"}))
	receive(t, r.Done())
	equal(t, 0, len(r.updates))
}

// lateTransport completes a handshake whatever its context says, and hands it over on release.
type lateTransport struct{ release <-chan struct{} }

func (l lateTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	defer func() { <-l.release }()
	return http.DefaultTransport.RoundTrip(req.WithContext(context.WithoutCancel(req.Context())))
}

func TestDialThatEndsAfterCloseClosesItself(t *testing.T) {
	release := make(chan struct{})
	r := newRig(t, func(_ *rig, c *holdfast.Config) { c.HTTPClient = &http.Client{Transport: lateTransport{release}} })
	p := r.accept()
	go r.Close()
	is(t, r.Connect(t.Context()), holdfast.ErrClosed)
	close(release)
	if cmd, err := p.read(); err == nil {
		t.Errorf("got %v on a socket that should be closed", cmd)
	}
	receive(t, r.Done())
}

func TestCustomDialerPicksTheGateway(t *testing.T) {
	r := newRig(t, func(_ *rig, c *holdfast.Config) {
		addr := strings.TrimPrefix(c.URL, "ws://")
		c.URL = "ws://gateway.invalid"
		c.HTTPClient = &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, addr)
		}}}
	})
	r.online()
}
