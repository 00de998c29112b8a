#!/usr/bin/env bash
# Usage: binarize.sh DIR
# Make DIR/data-bin from train, valid and, if it is there, test in DIR/subwords.
# Environment: SRC and TGT (zh, en).
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/common.sh"
usage 1 "$@"
text=$1/subwords

splits=(--train "$text/train" --valid "$text/valid")
if [[ -f $text/test.$SRC ]]; then splits+=(--test "$text/test"); fi
fairseq-syntax binarize "${splits[@]}" --out "$1/data-bin" -s "$SRC" -t "$TGT"
