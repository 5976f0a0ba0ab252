package chat

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	holdfast "github.com/holdfast-im/holdfast/sdk/go"
)

type settings = holdfast.SettingsChange

// conversation reads "[WHERE]" as the name of a conversation.
func (c *chat) conversation(rest string) (holdfast.Stream, error) {
	if strings.TrimSpace(rest) == string(holdfast.System) {
		return holdfast.System, nil
	}
	conversation, err := c.optionalAddress(rest)
	if err == nil && conversation == "" {
		return "", errNoRecipient
	}
	return conversation, err
}

// parseGroup reads "GROUP", with or without its prefix.
func parseGroup(rest string) (holdfast.Stream, error) {
	word, err := onlyWord(rest)
	if word == "" || err != nil {
		return "", errUsage
	}
	return holdfast.Group(strings.TrimPrefix(word, "group:")), nil
}

func (c *chat) list(ctx context.Context, rest string) error {
	word, err := onlyWord(rest)
	if err != nil || (word != "" && word != "hidden") {
		return errUsage
	}
	return c.listPage(ctx, holdfast.ConversationQuery{Limit: historyPage, Hidden: word == "hidden"})
}

func (c *chat) listPage(ctx context.Context, query holdfast.ConversationQuery) error {
	page, err := c.client.Conversations(ctx, query)
	if err != nil {
		return fmt.Errorf("list conversations: %w", err)
	}
	for _, conversation := range page.Conversations {
		c.print.conversation(conversation)
	}
	c.print.notice("%d unread in all", page.TotalUnread)
	c.more = nil
	if query.PageToken = page.NextPageToken; query.PageToken != "" {
		c.more = func(ctx context.Context) error { return c.listPage(ctx, query) }
		c.print.notice("/more shows further conversations")
	}
	return nil
}

func (c *chat) show(ctx context.Context, rest string) error {
	conversation, err := c.conversation(rest)
	if err != nil {
		return err
	}
	return c.showMessages(ctx, conversation, 0)
}

func (c *chat) showMessages(ctx context.Context, conversation holdfast.Stream, before uint64) error {
	page, err := c.client.Messages(ctx, conversation, holdfast.MessageQuery{Limit: historyPage, Before: before})
	if err != nil {
		return fmt.Errorf("messages of %s: %w", conversation, err)
	}
	for _, m := range slices.Backward(page.Messages) {
		c.print.update(holdfast.Update{Cursor: m.Cursor, Message: &m.Message})
	}
	c.more = nil
	if page.More && len(page.Messages) > 0 {
		oldest := page.Messages[len(page.Messages)-1].Cursor.Seq
		c.more = func(ctx context.Context) error { return c.showMessages(ctx, conversation, oldest) }
		c.print.notice("/more shows older messages of %s", conversation)
	} else if before == 0 && len(page.Messages) == 0 {
		c.print.notice("%v", noMessages(conversation))
	} else {
		c.print.notice("%s has nothing older", conversation)
	}
	return nil
}

func (c *chat) members(ctx context.Context, rest string) error {
	if strings.TrimSpace(rest) == "" && c.to != "" {
		return c.showMembers(ctx, c.to, "")
	}
	group, err := parseGroup(rest)
	if err != nil {
		return err
	}
	return c.showMembers(ctx, group, "")
}

func (c *chat) showMembers(ctx context.Context, group holdfast.Stream, pageToken string) error {
	page, err := c.client.Members(ctx, group, historyPage, pageToken)
	if err != nil {
		return fmt.Errorf("members of %s: %w", group, err)
	}
	for _, m := range page.Members {
		c.print.line("[%s] %s has read up to #%d", group, m.User, m.ReadSeq)
	}
	c.more = nil
	if page.NextPageToken != "" {
		c.more = func(ctx context.Context) error { return c.showMembers(ctx, group, page.NextPageToken) }
		c.print.notice("/more shows further members, of %d in all", page.Total)
	}
	return nil
}

func (c *chat) markRead(ctx context.Context, rest string) error {
	conversation, err := c.conversation(rest)
	if err != nil {
		return err
	}
	page, err := c.client.Messages(ctx, conversation, holdfast.MessageQuery{Limit: 1})
	if err == nil && len(page.Messages) == 0 {
		return noMessages(conversation)
	} else if err == nil {
		err = c.client.MarkRead(ctx, conversation, page.Messages[0].Cursor)
	}
	return failure(c.expectEvent(ctx, "", err), "mark %s as read", conversation)
}

func noMessages(conversation holdfast.Stream) error {
	if conversation == holdfast.User(conversation.ID()) {
		return fmt.Errorf("%s has no messages; a group is written %s", conversation, holdfast.Group(conversation.ID()))
	}
	return fmt.Errorf("%s has no messages", conversation)
}

