package holdfast

import (
	"cmp"
	"context"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// Conversation is a row of the user's list. Its seqs are those of the group's stream, or else of the user's inbox.
type Conversation struct {
	// ID is User(peer), Group(id) or [System].
	ID Stream
	// Last is the newest message, which may be a recalled one. It is nil if there is none, or it has expired.
	Last *StoredMessage
	// LastSeq and ActiveAt are the newest message's seq and time, even if Last is nil. In a group without a message,
	// ActiveAt is when the user joined.
	LastSeq  uint64
	ActiveAt time.Time

	// Unread counts the messages from others after UnreadAfter that are not recalled.
	Unread int
	// ReadSeq is how far the user has read. Sending a message moves it there.
	ReadSeq uint64
	// UnreadAfter is ReadSeq, or the seq of the user's joining if that is higher.
	UnreadAfter uint64
	// PeerReadSeq is, in a direct conversation, the newest of the user's messages that the peer has read.
	PeerReadSeq uint64

	Muted, Pinned, Hidden, Blocked bool

	// AsOf is how far into the conversation's stream the row reaches, and InboxAsOf how far into the inbox that of a
	// group does. An application that folds updates into rows by itself folds only later ones.
	AsOf, InboxAsOf Cursor
}

func conversationFromWire(c *protocol.Conversation) Conversation {
	row := Conversation{
		ID: Stream(c.GetId()), LastSeq: c.GetLastSeq(), ActiveAt: optionalTime(c.GetActiveAt()),
		Unread: int(c.GetUnread()), ReadSeq: c.GetReadSeq(), UnreadAfter: c.GetUnreadAfter(), PeerReadSeq: c.GetPeerReadSeq(),
		Muted: c.GetMuted(), Pinned: c.GetPinned(), Hidden: c.GetHidden(), Blocked: c.GetBlocked(),
		AsOf: cursorFromWire(c.GetAsOf()), InboxAsOf: cursorFromWire(c.GetInboxAsOf()),
	}
	// A live list has decoded the message; the server has not.
	if m := cmp.Or(messageFromWire(c.GetLastMessage()), decodeMessage(c.GetLast())); m != nil {
		row.Last = &StoredMessage{Message: *m, Cursor: cursorFromWire(c.GetLast().GetCursor())}
	}
	return row
}

// ConversationQuery selects conversations. The zero value is the first page.
type ConversationQuery struct {
	// Limit is the most conversations wanted: 50 if it is 0, and never more than 200.
	Limit int
	// PageToken is the NextPageToken of the page before.
	PageToken string
	// Only names up to 200 conversations to get in place of a page, hidden or not.
	Only []Stream
	// Except names up to 1,000 conversations to leave out of both the page and its TotalUnread.
	Except []Stream
	// Hidden lists what a page otherwise leaves out: hidden conversations, and muted or blocked users without a
	// message.
	Hidden bool
}

// ConversationPage is a page of the user's list.
type ConversationPage struct {
	// Conversations are pinned first, and then newest first.
	Conversations []Conversation
	// NextPageToken is empty on the last page.
	NextPageToken string
	// TotalUnread is the unread of all conversations that are not muted, on this page or not.
	TotalUnread int
	// InboxAsOf is how far into the inbox the page reaches.
	InboxAsOf Cursor
}

// Conversations reads a page of the user's list once. [Client.OpenList] keeps the list up to date.
func (c *Client) Conversations(ctx context.Context, q ConversationQuery) (ConversationPage, error) {
	limit, limitErr := limitToWire(q.Limit)
	only, onlyErr := conversationsToWire(q.Only)
	except, exceptErr := conversationsToWire(q.Except)
	if err := cmp.Or(limitErr, onlyErr, exceptErr); err != nil {
		return ConversationPage{}, err
	}
	defer c.trackCaller()()
	command := &protocol.ConversationsCommand{
		Limit: limit, PageToken: q.PageToken, Only: only, Except: except, Hidden: q.Hidden,
	}
	var reply protocol.ConversationsReply
	if err := c.featureCommand(ctx, protocol.CommandType_CONVERSATIONS, command, &reply); err != nil {
		return ConversationPage{}, err
	}
	page := ConversationPage{
		NextPageToken: reply.GetNextPageToken(),
		TotalUnread:   int(reply.GetTotalUnread()),
		InboxAsOf:     cursorFromWire(reply.GetInboxAsOf()),
	}
	for _, row := range reply.GetConversations() {
		page.Conversations = append(page.Conversations, conversationFromWire(row))
	}
	return page, nil
}

func conversationsToWire(conversations []Stream) (names []string, _ error) {
	for _, conversation := range conversations {
		if err := checkConversation(conversation); err != nil {
			return nil, err
		}
		names = append(names, string(conversation))
	}
	return names, nil
}

// MessageQuery selects a conversation's messages. It sets at most one of Before, After and Around; the zero value is
// the newest page.
type MessageQuery struct {
	// Limit is the most messages wanted: 50 if it is 0, and never more than 500.
	Limit int
	// Before selects the messages below this seq.
	Before uint64
	// After selects the messages above this seq, which may be 0.
	After *uint64
	// Around selects a message and those on both sides of it. The error is [NotFound] if history lacks it.
	Around *MessageRef
}

// MessagePage is a run of a conversation's messages, as they stand now.
type MessagePage struct {
	// Messages are newest first, or oldest first for a query with After.
	Messages []StoredMessage
	// More reports whether there are messages beyond the last of them.
	More bool
	// MoreNewer reports, for a query with Around, whether there are messages newer than the first of them.
	MoreNewer bool
}

// Messages reads a page of one conversation's messages once. [Client.OpenTimeline] keeps them up to date.
func (c *Client) Messages(ctx context.Context, conversation Stream, q MessageQuery) (MessagePage, error) {
	limit, limitErr := limitToWire(q.Limit)
	around, aroundErr := refToWire("Around", q.Around)
	if err := cmp.Or(checkConversation(conversation), limitErr, aroundErr); err != nil {
		return MessagePage{}, err
	}
	defer c.trackCaller()()
	command := &protocol.MessagesCommand{
		Conversation: string(conversation), Limit: limit, BeforeSeq: q.Before, AfterSeq: q.After, Around: around,
	}
	var reply protocol.HistoryReply
	if err := c.featureCommand(ctx, protocol.CommandType_MESSAGES, command, &reply); err != nil {
		return MessagePage{}, err
	}
	page := MessagePage{More: reply.GetMore(), MoreNewer: reply.GetMoreNewer()}
	for _, entry := range reply.GetEntries() {
		if m := decodeMessage(entry); m != nil {
			page.Messages = append(page.Messages, StoredMessage{Message: *m, Cursor: cursorFromWire(entry.GetCursor())})
		}
	}
	return page, nil
}

// Member is a member of a group.
type Member struct {
	User string
	// ReadSeq is how far they have read. It is 0 if they have neither marked nor sent anything.
	ReadSeq uint64
}

// MemberPage is a page of a group's members.
type MemberPage struct {
	// Members are sorted by User, across pages too.
	Members []Member
	// NextPageToken is empty on the last page.
	NextPageToken string
	// Total is how many members the group has.
	Total int
}

// Members returns up to limit members of one of the user's groups; 0 means 1,000, which is also the most. pageToken is
// empty, or the NextPageToken of the page before.
func (c *Client) Members(ctx context.Context, group Stream, limit int, pageToken string) (MemberPage, error) {
	wireLimit, limitErr := limitToWire(limit)
	if err := cmp.Or(checkConversation(group), limitErr); err != nil {
		return MemberPage{}, err
	}
	defer c.trackCaller()()
	command := &protocol.MembersCommand{Conversation: string(group), Limit: wireLimit, PageToken: pageToken}
	var reply protocol.MembersReply
	if err := c.featureCommand(ctx, protocol.CommandType_MEMBERS, command, &reply); err != nil {
		return MemberPage{}, err
	}
	page := MemberPage{NextPageToken: reply.GetNextPageToken(), Total: int(reply.GetTotal())}
	for _, m := range reply.GetMembers() {
		page.Members = append(page.Members, Member{User: m.GetUserId(), ReadSeq: m.GetReadSeq()})
	}
	return page, nil
}
