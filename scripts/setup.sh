#!/usr/bin/env bash
# Make .venv in the checkout, or bring it up to date. PYTHON names the interpreter (default: python3).
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

wanted=$(pwd -P | cat - pyproject.toml constraints.txt fairseq_syntax_compat.pth | cksum)
[[ -f .venv/installed && $(<.venv/installed) == "$wanted" ]] && exit

# Neither the pinned torch nor the pip below runs on a later Python.
if ! "${PYTHON:-python3}" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))'; then
    echo "error: this script needs Python 3.11 to 3.14: name one in PYTHON, or install with uv as in README.md" >&2
    exit 1
fi

echo "Installing into $PWD/.venv. Building fairseq takes a few minutes, and needs a C++ compiler." >&2
"${PYTHON:-python3}" -m venv .venv
# Later pips refuse the metadata of omegaconf 2.0, which fairseq needs.
.venv/bin/python -m pip install --quiet pip==24.0
.venv/bin/python -m pip install --quiet --disable-pip-version-check --no-compile \
    --constraint constraints.txt --editable '.[dev]'
# pip would compile on one core, and thousands of files that are never imported. Some are not Python 3.
.venv/bin/python -m compileall -qq -j 0 -x '/(tests|transformers/models)/' .venv/lib >/dev/null 2>&1 || true
echo "$wanted" >.venv/installed
