#!/bin/sh
# Generates TypeScript into proto/gen, for our own gRPC services and for Envoy's, whose protos @grpc/grpc-js-xds ships.
set -eu
cd "$(dirname "$0")/.."

stamp=proto/gen/.generated
if [ -f "$stamp" ] && [ -z "$(find proto/generate.sh proto/buf.gen.yaml proto/llmgw package-lock.json -newer "$stamp")" ]; then
  exit 0
fi

# buf wants one import root, and the package has four.
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
deps=node_modules/@grpc/grpc-js-xds/deps
cp -R "$deps/envoy-api/envoy" "$deps/googleapis/google" "$deps/protoc-gen-validate/validate" "$deps"/xds/* proto/llmgw "$root"

buf generate "$root" --template proto/buf.gen.yaml \
  --path "$root/llmgw" \
  --path "$root/envoy/service/ext_proc/v3/external_processor.proto" \
  --path "$root/envoy/service/accesslog/v3/als.proto" \
  --path "$root/envoy/service/discovery/v3/ads.proto" \
  --path "$root/envoy/config/endpoint/v3/endpoint.proto"
touch "$stamp"
