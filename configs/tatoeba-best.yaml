format_version: 4
description: A tuned baseline, the chain control, both joint models and the best combination, on all of Tatoeba.
extends: tatoeba

seeds: [1, 2, 3]

# What helps without syntax, for every system. The rate falls to zero at the end of epoch 12.
train:
  rotary_positions: true
  max_tokens: 1000
  max_epoch: 12
  lr_scheduler: polynomial_decay
  total_num_update: 3350

grid: {lr: [0.004, 0.007]}
grid_for: baseline

systems:
  baseline: {arch: transformer_syntax}
  chain: {arch: transformer_share_equal, tree_source: chain}
  share-equal: {arch: transformer_share_equal}
  stack-hidden: {arch: transformer_stack_hidden}
  best: {arch: transformer_syntax, methods: sawr, sawr_tuned: true}
