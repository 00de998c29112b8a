format_version: 4
description: The joint models and share-equal with tree features, with twins, on Coursera at three seeds.
extends: coursera

# The smaller model and a short training leave time for several seeds.
train: {encoder_embed_dim: 128, decoder_layers: 2, max_update: 3500}
seeds: [1, 2, 3]

systems:
  baseline:
  share-equal: {arch: transformer_share_equal}
  stack-hidden: {arch: transformer_stack_hidden}
  share-features: {arch: transformer_share_equal, methods: tree-features}
  twin: {twin_of: share-features, parser_loss_weight: 0.01}
  stack-twin: {twin_of: stack-hidden, parser_loss_weight: 0.01}

# Validation BLEU chose it for every system that was screened.
decoding: {lenpen: [1.5]}

comparisons:
  - {system: share-equal}
  - {system: stack-hidden}
  - {system: stack-hidden, against: stack-twin}
  - {system: share-features}
  - {system: share-features, against: twin}
