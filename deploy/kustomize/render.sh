#!/usr/bin/env bash
# Prints electd.yaml: the chart with its default values, but no Secret and no hook.
set -euo pipefail

echo "# Made from the Helm chart by render.sh. Change the chart, not this file."
helm template electd "$(dirname "$0")/../helm/electd" --no-hooks \
  --set auth.existingSecret=electd,peerTls.existingSecret=electd | grep -v '^# Source: '
