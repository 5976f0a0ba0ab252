package offline

import (
	"context"
	"sync"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/conversation"
	"github.com/holdfast-im/holdfast/stateserver/internal/notice"
)

// MaxUnreadAfter is the longest wait for a message to be read. It leaves half of a notice's life for retries.
const MaxUnreadAfter = maxAge / 2

// badgeReaders is how many users' badges a StateServer counts at once, so that this does not delay sends.
const badgeReaders = 8

// badgeTime is well within holdMargin, so that a notice is not handed out again meanwhile.
const badgeTime = 3 * time.Second

// remind queues the second look at a message, for users who were connected at the first.
func (n *Notifier) remind(ctx context.Context, item notice.Notice, users []string) error {
	if n.unreadAfter == 0 || len(users) == 0 {
		return nil
	}
	reminder := notice.Notice{Cursor: item.Cursor, Time: item.Time, After: item.After, Users: users}
	return n.reminders.Add(ctx, reminder, max(0, n.unreadAfter-time.Since(item.Time)))
}

// concerned returns those of some receivers of the message at a cursor that the hook should be told of.
func (n *Notifier) concerned(ctx context.Context, m *protocol.MessageCommand, at *protocol.Cursor, users []string) (left []string, err error) {
	readers := make([]conversation.Reader, 1)
	switch {
	case len(users) == 0:
		return nil, nil
	case m.GetConversationType() == protocol.ConversationGroup:
		readers, err = n.conversations.Readers(ctx, "", m.GetReceiverId(), users)
	default:
		readers[0], err = n.conversations.DirectReader(ctx, conversation.Direct(users[0], m.GetSenderId()), n.unreadAfter > 0)
	}
	if err != nil {
		return nil, err
	}
	for i, r := range readers {
		if !r.Muted && !r.Left && (n.unreadAfter == 0 || r.UnreadAfter < at.GetSeq()) {
			left = append(left, users[i])
		}
	}
	return left, nil
}

// badges returns each user's total of unread messages. It reads each of their groups, so it is done only for an
// application that has asked for the hook to follow what is unread. A call matters more than its badges, so those that fail or
// are not begun within badgeTime are left out.
func (n *Notifier) badges(ctx context.Context, users []string) map[string]uint32 {
	if n.unreadAfter == 0 {
		return nil
	}
	var mu sync.Mutex
	badges := make(map[string]uint32, len(users))
	var reads sync.WaitGroup
	defer reads.Wait()
	timeout := time.After(badgeTime)
	for _, user := range users {
		select {
		case n.badgeSlots <- struct{}{}:
		case <-timeout:
			return badges
		}
		reads.Go(func() {
			defer func() { <-n.badgeSlots }()
			if total, err := n.conversations.TotalUnread(ctx, user); err == nil {
				mu.Lock()
				defer mu.Unlock()
				badges[user] = total
			}
		})
	}
	return badges
}
