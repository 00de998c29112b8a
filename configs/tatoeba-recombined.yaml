format_version: 4
description: The settings of cognition, not tuned again, on a quarter of Tatoeba.
extends: tatoeba-quarter

train:
  rotary_positions: true
  concatenate: 0.3
  lr: 0.004
  lr_scheduler: polynomial_decay
  max_epoch: null
  max_update: 3000

seeds: [1, 2, 3]

systems:
  # So few pairs overfit at cognition's dropout, which would flatter any new data.
  baseline: {arch: transformer_syntax, dropout: 0.3}
  best:
    arch: transformer_share_equal
    reorder: source
    recombine: deep
    recombine_final_share: 0.2
    recombine_decay: 13-25    # the same part of the training as in cognition
  more-dropout: {extends: best, dropout: 0.3}

decoding: {beam: 4, average: [1], lenpen: [1.0, 1.5, 2.0, 3.0]}
