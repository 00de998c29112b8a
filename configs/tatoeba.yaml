format_version: 4
preset: fairseq
description: The three systems on 29,000 Tatoeba pairs, with trees from a parser trained on UD treebanks.

source: {lang: zh, subword_size: 3000}
target: {lang: en, subword_size: 3000}

corpus:
  train: {tsv: parallel/tatoeba-manythings/cmn.simplified.txt, columns: [2, 1]}
  hold_out: {valid: 1000, test: 2000}

# A parser trained on Wikipedia alone gives poor trees on everyday sentences, hence the textbook treebank.
treebanks:
  beginner:
    scheme: ud
    train: dependency/UD_Chinese-Beginner/zh_beginner-ud-test.conllu
    hold_out: {valid: 0.05, test: 0.12}
  gsdsimp:
    scheme: ud
    train:
      - dependency/UD_Chinese-GSDSimp/zh_gsdsimp-ud-dev.conllu
      - dependency/UD_Chinese-GSDSimp/zh_gsdsimp-ud-test.conllu
    hold_out: {valid: 0.05, test: 0.12}

parser:
  scheme: ud
  train:
    parser_lstm_dim: 128
    parser_arc_dim: 128
    parser_label_dim: 48
    adam_betas: [0.9, 0.9]
    lr: 0.003
    lr_scheduler: polynomial_decay
    warmup_updates: 50
    clip_norm: 5
    max_tokens: 500
    max_update: 2400
    total_num_update: 2400

train:
  encoder_layers: 3
  decoder_layers: 2
  encoder_embed_dim: 128
  decoder_embed_dim: 128
  encoder_ffn_embed_dim: 512
  decoder_ffn_embed_dim: 512
  encoder_attention_heads: 4
  decoder_attention_heads: 4
  encoder_normalize_before: true
  decoder_normalize_before: true
  share_decoder_input_output_embed: true
  dropout: 0.1
  label_smoothing: 0.1
  adam_betas: [0.9, 0.98]
  lr: 0.003
  lr_scheduler: inverse_sqrt
  warmup_updates: 400
  max_tokens: 2000
  max_epoch: 20

systems:
  baseline: {arch: transformer}
  share-equal: {arch: transformer_share_equal}
  stack-hidden: {arch: transformer_stack_hidden}

decoding: {beam: 5, average: [1, 5], lenpen: [1.0, 0.6, 1.4]}
