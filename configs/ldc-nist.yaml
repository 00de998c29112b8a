format_version: 4
preset: fairseq
description: Transformer base on 1.25M LDC pairs, NIST02 to NIST06. You bring the licensed files.

# Lay your files out under --data-dir as named here, or point to them with --set.
encoding: gb18030

source: {lang: zh, segmenter: jieba, subword_size: 32000}
target: {lang: en, lowercase: true, subword_size: 32000}

corpus:
  train: {source: ldc/train.zh, target: ldc/train.en}
  valid: {source: nist/nist02.src.sgm, references: nist/nist02.ref.sgm}
  tests:
    nist03: {source: nist/nist03.src.sgm, references: nist/nist03.ref.sgm}
    nist04: {source: nist/nist04.src.sgm, references: nist/nist04.ref.sgm}
    nist05: {source: nist/nist05.src.sgm, references: nist/nist05.ref.sgm}
    nist06: {source: nist/nist06.src.sgm, references: nist/nist06.ref.sgm}

treebanks:
  codt: {scheme: codt, train: codt/train.conll, valid: codt/dev.conll, test: codt/test.conll, encoding: utf-8}

parser:
  scheme: codt
  train:
    adam_betas: [0.9, 0.9]
    lr: 0.002
    lr_scheduler: inverse_sqrt
    warmup_updates: 2000
    clip_norm: 5
    max_tokens: 5000
    max_epoch: 100
    patience: 15

# The sizes are fairseq's defaults, which are Transformer base. A batch is 15,000 tokens on one GPU;
# with `processes: 3`, set update_freq to 1.
train:
  share_decoder_input_output_embed: true
  dropout: 0.1
  label_smoothing: 0.1
  adam_betas: [0.9, 0.98]
  lr: 0.0007
  lr_scheduler: inverse_sqrt
  warmup_updates: 4000
  max_tokens: 5000
  update_freq: 3
  max_epoch: 30

# share-equal shares two layers, and stack-hidden's BiLSTM is 3 x 400, by default.
systems:
  baseline: {arch: transformer}
  share-equal: {arch: transformer_share_equal, min_confidence: 0.8}
  stack-hidden: {arch: transformer_stack_hidden, min_confidence: 0.8}
  share-equal-gold: {arch: transformer_share_equal, tree_source: gold}
  stack-hidden-gold: {arch: transformer_stack_hidden, tree_source: gold}

decoding: {beam: 5, average: [1, 5], lenpen: [1.0, 0.6, 1.4]}

# The NIST literature scores without case. To match a paper, add its script: `metric: mteval-v11b`, or
# `metric: multi-bleu` with `tokenize: moses`.
scoring: {lowercase: true}
