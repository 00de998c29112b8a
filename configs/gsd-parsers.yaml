format_version: 4
description: The biaffine parser with and without BERT, and the transition parser, on UD Chinese-GSD r1.4.
extends: gsd-parser

source: {simplify: true}

# Everyday sentences, to see confidences out of domain. Their labels are UD v2, so LAS there means nothing.
treebanks:
  beginner: {test: dependency/UD_Chinese-Beginner/zh_beginner-ud-test.conllu}

parser: {calibrate: true}

parsers:
  bert:
    extends: parser
    bert: google-bert/bert-base-chinese
    train: {char_embed_dim: 50, char_lstm_dim: 50, parser_lstm_layers: 2, max_update: 1800, total_num_update: 1800}
  transition:
    calibrate: true
    train:
      arch: transition_parser
      adam_betas: [0.9, 0.98]
      lr: 0.004
      lr_scheduler: polynomial_decay
      warmup_updates: 50
      clip_norm: 5
      max_tokens: 1000
      max_update: 3000
      total_num_update: 3000
