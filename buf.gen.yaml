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
  # Codecs without reflection, for what the two tiers exchange and for the messages of the hot path.
  - local: bin/protoc-gen-go-vtproto
    out: .
    opt: [module=github.com/holdfast-im/holdfast, features=marshal+unmarshal+size]
    types:
      - holdfast.state.v1.CallBatch
      - holdfast.state.v1.AnswerBatch
      - holdfast.state.v1.PushBatch
      - holdfast.protocol.v1.Command
      - holdfast.protocol.v1.MessageCommand
      - holdfast.protocol.v1.LoginReply
      - holdfast.protocol.v1.Begin
  # The backend API's JSON form, which hack/tools/openapi makes into api/backend/openapi.json.
  - local: bin/protoc-gen-openapiv2
    out: bin/openapi
    opt:
      - generate_unbound_methods=true
      - json_names_for_fields=false
      - openapi_naming_strategy=simple
      - simple_operation_ids=true
      - disable_default_errors=true
      - use_allof_for_refs=true
      - omit_array_item_type_when_ref_sibling=true
    types: [holdfast.backend.v1.Backend]
