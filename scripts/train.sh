#!/usr/bin/env bash
# Usage: train.sh baseline|share-equal|stack-hidden DIR [FLAG...]
# Train Transformer base on DIR/data-bin, with checkpoints in DIR/SYSTEM/checkpoints. Run it again to resume.
# Flags go to fairseq-train, and override the ones here. Environment: SRC and TGT (zh, en).
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
usage 2 "$@"
case $1 in
baseline) arch=transformer ;;
share-equal | stack-hidden) arch=transformer_${1/-/_} ;;
*) usage 9 ;;
esac

exec fairseq-train "$2/data-bin" --user-dir fairseq_syntax --save-dir "$2/$1/checkpoints" \
    -s "$SRC" -t "$TGT" --task syntax_translation --criterion syntax_translation_loss --arch $arch \
    --share-decoder-input-output-embed --label-smoothing 0.1 \
    --optimizer adam --adam-betas '(0.9, 0.98)' --lr 0.0007 --lr-scheduler inverse_sqrt --warmup-updates 4000 \
    --max-tokens 5000 --update-freq 3 --max-epoch 30 --keep-last-epochs 5 "${@:3}"
