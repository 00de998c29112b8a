format_version: 4
description: stack-hidden with automatic trees, gold trees, and automatic trees from a parser with BERT.
extends: tatoeba-quarter

seeds: [1, 2, 3]

# The rate that tatoeba-study chose for the baseline.
train: {lr: 0.004}

parsers:
  bert:
    extends: parser
    bert: google-bert/bert-base-chinese
    calibrate: true
    train: {parser_lstm_layers: 2, max_update: 1600, total_num_update: 1600}

systems:
  baseline: {arch: transformer}
  stack-hidden: {arch: transformer_stack_hidden}
  stack-hidden-gold: {arch: transformer_stack_hidden, tree_source: gold}
  stack-hidden-bert: {arch: transformer_stack_hidden, parser: bert}
