format_version: 4
description: The three systems on 40,000 long Chinese-English pairs from lectures, with every setting chosen.

corpus:
  train: {source: parallel/coursera-zh-en/train.zh.txt, target: parallel/coursera-zh-en/train.en.txt}
  valid: {source: parallel/coursera-zh-en/dev.zh.txt, references: parallel/coursera-zh-en/dev.en.txt}
  tests:
    test: {source: parallel/coursera-zh-en/test.zh.txt, references: parallel/coursera-zh-en/test.en.txt}

parser: {spacy: zh_core_web_sm}
