format_version: 4
description: The baseline on the data of cognition, with every setting chosen.

source: {lang: en, segmenter: spaces, lowercase: true}
target: {lang: zh}

corpus:
  train:
    - {source: parallel/cognition/valid.en, target: parallel/cognition/valid.zh}
    - {source: parallel/cognition/test.en, target: parallel/cognition/test.zh, lines: [1, 8000]}
  valid: {source: parallel/cognition/test.en, references: parallel/cognition/test.zh, lines: [8001, 9000]}
  tests:
    test: {source: parallel/cognition/test.en, references: parallel/cognition/test.zh, lines: [9001, 10000]}

systems: {baseline: }
