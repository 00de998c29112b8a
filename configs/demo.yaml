format_version: 2
description: The three systems on a synthetic sample, with no download.

source: {lang: zh, subword_size: 100}
target: {lang: en, subword_size: 400}

corpus:
  train: {tsv: sample/pairs.tsv}
  hold_out: {valid: 100, test: 300}

treebanks:
  sample:
    train: sample/treebank.conllu
    hold_out: {valid: 0.05, test: 0.1}

parser:
  train:
    word_embed_dim: 32
    char_embed_dim: 32
    char_lstm_dim: 32
    parser_lstm_dim: 64
    parser_lstm_layers: 2
    parser_arc_dim: 64
    parser_label_dim: 32
    parser_dropout: 0.1
    adam_betas: [0.9, 0.9]
    lr: 0.005
    clip_norm: 5
    max_tokens: 400
    max_epoch: 8

train:
  encoder_layers: 3
  decoder_layers: 2
  encoder_embed_dim: 64
  decoder_embed_dim: 64
  encoder_ffn_embed_dim: 128
  decoder_ffn_embed_dim: 128
  encoder_attention_heads: 4
  decoder_attention_heads: 4
  encoder_normalize_before: true
  decoder_normalize_before: true
  share_decoder_input_output_embed: true
  dropout: 0.05
  label_smoothing: 0.1
  adam_betas: [0.9, 0.98]
  lr: 0.005
  lr_scheduler: inverse_sqrt
  warmup_updates: 150
  max_tokens: 800
  max_epoch: 10

systems:
  baseline: {arch: transformer}
  share-equal: {arch: transformer_share_equal}
  stack-hidden: {arch: transformer_stack_hidden}

decoding: {average: 3}
