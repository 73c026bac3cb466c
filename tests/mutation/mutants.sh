#!/usr/bin/env bash
# Runs cargo-mutants on the election core, and fails if the scenarios miss a mutant.
# Arguments go to cargo-mutants: `--file src/election/lease.rs` tries one file.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=tests/mutation/scratch.sh
source tests/mutation/scratch.sh

mapfile -t equivalent < <(grep -v -E '^(#|$)' tests/mutation/equivalent.txt)
make_scratch target/mutants
cd target/mutants

# The core and its scenarios form one crate, so that a mutant costs one incremental build.
mv tests/scenarios/* src/
mv tests/simulation/world src/
rm -r tests
sed -e '/^#\[path/d' -e 's/^mod /#[cfg(test)] mod /' -e 's/^#\[cfg(test)\] mod election/mod election/' src/main.rs >src/lib.rs
rm src/main.rs

cargo mutants --in-place --no-shuffle --timeout 30 --cap-lints true \
    "${equivalent[@]/#/--exclude-re=}" "$@" -- --lib
