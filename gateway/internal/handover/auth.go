package handover

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/poll"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
)

const (
	nonceBytes = 32
	proofBytes = 32
	authLimit  = 2 * time.Second
)

var (
	// ErrBusy means that the holder did not answer in time, which says nothing of who it is.
	ErrBusy = errors.New("the holder of the port is not answering")

	errNoGateway = errors.New("it is held by a process that is no Holdfast gateway")
	errOtherKey  = errors.New("it is held by a gateway with another cluster key")
)

// Name returns the abstract Unix socket on which the holder of a client port listens.
func Name(addr *net.TCPAddr) string {
	host := "*"
	if len(addr.IP) > 0 && !addr.IP.IsUnspecified() {
		host = addr.IP.String()
	}
	return "holdfast/" + net.JoinHostPort(host, strconv.Itoa(addr.Port))
}

// Dial connects to the holder of a port, if each can prove the key to the other.
func Dial(ctx context.Context, name string, keys *clusterkey.Keyring) (*Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", "@"+name)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return nil, errNoGateway
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBusy, err)
	}
	return authenticate(ctx, conn, func(c *Conn) error {
		theirs, ours := make([]byte, nonceBytes), nonce()
		if _, err := io.ReadFull(conn, theirs); err != nil {
			return fmt.Errorf("%w: %w", ErrBusy, err)
		}
		_, err := conn.Write(slices.Concat(ours, keys.Sign(transcript("taker", name, theirs, ours))))
		proof := make([]byte, proofBytes)
		if err == nil {
			_, err = io.ReadFull(conn, proof)
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return ErrBusy
		}
		if err != nil || !keys.Verify(transcript("giver", name, theirs, ours), proof) {
			return errOtherKey
		}
		c.sealer, err = newSealer(keys.Derive(string(transcript("messages", name, theirs, ours))), taker, giver)
		return err
	})
}

// Accept becomes the owner of a caller's socket, and returns a Conn if the caller proves the key and then asks for the
// port. Until it has proved the key, all that it gets is random bytes.
func Accept(ctx context.Context, socket poll.Socket, name string, keys *clusterkey.Keyring) (*Conn, error) {
	file := os.NewFile(uintptr(socket), name)
	conn, err := net.FileConn(file)
	_ = file.Close()
	if err != nil {
		return nil, err
	}
	return authenticate(ctx, conn, func(c *Conn) error {
		ours, answer := nonce(), make([]byte, nonceBytes+proofBytes)
		if _, err := conn.Write(ours); err != nil {
			return err
		}
		if _, err := io.ReadFull(conn, answer); err != nil {
			return err
		}
		theirs, proof := answer[:nonceBytes], answer[nonceBytes:]
		if !keys.Verify(transcript("taker", name, ours, theirs), proof) {
			return errors.New("the caller has another cluster key")
		}
		if _, err := conn.Write(keys.Sign(transcript("giver", name, ours, theirs))); err != nil {
			return err
		}
		if c.sealer, err = newSealer(keys.Derive(string(transcript("messages", name, ours, theirs))), giver, taker); err != nil {
			return err
		}
		var request state.TakeoverRequest
		sockets, err := c.read(&request)
		closeAll(sockets)
		c.versions = request.GetVersions()
		return err
	})
}

// authenticate runs one side of the exchange of proofs, within authLimit and ctx.
func authenticate(ctx context.Context, conn net.Conn, prove func(*Conn) error) (*Conn, error) {
	c := new(Conn)
	c.unix, _ = conn.(*net.UnixConn)
	_ = conn.SetDeadline(time.Now().Add(authLimit))
	defer context.AfterFunc(ctx, c.Close)()
	if err := prove(c); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func nonce() []byte {
	b := make([]byte, nonceBytes)
	_, _ = rand.Read(b) // never fails
	return b
}

// transcript returns what a proof signs. The protocol fixes side as "giver" for the old gateway and "taker" for the new.
// With "messages" it names the key of a sealer.
func transcript(side, name string, oldNonce, newNonce []byte) []byte {
	return slices.Concat([]byte("handover "+side), oldNonce, newNonce, []byte(name))
}
