#!/usr/bin/env bash
# Usage: train-parser.sh TRAIN VALID DIR [FLAG...]
# Train the stand-alone parser on two UTF-8 CoNLL files, and pack and calibrate the best as DIR/model.
# Its size and schedule are those that `fairseq-syntax train` chooses for the treebank.
# Flags go to fairseq-train, and override those. Environment: SRC (zh), and UPDATES for another length.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
usage 3 "$@"
dir=$3

mkdir -p "$dir/data"
gzip -cdf <"$1" >"$dir/data/train.conllu"
gzip -cdf <"$2" >"$dir/data/valid.conllu"
chosen=$(setting parser-flags "$dir/data/train.conllu" ${UPDATES:+--updates "$UPDATES"})
read -ra flags <<<"$chosen"
fairseq-train "$dir/data" --user-dir fairseq_syntax --save-dir "$dir/checkpoints" "${flags[@]}" \
    --distributed-world-size 1 --num-workers 0 "${@:4}"
fairseq-syntax pack "$dir/checkpoints/checkpoint_best.pt" --lang "$SRC" --out "$dir/model"
fairseq-syntax calibrate "$dir/model" --gold "$dir/data/valid.conllu"
