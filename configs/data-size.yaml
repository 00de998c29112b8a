format_version: 4
description: The gain at 1/8, 1/4 and 1/2 of Tatoeba, each against its own baseline.
extends: tatoeba-quarter

seeds: [1, 2, 3]

corpus: {fraction: 1}
variants:
  eighth: {fraction: 0.125}
  quarter: {fraction: 0.25}
  half: {fraction: 0.5}

systems:
  baseline-eighth: {variant: eighth, arch: transformer}
  share-equal-eighth: {variant: eighth, arch: transformer_share_equal}
  stack-hidden-eighth: {variant: eighth, arch: transformer_stack_hidden}
  baseline-quarter: {variant: quarter, arch: transformer}
  share-equal-quarter: {variant: quarter, arch: transformer_share_equal}
  stack-hidden-quarter: {variant: quarter, arch: transformer_stack_hidden}
  baseline-half: {variant: half, arch: transformer}
  share-equal-half: {variant: half, arch: transformer_share_equal}
  stack-hidden-half: {variant: half, arch: transformer_stack_hidden}
