format_version: 4
description: Syntax of both languages on top of a pretrained encoder, with twins and three seeds.
extends: coursera-best

encoder: bert-base-chinese
seeds: [1, 2, 3]

systems:
  baseline:
  shared: {arch: transformer_share_equal, target_syntax: english}
  # Only a twin's chains weigh less. Its word clusters weigh as much as the syntax that they replace.
  shared-twin: {twin_of: shared, parser_loss_weight: 0.01, loss_weights: target-syntax=0.1}
  both-sides: {arch: transformer_stack_hidden, target_syntax: english}
  both-sides-twin: {twin_of: both-sides, parser_loss_weight: 0.01, loss_weights: target-syntax=0.1}
