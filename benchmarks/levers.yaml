format_version: 4
description: Sources of Chinese trees and ways to use them, on a quarter of Coursera. chinese_trees.sh makes its files.

source: {segmenter: spaces}

corpus:
  train: {source: quarter.zh, target: quarter.en, trees: quarter.bert.conllu}
  valid: {source: valid.zh, references: valid.en, trees: valid.bert.conllu}
  # A screening leaves the test set alone.
  tests:
    test: {source: valid.zh, references: valid.en, trees: valid.bert.conllu}

treebanks:
  monolingual: {train: others.student.conllu}

parser: {model: bert/model}
parsers:
  spacy: {spacy: zh_core_web_sm}
  student: {model: student/model}

# Five epochs.
train: {max_update: 2400}

systems:
  baseline:
  share-equal: {arch: transformer_share_equal}
  features: {arch: transformer_share_equal, methods: tree-features}
  features-twin: {twin_of: features, parser_loss_weight: 0.01}
  features-spacy: {extends: features, parser: spacy}
  features-student: {extends: features, parser: student}
  stack-features: {arch: transformer_stack_hidden, methods: tree-features}
  monolingual: {arch: transformer_share_equal, tree_source: both}
  sawr: {arch: transformer_syntax, methods: sawr, parser: student}
  recombined: {recombine: deep, recombine_final_share: 0.2, recombine_decay: 3-5}
  reordered: {reorder: source}

decoding: {lenpen: [1.5]}
