package rawio_test

import (
	"errors"
	"net"
	"testing"

	"golang.org/x/net/nettest"

	"github.com/holdfast-im/holdfast/internal/rawio"
)

func TestWrapBehavesAsAConn(t *testing.T) {
	nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
		listener, err := nettest.NewLocalListener("tcp")
		if err != nil {
			return nil, nil, nil, err
		}
		defer listener.Close()
		client, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			return nil, nil, nil, err
		}
		server, err := listener.Accept()
		if err != nil {
			return nil, nil, nil, errors.Join(err, client.Close())
		}
		return rawio.Wrap(client), rawio.Wrap(server), func() { _, _ = client.Close(), server.Close() }, nil
	})
}
