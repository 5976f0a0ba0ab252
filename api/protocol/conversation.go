package protocol

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// FeatureConversations is the name, in a login and its reply, of the command types CONVERSATIONS to WATCH and of all
// that goes with them.
const FeatureConversations = "conversations"

// SystemConversation is the conversation of the direct messages that have no sender.
const SystemConversation = "system"

// KindPresence is the kind of the stream name under which a connection watches a user. No cursor of such a name is
// stored or resumed, so [ParseStream] refuses it.
const KindPresence StreamKind = "presence"

// Limits of conversations that are part of the protocol.
const (
	MaxConversationsPage = 200  // rows in a page, and names in ConversationsCommand.Only
	MaxExcept            = 1000 // names in ConversationsCommand.Except
	MaxWatchBatch        = 200  // users to add in one WatchCommand, and users to remove
	MaxReactionKeyBytes  = 64
)

// ParseConversation splits a conversation's name into [KindUser] or [KindGroup] and a valid ID. [SystemConversation] is
// KindUser with an empty ID.
func ParseConversation(name string) (StreamKind, string, error) {
	if name == SystemConversation {
		return KindUser, "", nil
	}
	prefix, id, found := strings.Cut(name, ":")
	kind := StreamKind(prefix)
	if !found || (kind != KindUser && kind != KindGroup) {
		return "", "", errors.New(`conversation must be "user:PEER", "group:ID" or "system"`)
	}
	if err := CheckID("the conversation's "+prefix+" ID", id); err != nil {
		return "", "", err
	}
	return kind, id, nil
}

// ConversationOf returns the conversation in which a user sees a message, or "" for a topic's message.
func ConversationOf(m *MessageCommand, user string) string {
	switch {
	case m.GetConversationType() == ConversationTopic:
		return ""
	case m.GetConversationType() == ConversationGroup:
		return KindGroup.Stream(m.GetReceiverId())
	case m.GetSenderId() == "":
		return SystemConversation
	case m.GetSenderId() == user:
		return KindUser.Stream(m.GetReceiverId())
	default:
		return KindUser.Stream(m.GetSenderId())
	}
}

// CompareConversations gives the order of the list: pinned first, then newest first.
func CompareConversations(a, b *Conversation) int {
	if a.GetPinned() != b.GetPinned() {
		if a.GetPinned() {
			return -1
		}
		return 1
	}
	return cmp.Or(cmp.Compare(b.GetActiveAt(), a.GetActiveAt()), cmp.Compare(b.GetLastSeq(), a.GetLastSeq()),
		strings.Compare(a.GetId(), b.GetId()))
}

// CheckReactionKey returns an error unless key is a valid key of a reaction.
func CheckReactionKey(key string) error {
	if len(key) > MaxReactionKeyBytes {
		return fmt.Errorf("the reaction's key has %d bytes; the limit is %d", len(key), MaxReactionKeyBytes)
	}
	return CheckID("the reaction's key", key)
}
