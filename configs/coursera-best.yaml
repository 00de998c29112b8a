format_version: 4
description: Syntax of both languages on Coursera, with the best Chinese trees, a twin and five seeds.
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
  best: {arch: transformer_share_equal, target_syntax: english}
  twin: {twin_of: best, parser_loss_weight: 0.01}

# Validation BLEU chose it for every system that was screened.
decoding: {lenpen: [1.5]}

comparisons:
  - {system: best}
  - {system: best, against: twin}
