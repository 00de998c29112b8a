format_version: 4
preset: fairseq
description: The stand-alone parser on UD Chinese-GSD r1.4, with no translation.

treebanks:
  gsd:
    train: dependency/UD_Chinese-GSD-r1.4/zh-ud-train.conllu
    valid: dependency/UD_Chinese-GSD-r1.4/zh-ud-dev.conllu
    test: dependency/UD_Chinese-GSD-r1.4/zh-ud-test.conllu

parser:
  train:
    parser_lstm_dim: 200
    parser_arc_dim: 256
    parser_label_dim: 64
    adam_betas: [0.9, 0.9]
    lr: 0.002
    lr_scheduler: polynomial_decay
    warmup_updates: 50
    clip_norm: 5
    max_tokens: 1000
    max_update: 2400
    total_num_update: 2400
