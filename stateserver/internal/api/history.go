package api

import (
	"context"

	"connectrpc.com/connect"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

func (s backendServer) GetHistory(ctx context.Context, r *connect.Request[backend.GetHistoryRequest]) (*connect.Response[backend.GetHistoryResponse], error) {
	if _, _, err := protocol.ParseStream(r.Msg.GetStream()); err != nil {
		return nil, invalid("%v", err)
	}
	h, err := s.Streams.History(ctx, "", r.Msg.GetStream(), r.Msg.GetBeforeSeq(), r.Msg.GetLimit())
	if err != nil {
		return nil, err
	}
	entries, err := historyEntries(h.Entries)
	return connect.NewResponse(&backend.GetHistoryResponse{Entries: entries, More: h.More, Head: h.Head}), err
}

func (s backendServer) ReadStream(ctx context.Context, r *connect.Request[backend.ReadStreamRequest]) (*connect.Response[backend.ReadStreamResponse], error) {
	if _, _, err := protocol.ParseStream(r.Msg.GetStream()); err != nil {
		return nil, invalid("%v", err)
	}
	after := r.Msg.GetAfterSeq()
	h, err := s.Streams.After(ctx, r.Msg.GetStream(), after, r.Msg.GetLimit())
	if err != nil {
		return nil, err
	}
	first := h.Head.GetSeq() + 1
	if len(h.Entries) > 0 {
		first = h.Entries[0].Cursor.GetSeq()
	}
	entries, err := historyEntries(h.Entries)
	return connect.NewResponse(&backend.ReadStreamResponse{Entries: entries, More: h.More, Head: h.Head, Truncated: first > after+1}), err
}

func historyEntries(entries []*stream.Entry) ([]*backend.HistoryEntry, error) {
	decoded := make([]*backend.HistoryEntry, len(entries))
	for i, e := range entries {
		var err error
		if decoded[i], err = historyEntry(e.Delivery()); err != nil {
			return nil, err
		}
	}
	return decoded, nil
}

func historyEntry(delivery *protocol.Command) (entry *backend.HistoryEntry, err error) {
	entry = &backend.HistoryEntry{Cursor: delivery.GetCursor()}
	switch delivery.GetType() {
	case protocol.CommandType_MESSAGE:
		entry.Content = &backend.HistoryEntry_Message{Message: &protocol.MessageCommand{}}
		err = proto.Unmarshal(delivery.GetData(), entry.GetMessage())
	case protocol.CommandType_MEMBERSHIP:
		entry.Content = &backend.HistoryEntry_Membership{Membership: &protocol.Membership{}}
		err = proto.Unmarshal(delivery.GetData(), entry.GetMembership())
	case protocol.CommandType_EVENT:
		entry.Content = &backend.HistoryEntry_Event{Event: &protocol.Event{}}
		err = proto.Unmarshal(delivery.GetData(), entry.GetEvent())
	default: // a later release wrote it
	}
	if err != nil {
		return nil, status.Errorf(codes.DataLoss, "the entry at seq %d cannot be read", delivery.GetCursor().GetSeq())
	}
	return entry, nil
}
