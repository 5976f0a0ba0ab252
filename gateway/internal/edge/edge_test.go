package edge

import (
	"errors"
	"net/netip"
	"testing"
)

func TestOrigins(t *testing.T) {
	origins, err := ParseOrigins([]string{" HTTPS://Example.com:443/", "https://*.example.org", "http://[::1]:3000", "capacitor://localhost"})
	if err != nil {
		t.Fatal(err)
	}
	for origin, want := range map[string]bool{
		"": true, "https://example.com": true, "https://a.b.example.org": true, "http://[::1]:3000": true, "capacitor://localhost": true,
		"http://example.com": false, "https://example.com:8443": false, "https://example.com.example.net": false,
		"https://example.org": false, "https://notexample.org": false, "http://a.example.org": false, "null": false,
	} {
		if got := origins.Allow(origin); got != want {
			t.Errorf("Allow(%q) = %t", origin, got)
		}
	}
	if all, _ := ParseOrigins([]string{"*"}); !all.Allow("null") || !Origins(nil).Allow("https://example.net") {
		t.Error("an open list refused an origin")
	}
	for _, entry := range []string{"", "example.com", "https://example.com/app", "wss://example.com", "https://*example.com", "https://a.*.com", "https://bücher.example"} {
		if _, err := ParseOrigins([]string{entry}); err == nil {
			t.Errorf("%q was accepted", entry)
		}
	}
}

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

func TestSeats(t *testing.T) {
	s := Seats{Max: 3, MaxPerAddress: 2}
	take := func(addr string, want error) {
		t.Helper()
		if err := s.Take(netip.MustParseAddr(addr)); !errors.Is(err, want) {
			t.Fatalf("%s: got %v, want %v", addr, err, want)
		}
	}
	take("2001:db8::1", nil)
	take("2001:db8::2", nil)
	take("2001:db8::3", ErrAddressFull)
	take("192.0.2.1", nil)
	take("192.0.2.2", ErrFull)
	s.Leave(netip.MustParseAddr("192.0.2.1"))
	if len(s.byAddress) != 1 {
		t.Errorf("it remembers %v", s.byAddress)
	}
	take("192.0.2.2", nil)
}
