#!/usr/bin/env bash
# Usage: words.sh SOURCE TARGET SPLIT DIR [SOURCE OPTION...]
# Segment a raw parallel text into DIR/words/SPLIT.zh and .en. For the splits train and valid,
# empty and over-long pairs are dropped; any other split keeps every line.
# Options go to `fairseq-syntax segment` for the source, such as --simplify or --segmenter spaces.
# Environment: SRC and TGT (zh, en), ENCODING (utf-8), MAX_WORDS (250), and TARGET_OPTIONS for the
# target's options, as in TARGET_OPTIONS='--segmenter spaces'.
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/common.sh"
usage 4 "$@"
source_file=$1 target_file=$2 split=$3 dir=$4
read -ra target_options <<<"${TARGET_OPTIONS:-}"

mkdir -p "$dir/words"
scratch=$(mktemp -d "$dir/.partial-XXXXXX")
trap 'rm -rf "$scratch"' EXIT

fairseq-syntax extract "$source_file" "$target_file" --out "$scratch/raw" -s "$SRC" -t "$TGT" --encoding "$ENCODING"
fairseq-syntax segment --lang "$SRC" --input "$scratch/raw.$SRC" --output "$scratch/words.$SRC" "${@:5}"
fairseq-syntax segment --lang "$TGT" --input "$scratch/raw.$TGT" --output "$scratch/words.$TGT" \
    ${target_options[@]+"${target_options[@]}"}
if [[ $split == train || $split == valid ]]; then
    fairseq-syntax clean "$scratch/words.$SRC" "$scratch/words.$TGT" --out "$dir/words/$split" \
        -s "$SRC" -t "$TGT" --max-words "${MAX_WORDS:-250}"
else
    for lang in "$SRC" "$TGT"; do mv "$scratch/words.$lang" "$dir/words/$split.$lang"; done
fi
