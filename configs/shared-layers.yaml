format_version: 4
description: How many encoder layers share-equal should share.
extends: tatoeba-quarter

seeds: [1, 2, 3]

systems:
  baseline: {arch: transformer}
  shared-1: {arch: transformer_share_equal, shared_layers: 1}
  shared-2: {arch: transformer_share_equal, shared_layers: 2}
  shared-3: {arch: transformer_share_equal, shared_layers: 3}
