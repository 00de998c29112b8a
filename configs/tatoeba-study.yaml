format_version: 4
description: A quarter of Tatoeba, with a tuned baseline, the chain control and three seeds.
extends: tatoeba-quarter

seeds: [1, 2, 3]

# Only the baseline is tuned, and the others take its settings: any bias is against them.
grid: {lr: [0.002, 0.004], dropout: [0.1, 0.2]}
grid_for: baseline

systems:
  baseline: {arch: transformer}
  chain: {arch: transformer_share_equal, tree_source: chain}
  share-equal: {arch: transformer_share_equal}
  stack-hidden: {arch: transformer_stack_hidden}
