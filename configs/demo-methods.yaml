format_version: 4
preset: fairseq
description: The rival methods and the LSTM models on the synthetic sample, with no download.

source: {lang: zh, subword_size: 100}
target: {lang: en, subword_size: 400}

corpus:
  train: {tsv: sample/pairs.tsv}
  hold_out: {valid: 100, test: 300}

treebanks:
  sample:
    train: sample/treebank.conllu
    hold_out: {valid: 0.05, test: 0.1}
  english: {scheme: target, format: brackets, train: sample/english.ptb, hold_out: {valid: 0.05, test: 0.1}}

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

decoding: {average: 3}

# The target's parser, for target-tree.
parsers:
  english:
    side: target
    train:
      phrase_model: in-order-shift
      word_embed_dim: 32
      char_embed_dim: 8
      char_lstm_dim: 8
      parser_lstm_dim: 32
      parser_lstm_layers: 1
      phrase_span_dim: 64
      parser_dropout: 0.1
      lr: 0.005
      max_tokens: 400
      max_epoch: 4

systems:
  baseline: {arch: transformer}
  sawr-frozen: {arch: transformer_syntax, methods: sawr}
  sawr-tuned: {arch: transformer_syntax, methods: sawr, sawr_tuned: true}
  lisa: {arch: transformer_syntax, methods: lisa}
  pascal: {arch: transformer_syntax, methods: pascal}
  label-features: {arch: transformer_syntax, methods: label-features}
  gcn: {arch: transformer_syntax, methods: gcn}
  linearized: {arch: transformer_syntax, methods: linearized}
  tree-lstm: {arch: transformer_syntax, methods: tree-lstm}
  tree-input: {arch: transformer_syntax, methods: tree-input}
  phrase-heads: {arch: transformer_syntax, methods: phrase-heads}
  target-tree: {arch: transformer, target_tree: english}
  lstm-baseline:
    arch: lstm
    encoder_bidirectional: true
    encoder_layers: 1
    decoder_layers: 1
    lr: 0.01
    clip_norm: 1
    max_tokens: 400
    decoder_embed_dim: 64
    decoder_hidden_size: 128
    decoder_out_embed_dim: 64
    # The shared flags that only a Transformer has.
    encoder_ffn_embed_dim: null
    decoder_ffn_embed_dim: null
    encoder_attention_heads: null
    decoder_attention_heads: null
    encoder_normalize_before: null
    decoder_normalize_before: null
  lstm-share-equal: {extends: lstm-baseline, arch: lstm_share_equal}
  lstm-stack-hidden: {extends: lstm-baseline, arch: lstm_stack_hidden}
