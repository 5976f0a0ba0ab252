package handover

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/poll"
)

const (
	// These are the versions of SavedConnection.
	version1, version2 = 1, 2

	// A batch is small, because its connections stand still while it travels, and are lost if the new gateway dies with
	// it.
	batchSockets = 64
	batchBytes   = 1 << 20

	// spareDescriptors are kept free for links, probes and new clients.
	spareDescriptors = 32
)

var (
	// ErrIncompatible means that the two gateways have no version in common.
	ErrIncompatible = errors.New("the two gateways have no handover version in common")
	// ErrInDoubt means that the new gateway may or may not be using what was sent, so the old gateway must not.
	ErrInDoubt = errors.New("no receipt from the new gateway")
)

// Batch is connections that have been taken out of their loops: Saved[i] belongs to Sockets[i].
type Batch struct {
	Sockets []poll.Socket
	Saved   []*state.SavedConnection
	// Version1 means that the batch is for a gateway that has neither TLS nor subprotocols.
	Version1 bool
	bytes    int
}

// Add puts a connection in a batch that is not full.
func (b *Batch) Add(socket poll.Socket, saved *state.SavedConnection) {
	b.Sockets, b.Saved = append(b.Sockets, socket), append(b.Saved, saved)
	b.bytes += proto.Size(saved)
}

// Full reports whether the batch should be sent as it is.
func (b *Batch) Full() bool { return len(b.Sockets) >= batchSockets || b.bytes >= batchBytes }

// Close drops this process's copies of the sockets, which tells the clients nothing if another process has them.
func (b *Batch) Close() { closeAll(b.Sockets) }

// Offer lends the new gateway the listeners. They are its own only after Finish.
func (c *Conn) Offer(clients, handovers poll.Socket, connections int) error {
	offer := &state.HandoverOffer{Version: version2, Connections: uint32(connections)}
	if !slices.Contains(c.versions, version2) {
		offer.Version = version1
	}
	if !slices.Contains(c.versions, offer.GetVersion()) {
		return errors.Join(ErrIncompatible, c.write(&state.HandoverOffer{}))
	}
	if err := c.write(offer, clients, handovers); err != nil {
		return err
	}
	c.version = offer.GetVersion()
	return c.awaitReceipt()
}

// Version1 reports whether Offer has chosen version 1.
func (c *Conn) Version1() bool { return c.version == version1 }

// Send passes on copies of a batch. The connections are still the old gateway's if it returns an error other than
// ErrInDoubt.
func (c *Conn) Send(batch Batch) error {
	return c.exchange(&state.HandoverBatch{Connections: batch.Saved}, batch.Sockets...)
}

// Finish makes the listeners the new gateway's own. Its errors mean what Send's do.
func (c *Conn) Finish() error { return c.exchange(&state.HandoverBatch{Last: true}) }

func (c *Conn) exchange(m proto.Message, sockets ...poll.Socket) error {
	if err := c.write(m, sockets...); err != nil {
		return err
	}
	return c.awaitReceipt()
}

func (c *Conn) awaitReceipt() error {
	var receipt state.HandoverReceipt
	stray, err := c.read(&receipt)
	closeAll(stray)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInDoubt, err)
	}
	if receipt.GetRefusal() != "" {
		return fmt.Errorf("refused: %s", receipt.GetRefusal())
	}
	return nil
}

// Request asks for the port, and returns copies of the listeners. The caller must close them unless Receive then
// succeeds.
func (c *Conn) Request() (clients, handovers poll.Socket, err error) {
	if err := c.write(&state.TakeoverRequest{Versions: []uint32{version1, version2}}); err != nil {
		return 0, 0, err
	}
	var offer state.HandoverOffer
	sockets, err := c.read(&offer)
	switch c.version = offer.GetVersion(); {
	case err != nil:
	case c.version != version1 && c.version != version2:
		err = ErrIncompatible
	case len(sockets) != 2:
		err = fmt.Errorf("the offer has %d listeners", len(sockets))
	default:
		err = checkDescriptors(int(offer.GetConnections()))
	}
	if err == nil {
		err = c.write(&state.HandoverReceipt{})
	}
	if err != nil {
		return 0, 0, c.refuse(sockets, err)
	}
	return sockets[0], sockets[1], nil
}

// Receive passes each batch to adopt, which owns the sockets unless it refuses them with an error.
func (c *Conn) Receive(adopt func(Batch) error) error {
	for {
		var m state.HandoverBatch
		sockets, err := c.read(&m)
		if err == nil && len(sockets) != len(m.GetConnections()) {
			err = fmt.Errorf("a batch has %d sockets for %d connections", len(sockets), len(m.GetConnections()))
		}
		if err == nil {
			err = adopt(Batch{Sockets: sockets, Saved: m.GetConnections()})
		}
		if err != nil {
			return c.refuse(sockets, err)
		}
		// The old gateway lets go of the listeners whether or not the last receipt arrives.
		if err := c.write(&state.HandoverReceipt{}); m.GetLast() {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// refuse closes sockets before it says so, and returns the cause.
func (c *Conn) refuse(sockets []poll.Socket, cause error) error {
	closeAll(sockets)
	_ = c.write(&state.HandoverReceipt{Refusal: cause.Error()})
	return cause
}

// checkDescriptors refuses a handover that would fail halfway for certain.
func checkDescriptors(connections int) error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	open, _ := os.ReadDir("/proc/self/fd") // Without /proc, a shortage shows only when a batch arrives.
	if need := len(open) + connections + spareDescriptors; uint64(need) > limit.Cur {
		return fmt.Errorf("the new gateway needs %d file descriptors and may open %d", need, limit.Cur)
	}
	return nil
}
