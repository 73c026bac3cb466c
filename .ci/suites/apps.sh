#!/usr/bin/env bash
# The Python, Go and Rust examples against real nodes, and `electd run` as PID 1. Needs root.
set -euo pipefail

packages=(golang-go golang-google-grpc-dev golang-google-protobuf-dev golang-golang-x-sys-dev
  protobuf-compiler protoc-gen-go protoc-gen-go-grpc util-linux)
if ! dpkg --status "${packages[@]}" > /dev/null 2>&1; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${packages[@]}"
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
protos=(electd/v1/election.proto electd/v1/types.proto)
export EXAMPLES=$work/bin
mkdir -p "$EXAMPLES" "$work/python" "$work/go/src/client"

python3 -m venv "$work/venv"
"$work/venv/bin/pip" install --quiet grpcio-tools mypy mypy-protobuf ruff types-grpcio
PATH=$work/venv/bin:$PATH python -m grpc_tools.protoc -I proto --python_out="$work/python" \
  --grpc_python_out="$work/python" --mypy_out="$work/python" --mypy_grpc_out="$work/python" "${protos[@]}"
"$work/venv/bin/ruff" check --no-cache examples/python
"$work/venv/bin/ruff" format --no-cache --check examples/python
MYPYPATH=$work/python "$work/venv/bin/mypy" --strict --cache-dir=/dev/null examples/python
printf '#!/bin/sh\nPYTHONPATH=%q exec %q %q "$@"\n' \
  "$work/python" "$work/venv/bin/python" "$PWD/examples/python/client.py" > "$EXAMPLES/python"
chmod +x "$EXAMPLES/python"

# Debian ships Go libraries as a GOPATH.
export GO111MODULE=off GOPATH=$work/go:/usr/share/gocode
into=$(printf 'M%s=client/electdv1,' "${protos[@]}")
protoc -I proto --go_out="${into%,}:$work/go/src" --go-grpc_out="${into%,}:$work/go/src" "${protos[@]}"
cp examples/go/main.go "$work/go/src/client"
diff examples/go/main.go <(gofmt examples/go/main.go)
go vet client
go build -o "$EXAMPLES/go" client

cargo build --locked --example campaign --example embed
cp "${CARGO_TARGET_DIR:-target}"/debug/examples/{campaign,embed} "$EXAMPLES"
cargo test --locked --test examples
