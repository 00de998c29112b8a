#!/usr/bin/env bash
# Usage: subwords.sh DIR [SIZE] [bpe|sentencepiece]
# Learn a subword model for each language from DIR/words/train, and apply it to every split there.
# Models and text go to DIR/subwords. SIZE is merges or subwords (32000). Environment: SRC and TGT (zh, en).
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/common.sh"
usage 1 "$@"
dir=$1 size=${2:-32000}
case ${3:-bpe} in
bpe) suffix=codes other=model ;;
sentencepiece) suffix=model other=codes ;;
*) usage 9 ;;
esac

for lang in "$SRC" "$TGT"; do
    model=$dir/subwords/$lang.$suffix
    fairseq-syntax learn-subwords "$dir/words/train.$lang" --size "$size" --out "$model"
    # Later steps must find one model. The other may be the user's own, so it is only renamed.
    earlier=$dir/subwords/$lang.$other
    if [[ -f $earlier ]]; then mv "$earlier" "$(mktemp "$earlier.earlier-XXXXXX")"; fi
    for words in "$dir"/words/*."$lang"; do
        fairseq-syntax apply-subwords "$model" --input "$words" --output "$dir/subwords/${words##*/}"
    done
done
