#!/usr/bin/env bash
# Install if need be, then run the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
scripts/setup.sh
# The tests start many processes, and each would compile the package anew.
unset PYTHONDONTWRITEBYTECODE
exec .venv/bin/pytest --numprocesses auto --maxprocesses 8 --dist loadfile "$@"
