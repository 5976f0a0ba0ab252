package api

import (
	"cmp"
	"context"

	"connectrpc.com/connect"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/stateserver/internal/archive"
	"github.com/holdfast-im/holdfast/stateserver/internal/budget"
)

const (
	defaultFeedPage, maxFeedPage = 500, 5000
	maxExportPage                = 500
)

func (s backendServer) ReadFeed(ctx context.Context, r *connect.Request[backend.ReadFeedRequest]) (*connect.Response[backend.ReadFeedResponse], error) {
	if s.Archive == nil {
		return nil, status.Error(codes.FailedPrecondition, "the feed needs an archive: start the StateServers with --archive")
	}
	page, err := budget.Read(ctx, nil, archive.FeedPageBytes, func() (archive.FeedPage, int, error) {
		page, err := s.Archive.Feed(ctx, r.Msg.GetPageToken(), int(min(cmp.Or(r.Msg.GetLimit(), defaultFeedPage), maxFeedPage)))
		size := 0
		for _, e := range page.Entries {
			size += len(e.Data)
		}
		return page, size, err
	})
	if err != nil {
		return nil, err
	}
	entries, err := historyEntries(page.Entries)
	return connect.NewResponse(&backend.ReadFeedResponse{Entries: entries, NextPageToken: page.Next, Deleted: page.Deleted, Truncated: page.Truncated}), err
}

func (s backendServer) ExportUser(ctx context.Context, r *connect.Request[backend.ExportUserRequest]) (*connect.Response[backend.ExportUserResponse], error) {
	if err := checkID("user_id", r.Msg.GetUserId()); err != nil {
		return nil, err
	}
	page, err := s.Users.Export(ctx, r.Msg.GetUserId(), r.Msg.GetPageToken(), int(min(cmp.Or(r.Msg.GetLimit(), maxExportPage), maxExportPage)))
	if err = cmp.Or(err, addLastMessages(page.Conversations)); err != nil {
		return nil, err
	}
	entries, err := historyEntries(page.Entries)
	return connect.NewResponse(&backend.ExportUserResponse{Entries: entries, NextPageToken: page.Next, Conversations: page.Conversations}), err
}

func (s backendServer) EraseUser(ctx context.Context, r *connect.Request[backend.EraseUserRequest]) (*connect.Response[backend.EraseUserResponse], error) {
	if err := checkID("user_id", r.Msg.GetUserId()); err != nil {
		return nil, err
	}
	done, err := s.Users.Erase(ctx, r.Msg.GetUserId())
	return connect.NewResponse(&backend.EraseUserResponse{Done: done}), err
}
