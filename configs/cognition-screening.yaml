format_version: 4
description: The settings that were tried for the recipe cognition, on validation data only.
extends: cognition

corpus:
  tests:
    test: {source: parallel/cognition/test.en, references: parallel/cognition/test.zh, lines: [8001, 9000]}
    compositional: {part: valid}

train: {concatenate: null}
seeds: [1]

systems:
  baseline: {arch: transformer_syntax}
  concatenate: {extends: baseline, concatenate: 0.3}
  dropout: {extends: baseline, dropout: 0.2}
  subword-dropout: {extends: baseline, subword_dropout: 0.1}
  r-drop: {extends: baseline, rdrop_weight: 1}
  late-decay:
    arch: transformer_share_equal
    reorder: source
    recombine: deep
    recombine_final_share: 0.2
    recombine_decay: 6-12
  early-decay: {extends: late-decay, recombine_decay: 5-9, concatenate: 0.3}
  signal: {extends: early-decay, reorder: signal}
  stack-hidden: {extends: early-decay, arch: transformer_stack_hidden}
  longer: {extends: concatenate, max_update: 6000}
  longer-dropout: {extends: longer, dropout: 0.2}
  longer-r-drop: {extends: longer, rdrop_weight: 1}
  longer-share-equal: {extends: longer, arch: transformer_share_equal}
  longer-decay: {extends: early-decay, max_update: 6000, recombine_decay: 10-18}
  longer-decay-r-drop: {extends: longer-decay, rdrop_weight: 1}
  twin: {twin_of: early-decay}
  longer-twin: {twin_of: longer-decay, parser_loss_weight: 0.05}

decoding: {lenpen: [1.0]}
comparisons: []
