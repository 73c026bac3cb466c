#!/usr/bin/env bash
# Runs the simulator, optimized, on a range of seeds, or prints the timeline of one seed.
set -euo pipefail
seeds=${1:?usage: tests/simulation/run.sh FIRST..END | SEED}
cd "$(dirname "$0")/../.."
# shellcheck source=tests/mutation/scratch.sh
source tests/mutation/scratch.sh

make_scratch target/simulation
cd target/simulation
SIM_SEEDS=$seeds cargo test --quiet --release --test simulation seeds -- --nocapture
