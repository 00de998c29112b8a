format_version: 4
preset: fairseq
description: English to Chinese on 18,000 CoGnition pairs, with an ordinary test and one of new compounds.

source: {lang: en, segmenter: spaces, lowercase: true, subword_size: 3000}
target: {lang: zh, subword_size: 3000}

# CoGnition's own training set is not used, so these scores cannot stand beside published ones.
corpus:
  train:
    - {source: parallel/cognition/valid.en, target: parallel/cognition/valid.zh}
    - {source: parallel/cognition/test.en, target: parallel/cognition/test.zh, lines: [1, 8000]}
  valid: {source: parallel/cognition/test.en, references: parallel/cognition/test.zh, lines: [8001, 9000]}
  tests:
    test: {source: parallel/cognition/test.en, references: parallel/cognition/test.zh, lines: [9001, 10000]}
    compositional:
      source: parallel/cognition/cg-test.en
      references: parallel/cognition/cg-test.zh
      compounds: parallel/cognition/cg-test.compound
      lexicon: parallel/cognition/lexicon
      part: test

parser: {spacy: en_core_web_sm}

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
  rotary_positions: true
  concatenate: 0.3
  dropout: 0.1
  label_smoothing: 0.1
  adam_betas: [0.9, 0.98]
  lr: 0.004
  lr_scheduler: polynomial_decay
  warmup_updates: 300
  max_tokens: 1000
  max_update: 3000

seeds: [1, 2, 3]

# cognition-screening chose these settings, on validation data.
systems:
  baseline: {arch: transformer_syntax}
  share-equal: {arch: transformer_share_equal}
  best:
    arch: transformer_share_equal
    reorder: source
    recombine: deep
    recombine_final_share: 0.2
    recombine_decay: 5-9
  # At the usual weight a chain's loss harms translation, which would flatter best.
  twin: {twin_of: best, parser_loss_weight: 0.05}

decoding: {beam: 4, average: [1], lenpen: [1.0, 1.5, 2.0, 3.0]}

comparisons:
  - {system: best, test_set: test}
  - {system: best, test_set: compositional}
  - {system: best, test_set: compositional, metric: compound_error}
  - {system: best, against: twin, test_set: compositional, metric: compound_error}
