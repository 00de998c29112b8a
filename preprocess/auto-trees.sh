#!/usr/bin/env bash
# Usage: auto-trees.sh PARSER DIR [SCHEME]
# Parse the source of train and valid with the model folder PARSER, keep the word trees in DIR/trees,
# and add them to DIR/data-bin, projected onto its subwords. SCHEME names them (ud).
# PARSER may also be --spacy=NAME or --parser-command=COMMAND, whose scheme is spacy or external.
# Environment: SRC and TGT (zh, en).
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/common.sh"
usage 2 "$@"
parser=$1 dir=$2
case $parser in
--spacy=*) scheme=spacy ;;
--parser-command=*) scheme=external ;;
*) scheme=ud ;;
esac

for split in train valid; do
    trees=$dir/trees/$split.conllu
    fairseq-syntax parse "$parser" --input-format segmented --input "$dir/words/$split.$SRC" --output "$trees"
    fairseq-syntax binarize-trees "$dir/data-bin" --trees "$trees" --split $split --scheme "${3:-$scheme}" \
        --subword-model "$(subword_model "$dir/subwords" "$SRC")" -s "$SRC" -t "$TGT"
done
