package holdfast

import (
	"cmp"
	"context"
	"crypto/rand"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// MarkRead says that the user has read a conversation up to the message at a cursor. The mark is shared by the user's
// devices, and never goes back.
//
// Here and in the amendments, at is the Cursor of a [StoredMessage] or an [Update], or what Send returned. The error is
// [FailedPrecondition] if the server's store has lost that entry.
func (c *Client) MarkRead(ctx context.Context, conversation Stream, at Cursor) error {
	if err := cmp.Or(checkConversation(conversation), checkMessageCursor(at)); err != nil {
		return err
	}
	defer c.trackCaller()()
	command := &protocol.MarkCommand{Conversation: string(conversation), ReadSeq: at.Seq, At: cursorToWire(at.toGate())}
	return c.featureCommand(ctx, protocol.CommandType_MARK, command, nil)
}

// Edit replaces both the content and the extra of one of the user's messages, within the server's amend window.
//
// The amendments and settings of one conversation take turns, in the order of the calls.
func (c *Client) Edit(ctx context.Context, conversation Stream, at Cursor, content string, extra []byte) error {
	if !utf8.ValidString(content) {
		return invalid("the edit's content is not valid UTF-8; put other bytes in extra")
	}
	change := &protocol.AmendCommand_Edit{Edit: &protocol.Edit{Content: content, Extra: extra}}
	return c.amend(ctx, conversation, at, &protocol.AmendCommand{Change: change})
}

// Recall takes back one of the user's messages, within the server's amend window.
func (c *Client) Recall(ctx context.Context, conversation Stream, at Cursor) error {
	return c.amend(ctx, conversation, at, &protocol.AmendCommand{Change: &protocol.AmendCommand_Recall{Recall: true}})
}

// React adds the user's reaction to a message. The key, such as an emoji, has 1 to 64 bytes.
func (c *Client) React(ctx context.Context, conversation Stream, at Cursor, key string) error {
	return c.react(ctx, conversation, at, &protocol.React{Key: key})
}

// Unreact takes the user's reaction away.
func (c *Client) Unreact(ctx context.Context, conversation Stream, at Cursor, key string) error {
	return c.react(ctx, conversation, at, &protocol.React{Key: key, Remove: true})
}

func (c *Client) react(ctx context.Context, conversation Stream, at Cursor, react *protocol.React) error {
	if err := protocol.CheckReactionKey(react.GetKey()); err != nil {
		return invalid("%v", err)
	}
	return c.amend(ctx, conversation, at, &protocol.AmendCommand{Change: &protocol.AmendCommand_React{React: react}})
}

// amend completes a command that has only its change, and runs it. Every attempt has the same uuid.
func (c *Client) amend(ctx context.Context, conversation Stream, at Cursor, command *protocol.AmendCommand) error {
	if err := checkMessageCursor(at); err != nil {
		return err
	}
	command.Uuid, command.Conversation = rand.Text(), string(conversation)
	command.Seq, command.At = at.Seq, cursorToWire(at.toGate())
	return c.changeInTurn(ctx, conversation, protocol.CommandType_AMEND, command)
}

func checkMessageCursor(at Cursor) error {
	if at.Stream == "" || at.Epoch == "" || at.Seq == 0 {
		return invalid("the cursor is not that of a stored message")
	}
	return nil
}

// SettingsChange is a change to the user's own settings of a conversation. A nil field stays as it is:
//
//	holdfast.SettingsChange{Muted: new(true)}
type SettingsChange struct {
	// Muted leaves the conversation out of the total of unread messages, and of calls to the offline hook.
	Muted *bool
	// Pinned puts it at the top of the list.
	Pinned *bool
	// Hidden leaves it out of the list until its next message.
	Hidden *bool
	// Blocked refuses the peer's messages, edits and reactions, and their watching of the user's presence.
	Blocked *bool
}

// Configure mutes, pins, hides or blocks a conversation, or undoes that, on all of the user's devices.
func (c *Client) Configure(ctx context.Context, conversation Stream, change SettingsChange) error {
	return c.changeInTurn(ctx, conversation, protocol.CommandType_CONFIGURE, &protocol.ConfigureCommand{
		Conversation: string(conversation),
		Muted:        change.Muted, Pinned: change.Pinned, Hidden: change.Hidden, Blocked: change.Blocked,
	})
}

// Leave removes the user from a group.
func (c *Client) Leave(ctx context.Context, group Stream) error {
	return c.changeInTurn(ctx, group, protocol.CommandType_LEAVE, &protocol.LeaveCommand{Conversation: string(group)})
}

// changeInTurn runs a command once the conversation's earlier changes are done, so that a retry cannot undo a later
// one.
func (c *Client) changeInTurn(ctx context.Context, conversation Stream, kind protocol.CommandType, m proto.Message) error {
	if err := checkConversation(conversation); err != nil {
		return err
	}
	defer c.trackCaller()()
	leave, err := c.takeTurn(ctx, turnKey{changeTurn, conversation})
	if err != nil {
		return err
	}
	defer leave()
	return c.featureCommand(ctx, kind, m, nil)
}
