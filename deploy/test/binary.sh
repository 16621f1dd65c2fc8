#!/usr/bin/env bash
# Prints the path of the binary to test: $PODBELL, or else a fresh debug build.
set -euo pipefail

if [[ -n ${PODBELL:-} ]]; then
  realpath "$PODBELL"
else
  cd "$(dirname "$0")/../.."
  cargo build --locked --bin podbell --message-format json-render-diagnostics | jq -r '.executable // empty'
fi
