#!/usr/bin/env bash
# Formatting, lints, dependencies, and the API's compatibility with its baseline.
set -euo pipefail

cargo fmt --check
cargo clippy --locked --all-targets -- -D warnings
RUSTDOCFLAGS="-D warnings" cargo doc --locked --no-deps --lib
cargo deny --locked check --config .ci/deny.toml bans sources
buf lint proto
buf format --diff --exit-code proto
buf breaking proto --against tests/fixtures/api.binpb
git grep -lz '^#!/.*sh$' -- ':!*.md' ':!*.rs' | xargs -0 shellcheck --external-sources
