version: v2
clean: true
inputs:
  - directory: ../../api/proto
    types: [holdfast.protocol.v1]
plugins:
  - local: node_modules/.bin/protoc-gen-es
    out: src/gen
    opt: [target=ts, import_extension=js]
