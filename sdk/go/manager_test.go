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
	"testing/synctest"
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
		allowed := pkg == module+"api/protocol" || pkg == "github.com/planetscale/vtprotobuf/protohelpers" // for its generated codec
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
			h := newHarness(t, func(_ *harness, c *holdfast.Config) { tc.adjust(c) })
			err := h.Connect(t.Context())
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
			h := newHarness(t, nil)
			if p := h.fresh(); tc.code == 1006 {
				p.cut()
			} else {
				p.close(tc.code)
			}
			e := receive(t, h.states)
			if e.State != tc.state || e.CloseCode != tc.code || (e.RetryIn > 0) != tc.backoff || e.Err == nil {
				t.Fatalf("got %+v", e)
			}
			if tc.err != nil {
				is(t, e.Err, tc.err)
			}
			if tc.state == holdfast.Disconnected {
				h.online(at(inbox, 0))
				return
			}
			receive(t, h.Done())
			is(t, receive(t, h.send(toBob)).err, holdfast.ErrClosed, tc.err)
			equal(t, 0, len(h.peers))
		})
	}
}

func TestBackoffGrowsUntilAConnectionIsOfUse(t *testing.T) {
	h := newHarness(t, func(_ *harness, c *holdfast.Config) {
		c.MinBackoff, c.MaxBackoff = 4*time.Millisecond, 16*time.Millisecond
	})
	for _, ms := range []int{0, 8, 16, 16} {
		h.accept().close(protocol.CloseDraining)
		if wait, ceiling := h.state(holdfast.Disconnected).RetryIn, time.Duration(ms)*time.Millisecond; wait < ceiling/2 || wait > ceiling {
			t.Fatalf("waits %v, want half to all of %v", wait, ceiling)
		}
	}
	p := h.fresh()
	p.deliver(inbox, 1)
	p.live(at(inbox, 1))
	receive(t, h.streams)
	p.close(protocol.CloseDraining)
	equal(t, 0, h.state(holdfast.Disconnected).RetryIn)
}

func TestLoginIsRetriedOnTheSameSocket(t *testing.T) {
	h := newHarness(t, func(_ *harness, c *holdfast.Config) {
		c.Token, c.DeviceID, c.LoginExtra = numberedTokens(), "phone", []byte{1}
	})
	p := h.accept()
	p.refuse(p.expect(login, nil), holdfast.Unavailable)
	var got protocol.LoginCommand
	p.reply(p.expect(login, &got), &protocol.LoginReply{UserId: "alice"})
	equal(t, &protocol.LoginCommand{
		Token: "token 2", DeviceId: "phone", Extra: []byte{1}, Features: []string{"conversations"},
	}, &got)
	must(t, h.Connect(t.Context()))
	equal(t, "alice", h.UserID())
}

func TestRefusedLoginFollowsTheCloseCode(t *testing.T) {
	h := newHarness(t, nil)
	for _, code := range []int{protocol.CloseTokenExpired, protocol.CloseTokenRefused} {
		p := h.accept()
		p.refuse(p.expect(login, nil), holdfast.Unauthenticated)
		p.close(code)
	}
	err := h.Connect(t.Context())
	is(t, err, holdfast.ErrTokenRefused)
	closed, _ := errors.AsType[*holdfast.CloseError](err)
	equal(t, &holdfast.CloseError{Code: 4001, Reason: "the reason"}, closed)
}

func TestFailedLoginWithoutACloseCodeReconnects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newBubbleHarness(t, nil)
		p := h.accept()
		p.refuse(p.expect(login, nil), holdfast.Internal)
		is(t, h.state(holdfast.Disconnected).Err, holdfast.Internal)
		h.online()
	})
}

func TestTokenErrors(t *testing.T) {
	down, revoked := errors.New("down"), errors.New("revoked")
	results := make(chan error, 2)
	results <- down
	h := newHarness(t, func(_ *harness, c *holdfast.Config) {
		c.Token = func(context.Context) (string, error) { return "", <-results }
	}).start()
	e := h.state(holdfast.Disconnected)
	is(t, e.Err, down)
	equal(t, 0, e.CloseCode)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	is(t, h.Connect(ctx), context.Canceled, down)

	results <- holdfast.Permanent(revoked)
	is(t, h.Connect(t.Context()), holdfast.ErrClosed, revoked)
}

func numberedTokens() holdfast.TokenFunc {
	var n atomic.Int32
	return func(context.Context) (string, error) { return fmt.Sprint("token ", n.Add(1)), nil }
}

func TestTokenIsRefreshedBeforeItExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newBubbleHarness(t, func(_ *harness, c *holdfast.Config) { c.Token = numberedTokens() })
		p := h.onlineWith(&protocol.LoginReply{ExpiresAt: time.Now().Add(4 * time.Second).UnixMilli()})
		var got protocol.LoginCommand
		p.reply(p.expect(refresh, &got), &protocol.LoginReply{UserId: "alice"})
		equal(t, "token 2", got.GetToken())

		result := async(func() error { return h.Refresh(t.Context()) })
		p.refuse(p.expect(refresh, nil), holdfast.Unavailable)
		p.refuse(p.expect(refresh, &got), holdfast.PermissionDenied)
		equal(t, "token 3", got.GetToken())
		is(t, receive(t, result), holdfast.PermissionDenied)
	})
}

func TestSilentServerIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newBubbleHarness(t, func(_ *harness, c *holdfast.Config) { c.Timeout = 3 * time.Second })
		h.online().expect(heartbeat, nil)
		if e := h.state(holdfast.Disconnected); !strings.Contains(e.Err.Error(), "no sign of life") {
			t.Errorf("got %+v", e)
		}
	})
}

func TestSlowCommitIsNoDeadLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		h := newBubbleHarness(t, func(h *harness, c *holdfast.Config) {
			c.Timeout, c.BufferSize = 3*time.Second, 1
			c.OnUpdate = blockAt(h, 1, release)
		})
		p := h.fresh()
		p.deliver(inbox, 1, 2, 3, 4)
		for range 3 { // Past the timeout, with no reply read.
			p.expect(heartbeat, nil)
		}
		close(release)
		h.updated(inbox, 1, 2, 3, 4)
	})
}

// blockAt is an OnUpdate that reports each update, and holds the one at seq until release.
func blockAt(h *harness, seq uint64, release <-chan struct{}) func(context.Context, holdfast.Update) error {
	return func(ctx context.Context, u holdfast.Update) error {
		h.updates <- u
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
	h := newHarness(t, func(h *harness, c *holdfast.Config) { c.OnUpdate = blockAt(h, 0, nil) })
	p := h.fresh()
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
			h := newHarness(t, nil)
			p := h.onlineWith(&protocol.LoginReply{MaxReceiveBytes: 1000})
			must(t, p.ws.Write(t.Context(), tc.kind, tc.data))
			h.online()
		})
	}
}

func TestCloseSendsACloseFrameAndFailsCallers(t *testing.T) {
	h := newHarness(t, nil)
	p := h.fresh()
	result := h.send(toBob)
	p.expect(message, nil)
	go h.Close()
	_, err := p.read()
	equal(t, websocket.StatusNormalClosure, websocket.CloseStatus(err))
	is(t, receive(t, result).err, holdfast.ErrClosed, holdfast.ErrOutcomeUnknown)
	equal(t, 1000, h.state(holdfast.Closed).CloseCode)
	receive(t, h.Done())
	equal(t, 0, len(h.peers))
}

func TestCloseAbortsWhenTheServerDoesNotAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newBubbleHarness(t, nil)
		h.fresh()
		h.Close()
		receive(t, h.Done())
	})
}

func TestCloseFromACallback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newBubbleHarness(t, func(h *harness, c *holdfast.Config) {
			c.OnUpdate = func(_ context.Context, u holdfast.Update) error {
				h.updates <- u
				h.Close()
				return nil
			}
		})
		p := h.fresh()
		_ = p.tryWrite(entry(at(inbox, 1), &protocol.MessageCommand{Content: "too late"}))
		receive(t, h.Done())
		equal(t, 0, len(h.updates))
	})
}

// lateTransport completes a handshake whatever its context says, and hands it over on release.
type lateTransport struct{ release <-chan struct{} }

func (l lateTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	defer func() { <-l.release }()
	return http.DefaultTransport.RoundTrip(req.WithContext(context.WithoutCancel(req.Context())))
}

func TestDialThatEndsAfterCloseClosesItself(t *testing.T) {
	release := make(chan struct{})
	h := newHarness(t, func(_ *harness, c *holdfast.Config) { c.HTTPClient = &http.Client{Transport: lateTransport{release}} })
	p := h.accept()
	go h.Close()
	is(t, h.Connect(t.Context()), holdfast.ErrClosed)
	close(release)
	if cmd, err := p.read(); err == nil {
		t.Errorf("got %v on a socket that should be closed", cmd)
	}
	receive(t, h.Done())
}

func TestCustomDialerPicksTheGateway(t *testing.T) {
	h := newHarness(t, func(_ *harness, c *holdfast.Config) {
		addr := strings.TrimPrefix(c.URL, "ws://")
		c.URL = "ws://gateway.invalid"
		c.HTTPClient = &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, addr)
		}}}
	})
	h.online()
}

func TestLoginThatIsTooLargeShrinks(t *testing.T) {
	s := &store{cursors: map[holdfast.Stream]holdfast.Cursor{}}
	for n := range 1200 {
		c := cursor(fmt.Sprint("group:", n), 1)
		s.cursors[c.Stream] = c
	}
	h := newHarness(t, func(_ *harness, c *holdfast.Config) { c.OnUpdate, c.Store = nil, s })
	for _, want := range []int{999, 499} {
		p := h.accept()
		var got protocol.LoginCommand
		p.expect(login, &got)
		equal(t, want, len(got.GetResume()))
		p.close(1009)
	}
}