// expectEvent has the event of a change printed before exit, unless the change has failed with err, which it returns. The
// event is in the conversation if that is a group, and otherwise in the inbox.
func (c *chat) expectEvent(ctx context.Context, conversation holdfast.Stream, err error) error {
	if err != nil {
		return err
	}
	stream := holdfast.User(c.client.UserID())
	if conversation == holdfast.Group(conversation.ID()) {
		stream = conversation
	}
	if page, err := c.client.History(ctx, stream, 0, 1); err == nil && len(page.Entries) > 0 {
		c.sent[stream] = page.Entries[0].Cursor.Seq
	}
	return nil
}

// findMessage reads "SEQ", followed by text if withText, and fetches that message of the current conversation.
func (c *chat) findMessage(ctx context.Context, rest string, withText bool) (_ *holdfast.StoredMessage, text string, _ error) {
	word, text := cutWord(rest)
	seq, err := strconv.ParseUint(strings.TrimPrefix(word, "#"), 10, 63)
	if err != nil || withText != (strings.TrimSpace(text) != "") {
		return nil, "", errUsage
	}
	if c.to == "" {
		return nil, "", errNoRecipient
	}
	page, err := c.client.Messages(ctx, c.to, holdfast.MessageQuery{Limit: 1, Before: seq + 1})
	if err != nil && !errors.Is(err, holdfast.OutOfRange) {
		return nil, "", fmt.Errorf("find #%d in %s: %w", seq, c.to, err)
	}
	if len(page.Messages) == 0 || page.Messages[0].Cursor.Seq != seq {
		return nil, "", fmt.Errorf("%s has no message #%d", c.to, seq)
	}
	return &page.Messages[0], text, nil
}

func (c *chat) reply(ctx context.Context, rest string) error {
	m, text, err := c.findMessage(ctx, rest, true)
	if err != nil {
		return err
	}
	return c.send(ctx, holdfast.Message{To: c.to, Content: text, ReplyTo: m.Ref()})
}

func (c *chat) edit(ctx context.Context, rest string) error {
	m, text, err := c.findMessage(ctx, rest, true)
	if err != nil {
		return err
	}
	return failure(c.expectEvent(ctx, c.to, c.client.Edit(ctx, c.to, m.Cursor, text, m.Extra)), "edit #%d", m.Cursor.Seq)
}

func (c *chat) recall(ctx context.Context, rest string) error {
	m, _, err := c.findMessage(ctx, rest, false)
	if err != nil {
		return err
	}
	return failure(c.expectEvent(ctx, c.to, c.client.Recall(ctx, c.to, m.Cursor)), "recall #%d", m.Cursor.Seq)
}

// reaction returns the action of /react or /unreact.
func reaction(call func(*holdfast.Client, context.Context, holdfast.Stream, holdfast.Cursor, string) error) action {
	return func(c *chat, ctx context.Context, rest string) error {
		m, key, err := c.findMessage(ctx, rest, true)
		if err != nil {
			return err
		}
		err = call(c.client, ctx, c.to, m.Cursor, strings.TrimSpace(key))
		return failure(c.expectEvent(ctx, c.to, err), "change the reaction to #%d", m.Cursor.Seq)
	}
}

// setting returns the action of a command such as /mute.
func setting(change settings) action {
	return func(c *chat, ctx context.Context, rest string) error {
		conversation, err := c.conversation(rest)
		if err != nil {
			return err
		}
		err = c.client.Configure(ctx, conversation, change)
		return failure(c.expectEvent(ctx, "", err), "change the settings of %s", conversation)
	}
}

func (c *chat) leave(ctx context.Context, rest string) error {
	group, err := parseGroup(rest)
	if err != nil {
		return err
	}
	return failure(c.client.Leave(ctx, group), "leave %s", group)
}

// parseUser reads "USER", with or without its prefix.
func parseUser(rest string) (string, error) {
	word, err := onlyWord(rest)
	if word == "" || err != nil {
		return "", errUsage
	}
	return strings.TrimPrefix(word, "user:"), nil
}

// watch waits until the user's presence has been printed, so that a pipe gets it.
func (c *chat) watch(ctx context.Context, rest string) error {
	user, err := parseUser(rest)
	if err != nil {
		return err
	}
	if err := c.client.Watch(ctx, user); err != nil {
		return failure(err, "watch %s", user)
	}
	ctx, cancel := context.WithTimeout(ctx, echoWait)
	defer cancel()
	c.await(ctx, func() bool { return c.watched[user] })
	return nil
}

func (c *chat) unwatch(ctx context.Context, rest string) error {
	user, err := parseUser(rest)
	if err != nil {
		return err
	}
	defer c.change(func() { delete(c.watched, user) })
	return failure(c.client.Unwatch(ctx, user), "stop watching %s", user)
}

func (c *chat) onPresence(p holdfast.Presence) {
	c.print.presence(p)
	c.change(func() { c.watched[p.User] = p.Err == nil })
}

// failure wraps an error with the action that failed. It returns nil if err is nil.
func failure(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), err)
}
