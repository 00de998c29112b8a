#!/usr/bin/env bash
# Usage: test-installs.sh DIR [oldest|newest]...
# Install this checkout with uv, as the README says, into fresh environments DIR/oldest and DIR/newest, and use each.
# oldest has every lower bound in pyproject.toml, and newest the latest releases that it allows.
# Each downloads a CUDA build of torch, about 3 GB. UV_TORCH_BACKEND=cpu takes the small one.
# Environment: OLDEST_PYTHON and NEWEST_PYTHON (3.11, 3.15), each a version or a path.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
if [[ $# == 0 || $1 == -* ]]; then
    sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" >&2
    exit 2
fi
dir=$(mkdir -p "$1" && cd "$1" && pwd)
shift
(($#)) || set -- oldest newest
# Only the installed package may be found.
unset PYTHONPATH

# "torch>=2.6,<2.17" gives torch==2.6.*, and "numpy>=2" numpy==2.0.*
lower_bounds() {
    sed -n '/^dependencies/,/^dev /p' "$root/pyproject.toml" | grep -oE '[A-Za-z0-9_-]+>=[0-9.]+' |
        sed -E 's/>=([0-9]+)$/>=\1.0/; s/>=/==/; s/$/.*/'
}

install() {
    uv venv --quiet --clear --python "$2" "$1"
    source "$1/bin/activate"
    cd "$root"
    # Without --reinstall-package, uv would take its cached build of an earlier state of the checkout.
    uv pip install --quiet '.[ctranslate2,transformers]' --reinstall-package fairseq-syntax "${@:3}"
}

use() {
    mkdir "$VIRTUAL_ENV/trial"
    cd "$VIRTUAL_ENV/trial"
    fairseq-syntax demo --out demo --set train.max_update=300
    local model=demo/systems/share-equal/seed1/model
    printf '%s\n' 我昨天阅读了报纸。 老师明天在学校帮助学生。 >source
    fairseq-syntax parse $model --input source | grep -q HeadProb
    fairseq-syntax translate $model --input source | tee expected
    (($(grep -c . expected) == 2))
    for format in fairseq ctranslate2; do
        fairseq-syntax export $model --to $format --out $format
        fairseq-syntax translate $format --input source --beam 1 >$format.out
    done
    diff fairseq.out ctranslate2.out
    fairseq-syntax doctor
}

for name; do
    (
        case $name in
        oldest) install "$dir/oldest" "${OLDEST_PYTHON:-3.11}" --constraints <(lower_bounds) ;;
        newest) install "$dir/newest" "${NEWEST_PYTHON:-3.15}" ;;
        *) echo "error: $name is neither oldest nor newest" >&2 && exit 2 ;;
        esac
        use
    )
    echo "$name: passed"
done
