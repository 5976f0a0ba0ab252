version: v2
plugins:
  - local: bin/protoc-gen-go
    out: .
    opt: module=github.com/holdfast-im/holdfast
  - local: bin/protoc-gen-go-grpc
    out: .
    opt: module=github.com/holdfast-im/holdfast
  - local: bin/protoc-gen-connect-go
    out: .
    opt: module=github.com/holdfast-im/holdfast
    types: [holdfast.backend.v1]
