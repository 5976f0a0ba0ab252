package api

import (
	"context"

	"connectrpc.com/connect"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/messaging"
)

// batchConcurrency is how many receivers of a batch are served at once.
const batchConcurrency = 256

// backendServer implements the service. Its methods are described in backend.proto.
type backendServer struct{ Deps }

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

func checkBatch(field string, size int) error {
	switch {
	case size == 0:
		return invalid("%s is empty", field)
	case size > backend.MaxBatch:
		return invalid("the batch is too large: %s has %d elements, and the limit is %d", field, size, backend.MaxBatch)
	}
	return nil
}

func (s backendServer) Send(ctx context.Context, r *connect.Request[backend.SendRequest]) (*connect.Response[backend.SendResponse], error) {
	if r.Msg.GetMessage() == nil {
		return nil, invalid("message is missing")
	}
	sent, err := s.Messages.Send(ctx, r.Msg.GetMessage())
	return connect.NewResponse(&backend.SendResponse{Cursor: sent.Receiver}), err
}

func (s backendServer) BatchSend(ctx context.Context, r *connect.Request[backend.BatchSendRequest]) (*connect.Response[backend.BatchSendResponse], error) {
	messages := r.Msg.GetMessages()
	if err := checkBatch("messages", len(messages)); err != nil {
		return nil, err
	}
	byStream := map[string][]int{}
	for i, m := range messages {
		stream, err := messaging.Validate(m)
		if err != nil {
			return nil, invalid("messages[%d]: %s", i, status.Convert(err).Message())
		}
		byStream[stream] = append(byStream[stream], i)
	}
	// Check that the groups exist before anything is sent, as for any other bad input.
	for stream, indexes := range byStream {
		if messages[indexes[0]].GetConversationType() == protocol.ConversationGroup {
			if _, err := s.Streams.Audience(ctx, stream, ""); err != nil {
				return nil, status.Errorf(status.Code(err), "messages[%d]: %s", indexes[0], status.Convert(err).Message())
			}
		}
	}

	results := make([]*backend.SendResult, len(messages))
	var senders errgroup.Group
	senders.SetLimit(batchConcurrency)
	for _, indexes := range byStream {
		senders.Go(func() error {
			var err error // After a failure the stream's later messages fail too, so that a retry keeps their order.
			for _, i := range indexes {
				var sent messaging.Sent
				if err == nil {
					sent, err = s.Messages.Send(ctx, messages[i])
				}
				outcome := status.Convert(err)
				results[i] = &backend.SendResult{Cursor: sent.Receiver, Code: int32(outcome.Code()), Msg: outcome.Message()}
			}
			return nil
		})
	}
	return connect.NewResponse(&backend.BatchSendResponse{Results: results}), senders.Wait()
}

var errNoTopic = invalid("only a topic can have a snapshot")

func (s backendServer) PutSnapshot(ctx context.Context, r *connect.Request[backend.PutSnapshotRequest]) (*connect.Response[backend.PutSnapshotResponse], error) {
	watermark, data := r.Msg.GetCursor(), r.Msg.GetData()
	switch kind, _, err := protocol.ParseStream(watermark.GetStream()); {
	case err != nil:
		return nil, invalid("the watermark's %v", err)
	case kind != protocol.KindTopic:
		return nil, errNoTopic
	case watermark.GetEpoch() == "":
		return nil, invalid("the watermark has no epoch; pass a cursor from Send or GetHistory")
	case len(data) > protocol.MaxSnapshotBytes:
		return nil, invalid("the snapshot is too large: it has %d bytes, and the limit is %d", len(data), protocol.MaxSnapshotBytes)
	}
	return connect.NewResponse(&backend.PutSnapshotResponse{}), s.Streams.PutSnapshot(ctx, watermark, data)
}

func (s backendServer) GetSnapshot(ctx context.Context, r *connect.Request[backend.GetSnapshotRequest]) (*connect.Response[backend.GetSnapshotResponse], error) {
	switch kind, _, err := protocol.ParseStream(r.Msg.GetStream()); {
	case err != nil:
		return nil, invalid("%v", err)
	case kind != protocol.KindTopic:
		return nil, errNoTopic
	}
	snapshot, err := s.Streams.GetSnapshot(ctx, r.Msg.GetStream(), !r.Msg.GetOmitData())
	return connect.NewResponse(&backend.GetSnapshotResponse{
		Cursor: snapshot.Watermark, Data: snapshot.Data, Head: snapshot.Head, Usable: snapshot.Usable, HistoryUsed: snapshot.HistoryUsed,
	}), err
}
