#!/usr/bin/env bash
# Install if need be, then train and score the three systems on a synthetic sample, in runs/demo.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
"$root/scripts/setup.sh"
exec "$root/.venv/bin/fairseq-syntax" demo "$@"
