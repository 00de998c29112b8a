#!/usr/bin/env bash
# Usage, in the repository: benchmarks/chinese_trees.sh DATA_DIR WORK
# Three sources of Chinese trees, each scored on gold treebanks and by the crossing links that reordering removes.
# WORK is then the --data-dir of levers.yaml.
set -euo pipefail
repository=$PWD data=$(realpath "$1")
python -m benchmarks.chinese_treebanks "$data/dependency" "$2/gold"
cd "$2"

train_parser() { "$repository/scripts/train-parser.sh" "$@" --parser-lstm-layers 2; }
parse_words() { fairseq-syntax parse "$1" --input-format segmented --input "$2" --output "$3"; }

fairseq-syntax run coursera --data-dir "$data" --out coursera --data-only
text=coursera/text
for lang in zh en; do
    awk 'NR % 4 == 0' $text/words-without-tests/train.$lang >quarter.$lang
    cp $text/words-without-tests/valid.$lang .
done
awk 'NR % 4' $text/words-without-tests/train.zh >others.zh

UPDATES=1800 train_parser gold/train.conllu gold/valid.conllu bert \
    --bert google-bert/bert-base-chinese --char-embed-dim 50 --char-lstm-dim 50
parse_words bert/model quarter.zh quarter.bert.conllu
parse_words bert/model valid.zh valid.bert.conllu

cat gold/train.conllu quarter.bert.conllu >student.conllu
train_parser student.conllu gold/valid.conllu student
parse_words student/model others.zh others.student.conllu

# The reordering rules are learnt from the quarter, and judged on the validation pairs.
for lang in zh en; do cat valid.$lang quarter.$lang >both.$lang; done
fairseq-syntax align both.{zh,en} --out both
size=$(wc -l <valid.zh)
for direction in fwd rev; do
    head -n "$size" both.$direction >valid.$direction
    tail -n +$((size + 1)) both.$direction >quarter.$direction
done
cat gold/{gsd,pud,beginner}.conllu >gold/test.conllu
for parser in spacy bert student; do
    echo "== $parser"
    if [[ $parser == spacy ]]; then model=--spacy=zh_core_web_sm; else model=$parser/model; fi
    fairseq-syntax parse $model --input gold/test.conllu --output test.$parser.conllu
    fairseq-syntax score-trees test.$parser.conllu --gold gold/test.conllu
    for split in quarter valid; do
        [[ -e $split.$parser.conllu ]] || parse_words $model $split.zh $split.$parser.conllu
    done
    fairseq-syntax learn-reordering quarter.{zh,en} --trees quarter.$parser.conllu --links quarter.{fwd,rev} \
        --out $parser.json
    fairseq-syntax reorder valid.{zh,en} --trees valid.$parser.conllu --links valid.{fwd,rev} --rules $parser.json \
        -s zh -t en --out reordered.$parser
done
