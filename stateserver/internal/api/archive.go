package api

import (
	"context"

	"connectrpc.com/connect"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-im/holdfast/api/backend"
)

func (backendServer) ReadFeed(context.Context, *connect.Request[backend.ReadFeedRequest]) (*connect.Response[backend.ReadFeedResponse], error) {
	return nil, status.Error(codes.Unimplemented, "ReadFeed")
}

func (backendServer) ExportUser(context.Context, *connect.Request[backend.ExportUserRequest]) (*connect.Response[backend.ExportUserResponse], error) {
	return nil, status.Error(codes.Unimplemented, "ExportUser")
}

func (backendServer) EraseUser(context.Context, *connect.Request[backend.EraseUserRequest]) (*connect.Response[backend.EraseUserResponse], error) {
	return nil, status.Error(codes.Unimplemented, "EraseUser")
}
