format_version: 4
description: Syntax of both languages on Coursera, with the best Chinese trees, twins and five seeds.
extends: coursera

treebanks:
  ud-chinese: {train: ud-chinese/train.conllu, valid: ud-chinese/valid.conllu, test: ud-chinese/test.conllu}

# What `train --treebank ud-chinese` sets.
parser:
  spacy: null
  bert: google-bert/bert-base-chinese
  train:
    parser_lstm_layers: 2
    parser_lstm_dim: 200
    parser_arc_dim: 256
    parser_label_dim: 64
    char_embed_dim: 50
    char_lstm_dim: 50
    lr: 0.002
    lr_scheduler: polynomial_decay
    warmup_updates: 50
    max_tokens: 1000
    max_update: 1800
parsers:
  english: {spacy: en_core_web_sm, side: target}

# The smaller model and a short training leave time for several seeds.
train: {encoder_embed_dim: 128, decoder_layers: 2, max_update: 3500}
seeds: [1, 2, 3, 4, 5]

systems:
  baseline:
  # This one exports, and both-sides does not.
  shared: {arch: transformer_share_equal, target_syntax: english}
  shared-twin: {twin_of: shared, parser_loss_weight: 0.01}
  both-sides: {arch: transformer_stack_hidden, target_syntax: english}
  both-sides-twin: {twin_of: both-sides, parser_loss_weight: 0.01}

# Validation BLEU chose it for every system that was screened.
decoding: {lenpen: [1.5]}

comparisons:
  - {system: shared}
  - {system: shared, against: shared-twin}
  - {system: both-sides}
  - {system: both-sides, against: both-sides-twin}
