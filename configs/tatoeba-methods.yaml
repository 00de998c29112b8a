format_version: 4
description: Every method on a quarter of Tatoeba, at the baseline's tuned rate, with trees from BERT.
extends: tree-quality

seeds: [1]

systems:
  baseline: {arch: transformer}
  chain: {arch: transformer_share_equal, tree_source: chain}
  share-equal: {arch: transformer_share_equal, parser: bert}
  stack-hidden: {arch: transformer_stack_hidden, parser: bert}
  # These two take the parser without BERT.
  sawr-frozen: {arch: transformer_syntax, methods: sawr}
  sawr-tuned: {arch: transformer_syntax, methods: sawr, sawr_tuned: true}
  lisa: {arch: transformer_syntax, methods: lisa, parser: bert}
  pascal: {arch: transformer_syntax, methods: pascal, parser: bert}
  label-features: {arch: transformer_syntax, methods: label-features, parser: bert}
  gcn: {arch: transformer_syntax, methods: gcn, parser: bert}
  linearized: {arch: transformer_syntax, methods: linearized, parser: bert}
  lstm-baseline:
    arch: lstm
    encoder_bidirectional: true
    encoder_layers: 1
    decoder_layers: 1
    decoder_hidden_size: 256
    decoder_out_embed_dim: 128
    lr: 0.01
    dropout: 0.2
    clip_norm: 1
    # The shared flags that only a Transformer has.
    encoder_ffn_embed_dim: null
    decoder_ffn_embed_dim: null
    encoder_attention_heads: null
    decoder_attention_heads: null
    encoder_normalize_before: null
    decoder_normalize_before: null
  lstm-chain: {extends: lstm-baseline, arch: lstm_share_equal, tree_source: chain}
  lstm-share-equal: {extends: lstm-baseline, arch: lstm_share_equal, parser: bert}
  lstm-stack-hidden: {extends: lstm-baseline, arch: lstm_stack_hidden, parser: bert}
