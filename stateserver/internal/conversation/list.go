package conversation

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"math"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

const (
	defaultRows = 50
	// rowBytes is about what a stored row and its field take, and lastBytes what a last message may take in the first try.
	rowBytes, lastBytes = 128, 1 << 10
)

// listRequest is a protocol.ConversationsCommand that has been checked.
type listRequest struct {
	user         string
	limit        int
	after        *protocol.Conversation // the last row of the page before, or nil
	only, except map[string]Ref         // by name
	hidden       bool
}

func newListRequest(user string, c *protocol.ConversationsCommand) (r listRequest, err error) {
	r = listRequest{user: user, limit: int(min(cmp.Or(c.GetLimit(), defaultRows), protocol.MaxConversationsPage)), hidden: c.GetHidden()}
	if r.only, err = parseNames(user, "only", c.GetOnly(), protocol.MaxConversationsPage); err != nil {
		return r, err
	} else if len(r.only) > 0 {
		r.limit = len(r.only)
	}
	if r.except, err = parseNames(user, "except", c.GetExcept(), protocol.MaxExcept); err != nil || c.GetPageToken() == "" {
		return r, err
	}
	r.after = &protocol.Conversation{}
	token, err := base64.RawURLEncoding.DecodeString(c.GetPageToken())
	if err != nil || proto.Unmarshal(token, r.after) != nil || r.after.GetId() == "" {
		return r, status.Error(codes.InvalidArgument, "page_token is not one that the list gave")
	}
	return r, nil
}

func parseNames(user, field string, names []string, limit int) (map[string]Ref, error) {
	if len(names) > limit {
		return nil, status.Errorf(codes.InvalidArgument, "%s has %d conversations, and the limit is %d", field, len(names), limit)
	}
	refs := make(map[string]Ref, len(names))
	for i, name := range names {
		ref, err := NewRef(user, name)
		if err != nil {
			return nil, status.Errorf(codes.InvalidArgument, "%s[%d]: %s", field, i, status.Convert(err).Message())
		}
		refs[name] = ref
	}
	return refs, nil
}

// pageToken returns the token for the page after a row. It is the row's place in the order, so it holds whatever moves.
func pageToken(c *protocol.Conversation) string {
	token, _ := proto.Marshal(&protocol.Conversation{ // It fails only on invalid UTF-8, which no ID has.
		Id: c.GetId(), Pinned: c.GetPinned(), ActiveAt: c.GetActiveAt(), LastSeq: c.GetLastSeq(),
	})
	return base64.RawURLEncoding.EncodeToString(token)
}

// wants reports whether a row belongs on this page or a later one.
func (r listRequest) wants(c *protocol.Conversation, unlisted bool) bool {
	if r.after != nil && protocol.CompareConversations(c, r.after) <= 0 {
		return false
	} else if len(r.only) == 0 {
		return unlisted == r.hidden
	}
	_, named := r.only[c.GetId()]
	return named
}

// args returns the arguments of list.lua.
func (r listRequest) args() []any {
	from, count := sectionOf(r.hidden, true).score(math.MaxUint64), 0
	if r.after != nil {
		from = sectionOf(r.hidden, r.after.GetPinned()).score(uint64(r.after.GetActiveAt()))
	}
	var named []any
	for _, refs := range []map[string]Ref{r.only, r.except} {
		for _, ref := range refs {
			if !ref.isGroup() {
				named = append(named, ref.field())
			}
		}
	}
	if len(r.only) == 0 {
		count = r.limit + 1 + len(named)
	}
	return append([]any{from, sectionOf(r.hidden, false).score(0), count}, named...)
}

// List reads a page of a user's conversations, as protocol.ConversationsCommand describes. Once the inbox has been folded, the
// work follows the page and the number of the user's groups, whatever the number of messages and peers.
func (s *Store) List(ctx context.Context, user string, c *protocol.ConversationsCommand) (*protocol.ConversationsReply, error) {
	request, err := newListRequest(user, c)
	if err != nil {
		return nil, err
	}
	reply, err := s.candidates(ctx, request)
	if err != nil {
		return nil, err
	}
	all := reply.GetConversations()
	slices.SortFunc(all, protocol.CompareConversations)
	fit, err := s.addLasts(ctx, reply.GetInboxAsOf(), all[:min(len(all), request.limit)])
	if err != nil {
		return nil, err
	}
	if reply.Conversations = all[:fit]; fit < len(all) {
		reply.NextPageToken = pageToken(all[fit-1])
	}
	return reply, nil
}

// TotalUnread returns the number for a user's badge.
func (s *Store) TotalUnread(ctx context.Context, user string) (uint32, error) {
	reply, err := s.candidates(ctx, listRequest{user: user})
	return reply.GetTotalUnread(), err
}

// candidates returns the totals, and in no order the rows of the page and at least one more if there is any. They lack
// their last messages.
func (s *Store) candidates(ctx context.Context, request listRequest) (*protocol.ConversationsReply, error) {
	// The inbox is read before the groups. So a group's row has every mark whose event is up to inbox_as_of.
	h, r, err := s.readInbox(ctx, request)
	if err != nil {
		return nil, err
	}

	reply, total := &protocol.ConversationsReply{InboxAsOf: h.asOf}, h.unread
	var groups []Ref
	rows := map[string]*row{}
	for i, field := range r.Strings(1) {
		if rows[field] != nil {
			continue
		}
		rows[field] = decodeRow(r.List(2).Str(i))
		ref := Direct(request.user, field)
		if isGroupField(field) {
			ref = Group(request.user, field[1:])
		}
		switch _, except := request.except[ref.Name]; {
		case except:
			total -= rows[field].badge()
		case ref.isGroup():
			groups = append(groups, ref)
		case placeOf(field, rows[field]) != place{}:
			if c := directConversation(ref, rows[field], h.asOf); request.wants(c, rows[field].unlisted()) {
				reply.Conversations = append(reply.Conversations, c)
			}
		}
	}

	groupRows, err := s.groupConversations(ctx, groups, rows, h.asOf)
	for _, c := range groupRows {
		if !c.GetMuted() {
			total += uint64(c.GetUnread())
		}
		if request.wants(c, c.GetHidden()) {
			reply.Conversations = append(reply.Conversations, c)
		}
	}
	reply.TotalUnread = clamp(total)
	return reply, err
}

