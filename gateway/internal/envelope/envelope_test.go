package envelope

import (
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
