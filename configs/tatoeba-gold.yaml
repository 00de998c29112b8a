format_version: 4
description: Both joint models on gold trees of two schemes at once, with a quarter of Tatoeba.
extends: tatoeba-quarter

parser: null

# The same sentences under UD and SUD. Equal shares hold out the same ones from both.
treebanks:
  gsdsimp: null
  beginner-sud:
    scheme: sud
    train:
      - dependency/SUD_Chinese-Beginner/chinese-beginner.A1.SUD.conllu
      - dependency/SUD_Chinese-Beginner/chinese-beginner.A2.SUD.conllu
      - dependency/SUD_Chinese-Beginner/chinese-beginner.B1.SUD.conllu
      - dependency/SUD_Chinese-Beginner/chinese-beginner.B2.SUD.conllu
      - dependency/SUD_Chinese-Beginner/chinese-beginner.C1.SUD.conllu
    hold_out: {valid: 0.05, test: 0.12}

systems:
  baseline: {arch: transformer}
  share-equal: {arch: transformer_share_equal, tree_source: gold, gold_ratio: 0.5}
  stack-hidden: {arch: transformer_stack_hidden, tree_source: gold, gold_ratio: 0.5}
