#!/usr/bin/env bash
# Usage: stock_tools.sh CORPUS OUT MERGES CORES
# The peer for preprocessing. The two languages go side by side, and each tool gets its share of the cores.
set -euo pipefail
corpus=$1 out=$2 merges=$3 cores=$4 share=$((($4 + 1) / 2))

zh_words() { python -m jieba --quiet --delimiter ' '; }
en_words() { sacremoses --quiet --language en --processes $share tokenize --xml-escape; }

subwords() {
    for split in train valid; do "$1_words" <"$corpus/$split.$1" >"$out/$split.words.$1"; done
    subword-nmt learn-bpe --symbols "$merges" --input "$out/train.words.$1" --output "$out/$1.codes" \
        --num-workers $share
    for split in train valid; do
        subword-nmt apply-bpe --codes "$out/$1.codes" --input "$out/$split.words.$1" --output "$out/$split.$1" \
            --num-workers $share
    done
}

mkdir -p "$out"
subwords zh &
subwords en
wait $!
fairseq-preprocess -s zh -t en --trainpref "$out/train" --validpref "$out/valid" --testpref "$out/valid" \
    --destdir "$out/data-bin" --workers "$cores"
