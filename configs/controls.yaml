format_version: 4
description: "Both joint models against every control: chain trees, random trees and a wider baseline."
extends: tatoeba-quarter

seeds: [1, 2, 3]

systems:
  baseline: {arch: transformer}
  chain: {arch: transformer_share_equal, tree_source: chain}
  random: {arch: transformer_share_equal, tree_source: random}
  wide-baseline: {arch: transformer, match_parameters: stack-hidden}
  share-equal: {arch: transformer_share_equal}
  stack-hidden: {arch: transformer_stack_hidden}
