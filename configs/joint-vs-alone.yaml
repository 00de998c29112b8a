format_version: 4
description: Parsing accuracy and convergence of the joint models against the parser alone, on the same trees.
extends: tatoeba-quarter

seeds: [1, 2, 3]

# The stand-alone parser at stack-hidden's widths, with about as many trees in an update, and as many updates.
parser:
  train:
    parser_lstm_dim: 100
    parser_arc_dim: 125
    parser_label_dim: 25
    max_tokens: 400
    max_update: 1500
    total_num_update: 1500

systems:
  baseline: {arch: transformer}
  share-equal: {arch: transformer_share_equal, tree_source: gold, gold_ratio: 0.5}
  stack-hidden: {arch: transformer_stack_hidden, tree_source: gold, gold_ratio: 0.5}
