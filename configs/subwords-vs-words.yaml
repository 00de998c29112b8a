format_version: 4
description: Trees projected on subwords against trees on whole words, for both BLEU and UAS.
extends: tatoeba-quarter

seeds: [1, 2, 3]

# The most frequent words, with one token for the rest. The target keeps its subwords.
variants:
  words: {source_subwords: words, source_subword_size: 4000}

systems:
  baseline: {arch: transformer}
  share-equal: {arch: transformer_share_equal}
  baseline-words: {variant: words, arch: transformer}
  share-equal-words: {variant: words, arch: transformer_share_equal}
