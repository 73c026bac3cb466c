#!/usr/bin/env bash
# The election core alone: more seeds than `cargo test` runs, and proof that the checks can fail.
set -euo pipefail

tests/simulation/run.sh 0..30000
tests/mutation/sabotage.sh
