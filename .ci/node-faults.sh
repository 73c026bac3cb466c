#!/usr/bin/env bash
# The faults that tests/kubernetes/run.py asks for, on the cluster of with-kubernetes.sh.
set -euo pipefail

# In the cluster's network namespace only: anywhere else, the rules would hit the host.
ip link show pods0 > /dev/null

drop() {
  local hook match
  nft add table ip fault
  for hook in input forward; do
    nft "add chain ip fault $hook { type filter hook $hook priority 0; }"
    for match in "$@"; do nft "add rule ip fault $hook $match drop"; done
  done
}

case $1 in
  signal) ctr task kill --all --signal "$2" "$3" ;;
  isolate) drop "ip saddr $2" "ip daddr $2" ;;
  stop-api) drop "tcp dport 6443" ;;
  heal) nft delete table ip fault ;;
  *) echo "unknown fault: $1" >&2 && exit 2 ;;
esac
