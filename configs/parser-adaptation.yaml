format_version: 4
preset: fairseq
description: From Wikipedia trees to everyday sentences, by self-training, tri-training and BERT.

corpus:
  train: {tsv: parallel/tatoeba-manythings/cmn.simplified.txt, columns: [2, 1]}
  hold_out: {valid: 1000, test: 2000}

treebanks:
  gsdsimp: {train: dependency/UD_Chinese-GSDSimp/zh_gsdsimp-ud-dev.conllu}
  beginner:
    test: dependency/UD_Chinese-Beginner/zh_beginner-ud-test.conllu
    hold_out: {valid: 0.2}

parser:
  calibrate: true
  max_sentences: 5000
  train:
    word_embed_dim: 50
    char_embed_dim: 50
    char_lstm_dim: 50
    parser_lstm_dim: 100
    parser_lstm_layers: 2
    parser_arc_dim: 100
    parser_label_dim: 32
    adam_betas: [0.9, 0.9]
    lr: 0.005
    lr_scheduler: polynomial_decay
    warmup_updates: 30
    clip_norm: 5
    max_tokens: 500
    max_update: 800
    total_num_update: 800
    validate_interval: 4
    save_interval: 4

parsers:
  self: {extends: parser, adapt: {method: self, rounds: 2}}
  v-tri: {extends: parser, adapt: {method: v-tri, rounds: 2}}
  c-tri: {extends: parser, adapt: {method: c-tri, rounds: 2}}
  i-tri: {extends: parser, adapt: {method: i-tri, rounds: 2}}
  bert: {extends: parser, bert: google-bert/bert-base-chinese}
  tuned-bert:
    extends: bert
    tune_bert: {max_epoch: 1, max_tokens: 1000, lr_scheduler: fixed, warmup_updates: 10}
  tuned-bert-v-tri: {extends: tuned-bert, adapt: {method: v-tri, rounds: 2}}
