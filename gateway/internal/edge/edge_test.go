package edge

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
)

func TestClientAddress(t *testing.T) {
	proxies, err := ParseProxies([]string{"10.0.0.0/8", " fd00::1"})
	if err != nil {
		t.Fatal(err)
	}
	tests := map[string]struct{ peer, header, want string }{
		"no header":           {"10.0.0.1", "", "10.0.0.1"},
		"one proxy":           {"10.0.0.1", "192.0.2.1", "192.0.2.1"},
		"two proxies":         {"fd00::1", "192.0.2.1, 10.1.1.1", "192.0.2.1"},
		"forged by a client":  {"192.0.2.1", "192.0.2.66", "192.0.2.1"},
		"forged behind proxy": {"10.0.0.1", "10.9.9.9, 192.0.2.66,192.0.2.1", "192.0.2.1"},
		"with a port":         {"10.0.0.1", "192.0.2.1:1234", "192.0.2.1"},
		"IPv6 with a port":    {"10.0.0.1", "[2001:db8::1]:1234", "2001:db8::1"},
		"unreadable":          {"10.0.0.1", "192.0.2.66, unknown", "10.0.0.1"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			if got := proxies.Client(netip.MustParseAddr(tt.peer), tt.header); got.String() != tt.want {
				t.Errorf("got %v, want %s", got, tt.want)
			}
		})
	}
	if _, err := ParseProxies([]string{"lb.example.com"}); err == nil {
		t.Error("a name was accepted")
	}
}

func TestLimit(t *testing.T) {
	s := Limit{Max: 3, MaxPerAddress: 2}
	take := func(addr string, want string) {
		t.Helper()
		if err := s.acquire(netip.MustParseAddr(addr)); !strings.HasSuffix(fmt.Sprint(err), want) {
			t.Fatalf("%s: got %v, want %v", addr, err, want)
		}
	}
	take("2001:db8::1", "<nil>")
	take("2001:db8::2", "<nil>")
	take("2001:db8::3", "from this address")
	take("192.0.2.1", "<nil>")
	take("192.0.2.2", "is full")
	s.add(netip.MustParseAddr("192.0.2.1"), -1)
	if len(s.byAddress) != 1 {
		t.Errorf("it remembers %v", s.byAddress)
	}
	take("192.0.2.2", "<nil>")
}
