#!/usr/bin/env bash
# Usage: evaluate.sh SYSTEM DIR SOURCE REFERENCE... [OPTION...]
# Translate raw SOURCE into DIR/SYSTEM/NAME.out and score it. Options go to `fairseq-syntax score`.
# Unless DIR/SYSTEM/model is there, it is first made from the mean of the kept epochs' checkpoints.
# Environment: SRC and TGT (zh, en), ENCODING (utf-8), and PACK for options of `fairseq-syntax pack`:
# it must repeat any that words.sh had, as in PACK='--source-simplify'.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
usage 4 "$@"
dir=$2 run=$2/$1 source_file=$3

if [[ ! -d $run/model ]]; then
    checkpoints=("$run"/checkpoints/checkpoint[0-9]*.pt)
    [[ -f ${checkpoints[0]} ]] || checkpoints=("$run/checkpoints/checkpoint_last.pt")
    read -ra options <<<"${PACK:-}"
    fairseq-syntax pack "${checkpoints[@]}" --data-bin "$dir/data-bin" --out "$run/model" ${options[@]+"${options[@]}"} \
        --subwords "$(subword_model "$dir/subwords" "$SRC")" "$(subword_model "$dir/subwords" "$TGT")"
elif [[ $run/checkpoints/checkpoint_last.pt -nt $run/model ]]; then
    echo "warning: $run/model is older than the checkpoints: remove it to make a new one" >&2
fi
output=$run/${source_file##*/}.out
fairseq-syntax translate "$run/model" --keep-segments --input "$source_file" --output "$output" --encoding "$ENCODING"
fairseq-syntax score "$output" --source "$source_file" --encoding "$ENCODING" --hyp-encoding utf-8 --ref "${@:4}"
