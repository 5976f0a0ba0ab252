package rig

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/gobwas/ws"
)

func TestCloseIsTimedByItsArrival(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	check(err)
	defer client.Close()
	server, err := listener.Accept()
	check(err)
	_, err = server.Write(append([]byte("\r\n\r\n"), ws.MustCompileFrame(ws.NewCloseFrame(ws.NewCloseFrameBody(1012, "")))...))
	check(err)
	check(server.Close())

	const pause = 300 * time.Millisecond
	time.Sleep(pause) // a reader that does not get to run
	var closes []time.Time
	_, err = io.ReadAll(newTap(client, check, func(at time.Time) { closes = append(closes, at) }))
	check(err)
	if len(closes) != 1 || time.Since(closes[0]) < pause/2 {
		t.Errorf("closes at %v, want one from before the pause that ended at %v", closes, time.Now())
	}
}
