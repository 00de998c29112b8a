#!/usr/bin/env bash
# Install if need be, then time this package against its peers. See --help and docs/performance.md.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
"$root/scripts/setup.sh"
PYTHONPATH="$root" PATH="$root/.venv/bin:$PATH" exec python -m benchmarks "$@"
