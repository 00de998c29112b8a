format_version: 4
description: The amount of gold trees, and the number of their schemes.
extends: tatoeba-gold

seeds: [1, 2, 3]

# A scheme of its own lets a system pick each part.
treebanks:
  beginner-quarter:
    scheme: ud-quarter
    train: dependency/UD_Chinese-Beginner/zh_beginner-ud-test.conllu
    hold_out: {valid: 0.05, test: 0.12}
    fraction: 0.25
  beginner-half:
    scheme: ud-half
    train: dependency/UD_Chinese-Beginner/zh_beginner-ud-test.conllu
    hold_out: {valid: 0.05, test: 0.12}
    fraction: 0.5

systems:
  baseline: {arch: transformer}
  ud-quarter: {arch: transformer_share_equal, tree_source: gold, schemes: ud-quarter}
  ud-half: {arch: transformer_share_equal, tree_source: gold, schemes: ud-half}
  ud: {arch: transformer_share_equal, tree_source: gold, schemes: ud}
  ud+sud: {arch: transformer_share_equal, tree_source: gold, schemes: [ud, sud]}
