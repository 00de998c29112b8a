format_version: 4
description: The tree encoders and the target's tree, against the tuned baseline of cognition.
extends: cognition

parsers:
  chinese: {spacy: zh_core_web_sm, side: target}

seeds: [1]

systems:
  baseline: {arch: transformer_syntax}
  tree-lstm: {extends: baseline, methods: tree-lstm}
  tree-input: {extends: baseline, methods: tree-input}
  phrase-heads: {extends: baseline, methods: phrase-heads}
  # Batches count the brackets too, so this size gives it about as many sentences as the others.
  target-tree: {extends: baseline, target_tree: chinese, max_tokens: 1600}

comparisons: []
