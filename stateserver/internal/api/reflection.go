package api

import (
	"net/http"

	"google.golang.org/grpc"
	"google.golang.org/grpc/reflection"

	"github.com/holdfast-im/holdfast/api/backend"
)

// newReflection returns a handler for both versions of gRPC reflection, and the paths that it is to serve.
func newReflection() (paths []string, handler http.Handler) {
	server := grpc.NewServer()
	reflection.Register(server)
	for service := range server.GetServiceInfo() {
		paths = append(paths, "/"+service+"/")
	}
	// Reflection lists the services of its own server. No call reaches this one, as its path is not among the above.
	backend.RegisterBackendServer(server, backend.UnimplementedBackendServer{})
	return paths, server
}
