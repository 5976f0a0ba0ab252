package load

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// funcClient is a Client without a connection, whose sends go to a function.
type funcClient struct {
	send func(content []byte)
	busy func() bool
}

func (funcClient) Connect(context.Context) error { return nil }
func (funcClient) Close()                        {}
func (c funcClient) Busy(Message) bool           { return c.busy != nil && c.busy() }

func (c funcClient) Send(messages []Message) {
	for _, m := range messages {
		c.send(slices.Clone(m.Content))
	}
}

// pair returns a connected generator in which alice, through the given client, sends direct messages to bob.
func pair(t *testing.T, client funcClient) (g *Generator, alice, bob *User) {
	t.Helper()
	g = New(Config{MessageBytes: MinSize, Timeout: 10 * time.Millisecond})
	alice, bob = g.AddUser("alice"), g.AddUser("bob")
	alice.Client, bob.Client = client, funcClient{}
	g.AddFlow(alice, protocol.ConversationDirect, bob.ID, bob, alice)
	if _, err := g.Connect(t.Context()); err != nil {
		t.Fatal(err)
	}
	return g, alice, bob
}

func TestFaultsAreFoundInWhatAnyClientReports(t *testing.T) {
	const neverSent, garbled, fromAStranger = 3, 4, 5
	whole := []int{0, 1, 2}
	for name, tc := range map[string]struct {
		delivered, echoed []int
		want              Faults
	}{
		"none":                             {whole, whole, Faults{}},
		"first lost":                       {[]int{1, 2}, whole, Faults{Lost: 1}},
		"middle lost":                      {[]int{0, 2}, whole, Faults{Lost: 1}},
		"last lost":                        {[]int{0, 1}, whole, Faults{Lost: 1}},
		"all lost":                         {nil, whole, Faults{Lost: 3}},
		"lost from the sender's own inbox": {whole, []int{0, 2}, Faults{Lost: 1}},
		"repeated at once":                 {[]int{0, 0, 1, 2}, whole, Faults{Repeated: 1}},
		"replayed":                         {[]int{0, 1, 0, 1, 2}, whole, Faults{Repeated: 2}},
		"a repeat does not hide a loss":    {[]int{0, 1, 1}, whole, Faults{Lost: 1, Repeated: 1}},
		"swapped":                          {[]int{0, 2, 1}, whole, Faults{Reordered: 1}},
		"never sent":                       {[]int{0, neverSent, 1, 2}, whole, Faults{Corrupt: 1}},
		"garbled":                          {[]int{0, garbled, 2}, whole, Faults{Lost: 1, Corrupt: 1}},
		"under another sender's name":      {[]int{fromAStranger, 1, 2}, whole, Faults{Lost: 1, Corrupt: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			var (
				g          *Generator
				alice, bob *User
				contents   [][]byte
			)
			g, alice, bob = pair(t, funcClient{send: func(content []byte) {
				alice.Acknowledge()
				if contents = append(contents, content); len(contents) < len(whole) {
					return
				}
				contents = append(contents, make([]byte, MinSize), []byte{0}, contents[0])
				stamp{number: 7}.put(contents[neverSent])
				for user, numbers := range map[*User][]int{bob: tc.delivered, alice: tc.echoed} {
					for _, n := range numbers {
						user.Receive(map[bool]string{false: alice.ID, true: "nobody"}[n == fromAStranger], contents[n])
					}
				}
			}})
			_, err := g.Send(t.Context(), Plan{Rate: 1000, Messages: len(whole)})
			if diff := cmp.Diff(tc.want, g.Faults()); diff != "" || (err == nil) != (tc.want == Faults{}) {
				t.Errorf("the error is %v; faults (-want +got):\n%s", err, diff)
			}
		})
	}
}

// deliver plays a faultless server.
func deliver(from, to *User, content []byte) {
	from.Acknowledge()
	from.Receive(from.ID, content)
	to.Receive(from.ID, content)
}

func TestLatencyRunsFromTheSchedule(t *testing.T) {
	var (
		g          *Generator
		alice, bob *User
	)
	// The first write is held up, as by a full socket, and the others queue behind it.
	delay := 200 * time.Millisecond
	g, alice, bob = pair(t, funcClient{send: func(content []byte) {
		time.Sleep(delay)
		delay = 0
		deliver(alice, bob, content)
	}})
	result, err := g.Send(t.Context(), Plan{Rate: 1000, Messages: 3})
	if err != nil || result.Latency.P50 < 190 || result.Lag.Max < 190 {
		t.Errorf("got %+v, %v; want the wait in the latency of all three, and in the lag", result, err)
	}
}

func TestBusyClientMissesItsTurn(t *testing.T) {
	var (
		g          *Generator
		alice, bob *User
		turns      int
	)
	g, alice, bob = pair(t, funcClient{
		busy: func() bool { turns++; return turns%2 == 0 },
		send: func(content []byte) { deliver(alice, bob, content) },
	})
	if result, err := g.Send(t.Context(), Plan{Rate: 1000, Messages: 6}); err != nil || result.Sent != 3 || result.Delivered != 6 {
		t.Errorf("got %+v, %v; want 3 sent, each delivered twice", result, err)
	}
}
