format_version: 2
description: The rival methods and the LSTM models on the synthetic sample, with no download.
extends: demo

systems:
  baseline: {arch: transformer}
  sawr-frozen: {arch: transformer_syntax, methods: sawr}
  sawr-tuned: {arch: transformer_syntax, methods: sawr, sawr_tuned: true}
  lisa: {arch: transformer_syntax, methods: lisa}
  pascal: {arch: transformer_syntax, methods: pascal}
  label-features: {arch: transformer_syntax, methods: label-features}
  gcn: {arch: transformer_syntax, methods: gcn}
  linearized: {arch: transformer_syntax, methods: linearized}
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
