package stateserver_test

import (
	"slices"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
)

func TestBackendReflection(t *testing.T) {
	const service = "holdfast.backend.v1.Backend"
	s := newCluster(t).server(nil)
	conn, err := grpc.NewClient("passthrough:///"+s.apiAddr,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	ok(t, err)
	defer conn.Close()

	// The messages of the two versions are the same on the wire.
	for _, version := range []string{"v1", "v1alpha"} {
		t.Run(version, func(t *testing.T) {
			open := func(key string) grpc.ClientStream {
				stream, err := conn.NewStream(metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+key),
					&grpc.StreamDesc{ClientStreams: true, ServerStreams: true},
					"/grpc.reflection."+version+".ServerReflection/ServerReflectionInfo")
				ok(t, err)
				return stream
			}
			fails(t, open("another key").RecvMsg(new(reflection.ServerReflectionResponse)), codes.Unauthenticated, "API key")

			stream := open(apiKey)
			ask := func(request *reflection.ServerReflectionRequest) *reflection.ServerReflectionResponse {
				response := new(reflection.ServerReflectionResponse)
				ok(t, stream.SendMsg(request))
				ok(t, stream.RecvMsg(response))
				return response
			}
			var listed []string
			for _, s := range ask(&reflection.ServerReflectionRequest{
				MessageRequest: &reflection.ServerReflectionRequest_ListServices{},
			}).GetListServicesResponse().GetService() {
				listed = append(listed, s.GetName())
			}
			slices.Sort(listed)
			equal(t, "services", listed,
				[]string{"grpc.reflection.v1.ServerReflection", "grpc.reflection.v1alpha.ServerReflection", service})

			var files descriptorpb.FileDescriptorSet
			for _, encoded := range ask(&reflection.ServerReflectionRequest{
				MessageRequest: &reflection.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: service},
			}).GetFileDescriptorResponse().GetFileDescriptorProto() {
				file := new(descriptorpb.FileDescriptorProto)
				ok(t, proto.Unmarshal(encoded, file))
				files.File = append(files.File, file)
			}
			registry, err := protodesc.NewFiles(&files) // This fails if an imported file is missing.
			ok(t, err)
			ok(t, errOf(registry.FindDescriptorByName(service+".Send")))
		})
	}
}
