package envelope

import (
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// prefixer frames a Command by putting its name in front.
type prefixer struct {
	name  string
	calls int
}

func (p *prefixer) Frame(head, _ []byte) (start, rest []byte) {
	p.calls++
	return []byte(p.name), head
}

func TestSharedIsFramedOnceForEachFramer(t *testing.T) {
	shared, framers := Shared{Command: []byte("hi")}, []*prefixer{{name: "a:"}, {name: "b:"}, {name: "c:"}}
	for range 3 {
		for _, f := range framers {
			if got := string(shared.Frame(f)); got != f.name+"hi" || f.calls != 1 {
				t.Fatalf("%s gave %q, after %d calls", f.name, got, f.calls)
			}
		}
	}
}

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
