// Package protocol is the contract between clients and Holdfast: the generated messages of
// holdfast/protocol/v1/protocol.proto, and the numbers and naming rules that go with them.
package protocol

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Limits that are part of the protocol.
const (
	MaxIDBytes       = 128      // of a user, device, group, topic or message ID
	MaxMessageBytes  = 64 << 10 // of an encoded MessageCommand
	MaxSnapshotBytes = 1 << 20  // of a topic's snapshot
	MaxStreams       = 1000     // followed by one connection
	MaxGroups        = 900      // of one user
)

// MaxCursors is the most cursors in a login: one for each stream of a connection, and one for each group that the user
// may have left meanwhile.
const MaxCursors = MaxStreams + MaxGroups

// SubprotocolJSON is the WebSocket subprotocol in which each text message is one Command in JSON.
const SubprotocolJSON = "holdfast.v1.json"

// FirstApplicationType is the lowest type of an application's own commands.
const FirstApplicationType CommandType = 1000

// Values of MessageCommand.ConversationType. Zero also means direct.
const (
	ConversationDirect int32 = 1
	ConversationGroup  int32 = 2
	ConversationTopic  int32 = 3
)

// WebSocket close codes, beyond those with which RFC 6455 reports a client's bug.
const (
	CloseDraining     = 1012 // reconnect at once and resume
	CloseOverloaded   = 1013 // reconnect with backoff
	CloseTokenRefused = 4001 // stop
	CloseTokenExpired = 4002 // get a new token and reconnect
	CloseKicked       = 4003 // stop
	CloseReplaced     = 4004 // stop
	CloseTimeout      = 4008 // reconnect with backoff
)

// StreamKind is the part of a stream's name before the first colon.
type StreamKind string

// The kinds of stream.
const (
	KindUser  StreamKind = "user"
	KindGroup StreamKind = "group"
	KindTopic StreamKind = "topic"
)

// Stream returns the name of the stream of this kind with the given ID.
func (k StreamKind) Stream(id string) string { return string(k) + ":" + id }

// ParseStream splits a stream's name into its kind and a valid ID.
func ParseStream(name string) (StreamKind, string, error) {
	prefix, id, found := strings.Cut(name, ":")
	kind := StreamKind(prefix)
	if !found || (kind != KindUser && kind != KindGroup && kind != KindTopic) {
		return "", "", errors.New(`stream must start with "user:", "group:" or "topic:"`)
	}
	if err := CheckID(prefix+" ID", id); err != nil {
		return "", "", err
	}
	return kind, id, nil
}

// CheckID returns an error about the named field unless id is a valid ID. The error does not repeat the ID.
func CheckID(field, id string) error {
	switch {
	case id == "":
		return fmt.Errorf("%s is empty", field)
	case len(id) > MaxIDBytes:
		return fmt.Errorf("%s has %d bytes; the limit is %d", field, len(id), MaxIDBytes)
	case !utf8.ValidString(id):
		return fmt.Errorf("%s is not valid UTF-8", field)
	case strings.ContainsFunc(id, unicode.IsControl):
		return fmt.Errorf("%s contains a control character", field)
	}
	return nil
}

// IsDelivery reports whether c is an entry of a stream, and so advances a cursor.
func (c *Command) IsDelivery() bool {
	switch c.GetType() {
	case CommandType_BEGIN, CommandType_LIVE, CommandType_END:
		return false
	default:
		return c.GetCursor() != nil && len(c.GetData()) > 0 && c.GetRequestId() == 0
	}
}
