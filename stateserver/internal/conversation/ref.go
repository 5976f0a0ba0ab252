package conversation

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// Ref is a conversation as one user sees it.
type Ref struct {
	User string // empty for the application's view of a group
	Name string // as in the protocol

	kind protocol.StreamKind
	id   string // of the group or the peer; empty for the system
}

// NewRef returns a user's conversation, or why its name is malformed.
func NewRef(user, name string) (Ref, error) {
	kind, id, err := protocol.ParseConversation(name)
	if err != nil {
		return Ref{}, status.Error(codes.InvalidArgument, err.Error())
	}
	return Ref{User: user, Name: name, kind: kind, id: id}, nil
}

// Direct returns a user's conversation with a peer, who is empty for the system.
func Direct(user, peer string) Ref {
	name := protocol.SystemConversation
	if peer != "" {
		name = protocol.KindUser.Stream(peer)
	}
	return Ref{User: user, Name: name, kind: protocol.KindUser, id: peer}
}

// Group returns a user's conversation in a group.
func Group(user, group string) Ref {
	return Ref{User: user, Name: protocol.KindGroup.Stream(group), kind: protocol.KindGroup, id: group}
}

// GroupID returns the ID of the group, or "" if the conversation is direct.
func (r Ref) GroupID() string {
	if r.kind == protocol.KindGroup {
		return r.id
	}
	return ""
}

// Peer returns the other user of a direct conversation, or "" if there is none.
func (r Ref) Peer() string {
	if r.kind == protocol.KindUser && r.id != r.User {
		return r.id
	}
	return ""
}

func (r Ref) isGroup() bool { return r.kind == protocol.KindGroup }

func (r Ref) inbox() string { return protocol.KindUser.Stream(r.User) }

// stream returns the stream that has the conversation's messages.
func (r Ref) stream() string {
	if r.isGroup() {
		return r.Name
	}
	return r.inbox()
}

// field returns the field of the conversation's row in the checkpoint of its stream.
func (r Ref) field() string {
	if r.isGroup() {
		return groupField
	}
	return r.id
}

// inboxField returns the field of the row that has the user's settings. No ID has a control character, so a group's cannot
// be mistaken for a peer's.
func (r Ref) inboxField() string {
	if r.isGroup() {
		return "\n" + r.id
	}
	return r.id
}
