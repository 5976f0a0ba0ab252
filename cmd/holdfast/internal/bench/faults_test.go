package bench

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/gorilla/websocket"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/internal/load"
)

// A relay is a server for one topic with one subscriber. It holds what is sent until it has three messages, and lets a
// test spoil its answers. Its small buffer makes it send every message in fragments.
type relay struct {
	spoil func(*batch)

	mu         sync.Mutex
	subscriber *websocket.Conn
	topic      string
	batch      batch
}

type batch struct {
	acks         []*protocol.Command
	deliveries   []*protocol.MessageCommand
	firstSeq     uint64 // Deliveries are numbered after they are spoilt, as a faulty server would.
	hangUp       bool
	noHeartbeats bool // Heartbeats go unanswered.
	delay        time.Duration
}

func (r *relay) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	conn, err := (&websocket.Upgrader{WriteBufferSize: 64}).Upgrade(w, request, nil)
	if err != nil {
		return
	}
	defer conn.Close()
	for {
		_, payload, err := conn.ReadMessage()
		var command protocol.Command
		if err != nil || proto.Unmarshal(payload, &command) != nil {
			return
		}
		r.handle(conn, &command)
	}
}

func (r *relay) handle(conn *websocket.Conn, command *protocol.Command) {
	r.mu.Lock()
	defer r.mu.Unlock()
	write := func(to *websocket.Conn, c *protocol.Command) {
		if w, err := to.NextWriter(websocket.BinaryMessage); err == nil {
			_, _ = w.Write(marshal(c))
			_ = w.Close()
		}
	}
	begin := func(stream string) {
		for _, kind := range []protocol.CommandType{protocol.CommandType_BEGIN, protocol.CommandType_LIVE} {
			write(conn, &protocol.Command{Type: kind, Cursor: &protocol.Cursor{Stream: stream, Epoch: "e"}})
		}
	}

	switch command.GetType() {
	case protocol.CommandType_LOGIN:
		var login protocol.LoginCommand
		_ = proto.Unmarshal(command.GetData(), &login)
		begin("user:" + login.GetToken())
	case protocol.CommandType_HEARTBEAT:
		if !r.batch.noHeartbeats {
			write(conn, &protocol.Command{Type: command.GetType(), RequestId: command.GetRequestId()})
		}
	case protocol.CommandType_SUBSCRIBE:
		var subscribe protocol.SubscribeCommand
		_ = proto.Unmarshal(command.GetData(), &subscribe)
		r.subscriber, r.topic = conn, subscribe.GetStream()
		begin(r.topic)
	case protocol.CommandType_MESSAGE:
		message, b := new(protocol.MessageCommand), &r.batch
		_ = proto.Unmarshal(command.GetData(), message)
		b.acks = append(b.acks, &protocol.Command{Type: command.GetType(), RequestId: command.GetRequestId()})
		if b.deliveries = append(b.deliveries, message); len(b.deliveries) < 3 {
			return
		}
		b.firstSeq = 1
		r.spoil(b)
		time.Sleep(b.delay)
		if b.hangUp {
			_ = r.subscriber.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(1012, "bye\x1b[2J"))
		}
		for i, message := range b.deliveries {
			cursor := &protocol.Cursor{Stream: r.topic, Epoch: "e", Seq: b.firstSeq + uint64(i)}
			write(r.subscriber, &protocol.Command{Type: protocol.CommandType_MESSAGE, Data: marshal(message), Cursor: cursor})
		}
		for _, ack := range b.acks {
			write(conn, ack)
		}
	}
}

func marshal(m proto.Message) []byte {
	data, _ := proto.Marshal(m) // Every string here is ASCII.
	return data
}

func runAgainstRelay(t *testing.T, spoil func(*batch)) (*Report, error) {
	t.Helper()
	server := httptest.NewServer(&relay{spoil: spoil})
	t.Cleanup(server.Close)
	return Run(t.Context(), Options{
		Scenario: Scenario{Layout: load.Topics},
		Clients:  1,
		Config:   load.Config{URLs: []string{"ws" + strings.TrimPrefix(server.URL, "http")}, MessageBytes: 128, Timeout: 3 * time.Second},
		Plan:     load.Plan{Rate: 1000, Burst: 1, Messages: 3, Duration: time.Minute},
	}, io.Discard)
}