// readInbox returns the reply of list.lua and its header, at a position at which the rows hold exactly.
func (s *Store) readInbox(ctx context.Context, request listRequest) (header, redisx.Reply, error) {
	inbox := protocol.KindUser.Stream(request.user)
	for range maxConflicts {
		v, err := s.current(ctx, query{stream: inbox})
		if err != nil {
			return header{}, nil, err
		}
		expected := (request.limit + 2*len(request.except)) * rowBytes
		if request.hidden { // Those without a message all have one score, and so are read together.
			expected += int(v.configured) * rowBytes
		}
		r, err := runRead(ctx, expected, s.list, s.keys(inbox), request.args())
		if err != nil {
			return header{}, nil, err
		} else if r.Str(0) == "ahead" {
			continue
		}
		if h := decodeHeader(inbox, v.asOf.GetEpoch(), r.Str(0)); h.asOf.GetSeq() >= v.asOf.GetSeq() {
			return h, r, nil
		}
	}
	return header{}, nil, errConflicts
}

// groupConversations reads the rows of a user's groups. It leaves out those that the user's index has yet to drop.
func (s *Store) groupConversations(ctx context.Context, groups []Ref, inboxRows map[string]*row, inboxAsOf *protocol.Cursor) ([]*protocol.Conversation, error) {
	list := make([]*protocol.Conversation, len(groups))
	err := each(groups, func(i int) error {
		v, err := s.memberView(ctx, groups[i])
		if errors.Is(err, stream.ErrNoGroup) || errors.Is(err, stream.ErrNoMember) {
			return nil
		} else if err != nil {
			return err
		}
		r := v.rows[groupField]
		c := newConversation(groups[i], r, v.record, inboxRows[groups[i].inboxField()].groupFlags(v), v.asOf)
		if c.InboxAsOf = inboxAsOf; c.GetLastSeq() < v.joined {
			c.ActiveAt, c.LastSeq = v.joinedAt, 0
		}
		list[i] = c
		if mute := c.GetMuted(); v.mutes != mute { // Two changes at once, or a shard that went back in time, have left it behind.
			_ = s.raiseMember(ctx, v, groups[i].User, mark{}, &mute) // The next list tries again.
		}
		return nil
	})
	return slices.DeleteFunc(list, func(c *protocol.Conversation) bool { return c == nil }), err
}

func directConversation(ref Ref, r *row, asOf *protocol.Cursor) *protocol.Conversation {
	c := newConversation(ref, r, r.mark, r.flags, asOf)
	c.PeerReadSeq = r.peerRead
	return c
}

func newConversation(ref Ref, r *row, m mark, f flags, asOf *protocol.Cursor) *protocol.Conversation {
	return &protocol.Conversation{
		Id: ref.Name, Unread: clamp(r.unread(m)), ReadSeq: m.read, UnreadAfter: m.start, AsOf: asOf,
		ActiveAt: int64(r.activeAt), LastSeq: r.lastSeq(),
		Muted: f.has(muted), Pinned: f.has(pinned), Hidden: f.has(hidden), Blocked: f.has(blocked),
	}
}

func clamp(count uint64) uint32 { return uint32(min(count, math.MaxUint32)) }

// addLasts gives rows their last messages, and returns how many of the rows then fit in a page. That is at least one.
func (s *Store) addLasts(ctx context.Context, inboxAsOf *protocol.Cursor, rows []*protocol.Conversation) (fit int, err error) {
	// First all are read at once, as far as they are small: the inbox's in one call, and each group's in one.
	batches := [][]int{nil}
	for i, c := range rows {
		if c.GetLastSeq() > 0 && c.GetAsOf() == inboxAsOf {
			batches[0] = append(batches[0], i)
		} else if c.GetLastSeq() > 0 {
			batches = append(batches, []int{i})
		}
	}
	read := make([]bool, len(rows))
	lasts := make([]*stream.Entry, len(rows))
	err = each(batches, func(n int) error {
		var seqs []uint64
		var anchor *protocol.Cursor
		for _, i := range batches[n] {
			seqs, anchor = append(seqs, rows[i].GetLastSeq()), rows[i].GetAsOf()
		}
		found, err := s.readEntries(ctx, anchor, seqs, len(seqs)*lastBytes, nil)
		for j, e := range found.entries {
			read[batches[n][j]], lasts[batches[n][j]] = true, e
		}
		return err
	})
	if err != nil {
		return 0, err
	}

	bytes := 0
	for i, c := range rows {
		if !read[i] && c.GetLastSeq() > 0 {
			if lasts[i], err = s.readEntry(ctx, c.GetAsOf(), c.GetLastSeq()); err != nil {
				return 0, err
			}
		}
		if lasts[i] != nil {
			c.Last = lasts[i].Delivery()
		}
		if bytes += proto.Size(c); bytes > stream.MaxPageBytes && i > 0 {
			return i, nil
		}
	}
	return len(rows), nil
}
