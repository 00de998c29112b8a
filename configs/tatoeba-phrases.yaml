format_version: 4
description: English to Chinese on a quarter of Tatoeba, with a dependency head, a span head, and both.
extends: gum-parser

source: {subword_size: 2000}
target: {subword_size: 2000}

corpus:
  train: {tsv: parallel/tatoeba-manythings/cmn.simplified.txt, columns: [1, 2]}
  hold_out: {valid: 1000, test: 2000}
  fraction: 0.25

treebanks:
  ewt:
    scheme: ud
    train: dependency/UD_English-EWT/en_ewt-ud-dev.conllu
    hold_out: {valid: 0.05, test: 0.1}

parsers:
  arcs:
    extends: parser
    scheme: ud
    calibrate: true
    train: {phrase_model: null, phrase_span_dim: null, parser_arc_dim: 128, parser_label_dim: 48}

seeds: [1, 2]

# As in tatoeba-quarter, at the rate that tatoeba-study chose.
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
  lr: 0.004
  lr_scheduler: inverse_sqrt
  warmup_updates: 300
  max_tokens: 1000
  max_epoch: 20

systems:
  baseline: {arch: transformer}
  chain: {arch: transformer_share_equal, tree_source: chain}
  dependency-head: {arch: transformer_share_equal, parser: arcs}
  span-head: {arch: transformer_share_equal}
  both-heads: {arch: transformer_share_equal, parser: [parser, arcs]}

decoding: {beam: 5, average: [1, 5], lenpen: [1.0, 0.6, 1.4]}
