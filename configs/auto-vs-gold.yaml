format_version: 4
description: Automatic trees on the source against gold treebanks of other sentences, and both.
extends: tatoeba-quarter

seeds: [1, 2, 3]

systems:
  baseline: {arch: transformer}
  share-equal-auto: {arch: transformer_share_equal, tree_source: auto}
  share-equal-gold: {arch: transformer_share_equal, tree_source: gold}
  share-equal-both: {arch: transformer_share_equal, tree_source: both}
  stack-hidden-auto: {arch: transformer_stack_hidden, tree_source: auto}
  stack-hidden-gold: {arch: transformer_stack_hidden, tree_source: gold}
