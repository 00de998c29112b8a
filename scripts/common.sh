# Sourced by the other scripts: strict mode, the checkout's programs, `usage` and `setting`.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
SRC=${SRC:-zh}
TGT=${TGT:-en}
ENCODING=${ENCODING:-utf-8}

command -v fairseq-syntax >/dev/null || PATH="$ROOT/.venv/bin:$PATH"
if ! command -v fairseq-syntax >/dev/null; then
    echo "error: fairseq-syntax is not installed: run $ROOT/scripts/setup.sh" >&2
    exit 1
fi

# usage COUNT "$@": with fewer arguments than COUNT, or --help, print the script's opening comment and stop.
usage() {
    local code=2
    if [[ ${2:-} == -h || ${2:-} == --help ]]; then code=0; elif (($# > $1)); then return; fi
    sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" >&2
    exit $code
}

# setting NAME ARGUMENT...: print what `fairseq-syntax train` would choose. settings.py lists the names.
setting() {
    # The Python that has the package stands beside the program, unless pip installed that for one user.
    local python
    python=$(dirname "$(realpath "$(command -v fairseq-syntax)")")/python
    [[ -x $python ]] || python=python3
    "$python" "$ROOT/scripts/settings.py" "$@"
}

# subword_model DIR LANG: the file that preprocess/subwords.sh learnt.
subword_model() {
    if [[ -f $1/$2.model ]]; then echo "$1/$2.model"; else echo "$1/$2.codes"; fi
}
