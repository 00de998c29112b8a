#!/usr/bin/env bash
# Usage: train-parser.sh TRAIN VALID DIR [FLAG...]
# Train the stand-alone parser on two UTF-8 CoNLL files, and pack and calibrate the best as DIR/model.
# Flags go to fairseq-train, and override the ones here. Environment: SRC (zh), UPDATES (2400).
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
usage 3 "$@"
dir=$3 updates=${UPDATES:-2400}

mkdir -p "$dir/data"
gzip -cdf <"$1" >"$dir/data/train.conllu"
gzip -cdf <"$2" >"$dir/data/valid.conllu"
fairseq-train "$dir/data" --user-dir fairseq_syntax --save-dir "$dir/checkpoints" \
    --task dependency_parsing --arch biaffine_parser --criterion dependency_parsing_loss \
    --parser-lstm-dim 200 --parser-arc-dim 256 --parser-label-dim 64 \
    --optimizer adam --adam-betas '(0.9, 0.9)' --lr 0.002 --clip-norm 5 --max-tokens 1000 \
    --lr-scheduler polynomial_decay --warmup-updates 50 --total-num-update "$updates" --max-update "$updates" \
    --best-checkpoint-metric las --maximize-best-checkpoint-metric --no-epoch-checkpoints \
    --distributed-world-size 1 --num-workers 0 "${@:4}"
fairseq-syntax pack "$dir/checkpoints/checkpoint_best.pt" --lang "$SRC" --out "$dir/model"
fairseq-syntax calibrate "$dir/model" --gold "$dir/data/valid.conllu"
