#!/usr/bin/env bash
# Usage: gold-trees.sh TREEBANK SCHEME SPLIT DIR [OPTION...]
# Add a treebank of other sentences to DIR/data-bin, as the split train or valid of its annotation SCHEME.
# Options go to `fairseq-syntax binarize-trees`, such as --simplify.
# Environment: SRC and TGT (zh, en), ENCODING (utf-8).
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/common.sh"
usage 4 "$@"

fairseq-syntax binarize-trees "$4/data-bin" --gold --trees "$1" --scheme "$2" --split "$3" --encoding "$ENCODING" \
    --subword-model "$(subword_model "$4/subwords" "$SRC")" -s "$SRC" -t "$TGT" "${@:5}"
