version: v2
clean: true
plugins:
  - local: protoc-gen-es
    out: proto/gen
    include_imports: true
    opt: [target=ts, import_extension=js]
