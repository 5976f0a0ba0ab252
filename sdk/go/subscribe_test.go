package holdfast_test

import (
	"context"
	"testing"

	"github.com/holdfast-im/holdfast/api/protocol"
	holdfast "github.com/holdfast-im/holdfast/sdk/go"
)

const stock = "topic:stock"

func (r *rig) subscribe(recovery holdfast.Recovery) <-chan error {
	return async(func() error { return r.Subscribe(r.t.Context(), "stock", recovery) })
}

// follow takes a topic to seq 8.
func (r *rig) follow(p *peer, recovery holdfast.Recovery) {
	r.t.Helper()
	result := r.subscribe(recovery)
	p.reply(p.expectSubscribe(&protocol.SubscribeCommand{Stream: stock, LatestOnly: recovery == holdfast.LatestOnly}), nil)
	p.begin(at(stock, 7), fresh)
	must(r.t, receive(r.t, result))
	p.deliver(stock, 8)
	r.updated(stock, 7, 8)
}

func TestReplayResumesInTheLogin(t *testing.T) {
	r := newRig(t, nil)
	p := r.online()
	r.follow(p, holdfast.Replay)
	p.cut()
	p = r.online(at(stock, 8))
	p.begin(at(stock, 8), resumed)
	p.deliver(stock, 9)
	r.updated(stock, 9)
}

func TestLatestOnlyResumesAfterTheLogin(t *testing.T) {
	r := newRig(t, nil)
	p := r.online()
	r.follow(p, holdfast.LatestOnly)
	p.cut()
	p = r.online()
	p.reply(p.expectSubscribe(&protocol.SubscribeCommand{Stream: stock, Resume: at(stock, 8), LatestOnly: true}), nil)
	p.begin(at(stock, 40), resumed)
	p.deliver(stock, 41, 90)
	r.updated(stock, 41, 90)
}

func TestFromSnapshotSetsTheCursorAsideOnce(t *testing.T) {
	r := newRig(t, nil)
	p := r.online()
	r.follow(p, holdfast.Replay)
	r.follow(p, holdfast.FromSnapshot)
	p.cut()
	r.online(at(stock, 8))
}

func TestUnsubscribeKeepsTheCursor(t *testing.T) {
	r := newRig(t, nil)
	p := r.online()
	r.follow(p, holdfast.Replay)
	result := async(func() error { return r.Unsubscribe(t.Context(), "stock") })
	p.expect(unsubscribe, nil)
	p.deliver(stock, 9)
	p.cut()
	must(t, receive(t, result))

	p = r.online()
	result = r.subscribe(holdfast.Replay)
	p.resume(at(stock, 8))
	must(t, receive(t, result))
	equal(t, 0, len(r.updates))
}

func TestRefusedTopicIsNotFollowed(t *testing.T) {
	for name, refuse := range map[string]func(*peer, *protocol.Command){
		"by the reply": func(p *peer, cmd *protocol.Command) { p.refuse(cmd, holdfast.PermissionDenied) },
		"by END": func(p *peer, cmd *protocol.Command) {
			p.reply(cmd, nil)
			p.end(stock, holdfast.PermissionDenied)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, nil)
			p := r.online()
			result := r.subscribe(holdfast.Replay)
			refuse(p, p.expect(subscribe, nil))
			is(t, receive(t, result), holdfast.PermissionDenied)
			p.cut()
			p = r.online()
			r.send(toBob)
			p.expect(message, nil) // And no SUBSCRIBE before it.
		})
	}
}

func TestAbandonedSubscribeIsUndone(t *testing.T) {
	r := newRig(t, nil)
	p := r.online()
	ctx, cancel := context.WithCancel(t.Context())
	result := async(func() error { return r.Subscribe(ctx, "stock", holdfast.Replay) })
	p.expect(subscribe, nil)
	cancel()
	is(t, receive(t, result), context.Canceled)
	p.expect(unsubscribe, nil)
}

func TestSubscribeFromACommitOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig, c *holdfast.Config) {
		c.OnUpdate = func(ctx context.Context, u holdfast.Update) error {
			r.updates <- u
			if u.Cursor.Stream == inbox {
				return r.Subscribe(ctx, "stock", holdfast.Replay)
			}
			return nil
		}
	})
	p := r.fresh()
	p.refuse(p.expect(subscribe, nil), holdfast.Unavailable)
	p.expect(subscribe, nil)
	p.cut()
	p = r.accept()
	p.reply(p.expect(login, nil), &protocol.LoginReply{UserId: "alice"})
	p.reply(p.expect(subscribe, nil), nil)
	p.begin(at(stock, 7), fresh)
	r.updated(stock, 7)
}
