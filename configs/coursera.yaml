format_version: 2
description: The settings of cognition, not tuned again, on 40,000 long Chinese-English pairs from lectures.
extends: cognition

source: {lang: zh, lowercase: false}
target: {lang: en, segmenter: spaces}

corpus:
  train: {source: parallel/coursera-zh-en/train.zh.txt, target: parallel/coursera-zh-en/train.en.txt}
  valid: {source: parallel/coursera-zh-en/dev.zh.txt, references: parallel/coursera-zh-en/dev.en.txt}
  tests:
    test: {source: parallel/coursera-zh-en/test.zh.txt, references: parallel/coursera-zh-en/test.en.txt}
    compositional: null

parser: {spacy: zh_core_web_sm}

seeds: [1]

systems:
  baseline: {arch: transformer_syntax}
  share-equal: {arch: transformer_share_equal}
  best:
    arch: transformer_share_equal
    reorder: source
    recombine: deep
    recombine_final_share: 0.2
    recombine_decay: 1-2    # the updates end in the second epoch

comparisons: []
