package envelope

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/protocol"
)

func TestErrorNamesItsCommand(t *testing.T) {
	command := Marshal(&protocol.Command{Type: protocol.CommandType_LOGIN, RequestId: 7, Data: []byte("secret")})
	got := Read(Error(command, codes.Unavailable, "later"))
	if got.GetType() != protocol.CommandType_LOGIN || got.GetRequestId() != 7 || got.GetCode() != 14 || got.GetMsg() != "later" || got.GetData() != nil {
		t.Errorf("got %v", got)
	}
	if code := Code(Error([]byte("\xff"), codes.Unavailable, "later")); code != codes.InvalidArgument {
		t.Errorf("bytes that are no Command got %v", code)
	}
}

func TestPeekAgreesWithProtobuf(t *testing.T) {
	valid := Marshal(&protocol.Command{
		Type: protocol.CommandType_MESSAGE, Data: []byte("data"), Code: -7, Msg: "why", RequestId: 1 << 31, Cursor: &protocol.Cursor{Seq: 1},
	})
	rng, readable := rand.New(rand.NewPCG(1, 2)), 0
	for range 20_000 {
		encoded := slices.Concat(valid, valid[:rng.IntN(len(valid)+1)])
		encoded[rng.IntN(len(encoded))] = byte(rng.Uint32())
		want := Read(encoded)
		h, ok := Peek(encoded)
		if ok != (want != nil) || h.Type != want.GetType() || int32(h.Code) != want.GetCode() || h.RequestID != want.GetRequestId() ||
			!bytes.Equal(h.Data, want.GetData()) {
			t.Fatalf("%x gives %v, %t; want %v", encoded, h, ok, want)
		}
		if ok {
			readable++
		}
	}
	if _, ok := Peek(valid[:4]); ok || readable == 0 {
		t.Errorf("a Command that is cut short is readable: %t; %d others were", ok, readable)
	}
}
