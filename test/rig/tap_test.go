package rig

import (
	"bytes"
	"slices"
	"testing"

	"github.com/gobwas/ws"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
)

func TestTapSeesWhatTheClientWouldHide(t *testing.T) {
	// wire sends a command in two fragments with a ping between them.
	wire := func(kind protocol.CommandType, seq uint64) []byte {
		data, err := proto.Marshal(&protocol.Command{
			Type: kind, Data: make([]byte, 300), Cursor: &protocol.Cursor{Stream: "user:bob", Seq: seq},
		})
		if err != nil {
			t.Fatal(err)
		}
		return slices.Concat(
			ws.MustCompileFrame(ws.NewFrame(ws.OpBinary, false, data[:200])),
			ws.MustCompileFrame(ws.NewPingFrame([]byte("ping"))),
			ws.MustCompileFrame(ws.NewFrame(ws.OpContinuation, true, data[200:])),
		)
	}
	begin := func(seq uint64) []byte { return wire(protocol.CommandType_BEGIN, seq) }
	entry := func(seq uint64) []byte { return wire(protocol.CommandType_MESSAGE, seq) }

	for _, tc := range []struct {
		name   string
		frames [][]byte
		want   []string
	}{
		{"in order", [][]byte{begin(4), entry(5), entry(6)}, nil},
		{"begun again", [][]byte{begin(4), entry(5), begin(4), entry(5)}, nil},
		{"gap", [][]byte{begin(4), entry(6), entry(7)}, []string{"user:bob went from 4 to 6"}},
		{"repeat", [][]byte{begin(4), entry(5), entry(5)}, []string{"user:bob went from 5 to 5"}},
		{"not begun", [][]byte{entry(1)}, []string{"user:bob delivered 1 before its BEGIN"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			stream := append([]byte("HTTP/1.1 101 Switching Protocols\r\n\r\n"), bytes.Join(tc.frames, nil)...)
			for _, readSize := range []int{1, 7, len(stream)} {
				var got []string
				tap := newTap(nil, func(err error) { got = append(got, err.Error()) }, nil)
				for chunk := range slices.Chunk(stream, readSize) {
					tap.feed(chunk)
				}
				if diff := cmp.Diff(tc.want, got); diff != "" {
					t.Errorf("faults in reads of %d bytes (-want +got):\n%s", readSize, diff)
				}
			}
		})
	}
}
