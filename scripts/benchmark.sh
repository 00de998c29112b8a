#!/usr/bin/env bash
# Install if need be, then time this package against its peers. See --help and docs/performance.md.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
"$root/scripts/setup.sh"
export PATH="$root/.venv/bin:$PATH" PYTHONPATH="$root:$root/.venv/peers"
# Apart from the product's packages, and without the large ones that SuPar needs only for other features.
[[ -d $root/.venv/peers ]] || python -m pip install --quiet --disable-pip-version-check --no-deps \
    --target "$root/.venv/peers" supar==1.1.4 dill nltk defusedxml psutil
exec python -m benchmarks "$@"
