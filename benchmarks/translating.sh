#!/usr/bin/env bash
# Raw Chinese to raw English with the usual tools: MODEL_DIR INPUT [fairseq-interactive's flags]
set -euo pipefail
model=$1 input=$2
shift 2
python -m jieba --quiet --delimiter ' ' "$input" |
    subword-nmt apply-bpe --codes "$model/source.codes" |
    fairseq-interactive "$model" --path "$model/model.pt" -s zh -t en --beam 5 --post-process \
        --buffer-size 2000 --batch-size 64 "$@" |
    sed -n 's/^D-[0-9]*\t[^\t]*\t//p' |
    sacremoses --quiet --language en detokenize
