format_version: 4
description: The three systems on a synthetic sample, with no download.

corpus:
  train: {tsv: sample/pairs.tsv}
  fraction: 0.15

treebanks:
  sample:
    train: sample/treebank.conllu
    hold_out: {valid: 0.05, test: 0.1}
    fraction: 0.3

parser: {}

systems:
  baseline: {}
  share-equal: {arch: transformer_share_equal}
  stack-hidden: {arch: transformer_stack_hidden}
