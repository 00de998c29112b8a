format_version: 4
description: Settings to choose among on validation BLEU, with and without syntax, on a quarter of Tatoeba.
extends: tree-quality

seeds: [1]

parsers:
  # SAWR's control: the same network, with no syntax in it.
  untrained: {extends: parser, train: {lr: 0, max_update: 1}}

systems:
  baseline: {arch: transformer}
  rotary: {arch: transformer_syntax, rotary_positions: true}
  linear-rate: {arch: transformer, lr_scheduler: polynomial_decay, total_num_update: 1600}
  word-dropout: {arch: transformer, word_dropout: 0.1}
  chain: {arch: transformer_share_equal, tree_source: chain}
  chain-rotary: {extends: chain, rotary_positions: true}
  share-equal: {arch: transformer_share_equal, parser: bert}
  low-weight: {extends: share-equal, parser_loss_weight: 0.1}
  falling-weight: {extends: share-equal, parser_loss_weight: 1, parser_loss_decay: 1000}
  first-layer: {extends: share-equal, shared_layers: 1}
  no-threshold: {extends: share-equal, min_confidence: 0}
  soft-heads: {arch: transformer_share_equal, soft_heads: true, min_confidence: 0}
  sawr-tuned: {arch: transformer_syntax, methods: sawr, sawr_tuned: true}
  sawr-features: {extends: sawr-tuned, methods: [sawr, label-features]}
  sawr-share: {extends: sawr-tuned, arch: transformer_share_equal}
  sawr-untrained: {extends: sawr-tuned, parser: untrained}