func TestPlantedFaultsFailTheRun(t *testing.T) {
	t.Parallel()
	deliver := func(indexes ...int) func(*batch) {
		return func(b *batch) {
			sent := b.deliveries
			b.deliveries = nil
			for _, i := range indexes {
				b.deliveries = append(b.deliveries, sent[i])
			}
		}
	}
	rewrite := func(at int, with string) func(*batch) {
		return func(b *batch) {
			content := b.deliveries[2].GetContent()
			b.deliveries[2].Content = content[:at] + with + content[at+len(with):]
		}
	}
	restamp := func(at int, with string) func(*batch) {
		return func(b *batch) {
			for ; at < 128; at += load.MinSize {
				rewrite(at, with)(b)
			}
		}
	}
	// Not t.Parallel, which would wait out the timeouts only GOMAXPROCS at a time.
	var wg sync.WaitGroup
	defer wg.Wait()
	for name, tc := range map[string]struct {
		spoil  func(*batch)
		faults load.Faults
		err    string
	}{
		"nothing":                   {deliver(0, 1, 2), load.Faults{}, ""},
		"the middle is lost":        {deliver(0, 2), load.Faults{Lost: 1}, "lost 1"},
		"the last is lost":          {deliver(0, 1), load.Faults{Lost: 1}, "lost 1"},
		"a repeat":                  {deliver(0, 1, 1, 2), load.Faults{Repeated: 1}, "repeated 1"},
		"the last is repeated":      {deliver(0, 1, 2, 2), load.Faults{Repeated: 1}, "repeated 1"},
		"a repeat stands in":        {deliver(0, 1, 1), load.Faults{Repeated: 1, Lost: 1}, "lost 1, repeated 1"},
		"a swap":                    {deliver(1, 0, 2), load.Faults{Reordered: 1}, "reordered 1"},
		"damaged content":           {rewrite(100, "y"), load.Faults{Corrupt: 1, Lost: 1}, "corrupt 1"},
		"another flow's message":    {restamp(0, "f"), load.Faults{Corrupt: 1, Lost: 1}, "corrupt 1"},
		"a message never sent":      {restamp(8, "f"), load.Faults{Corrupt: 1, Lost: 1}, "corrupt 1"},
		"a jump in the seq":         {func(b *batch) { b.firstSeq = 2 }, load.Faults{Discontinuities: 1}, "discontinuities 1"},
		"a missing acknowledgement": {func(b *batch) { b.acks = b.acks[1:] }, load.Faults{Unacknowledged: 1}, "unacknowledged 1"},
		"an extra acknowledgement":  {func(b *batch) { b.acks = append(b.acks, b.acks[0]) }, load.Faults{Repeated: 1}, "repeated 1"},
		"an extra heartbeat reply":  {func(b *batch) { b.acks = append(b.acks, &protocol.Command{Type: protocol.CommandType_HEARTBEAT}) }, load.Faults{Repeated: 1}, "repeated 1"},
		"an unanswered heartbeat":   {func(b *batch) { b.noHeartbeats = true }, load.Faults{Unacknowledged: 1}, "unacknowledged 1"},
		"a refusal":                 {func(b *batch) { b.acks[0].Code, b.acks[0].Msg = 8, "full\n" }, load.Faults{}, `ResourceExhausted: "full\n"`},
		"a close":                   {func(b *batch) { b.hangUp = true }, load.Faults{Dropped: 1}, `1012 "bye\x1b[2J"`},
	} {
		wg.Go(func() {
			t.Run(name, func(t *testing.T) {
				report, err := runAgainstRelay(t, tc.spoil)
				if (err == nil) != (tc.err == "") || !strings.Contains(report.Error, tc.err) {
					t.Errorf("got the error %v, want %q", err, tc.err)
				}
				if diff := cmp.Diff(tc.faults, report.Faults); diff != "" {
					t.Errorf("faults (-want +got):\n%s", diff)
				}
			})
		})
	}
}

func TestLatencyIncludesTheServersDelay(t *testing.T) {
	t.Parallel()
	report, err := runAgainstRelay(t, func(b *batch) { b.delay = 200 * time.Millisecond })
	if err != nil {
		t.Fatal(err)
	}
	if got := report.Phases[1].Latency; got.P50 < 200 {
		t.Errorf("latency is %+v, though every message was held for 200 ms", got)
	}
}
