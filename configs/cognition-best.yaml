format_version: 4
description: English to Chinese with new compounds. The strongest baseline, the best use of syntax and its twin.
extends: defaults-cognition

corpus:
  tests:
    compositional:
      source: parallel/cognition/cg-test.en
      references: parallel/cognition/cg-test.zh
      compounds: parallel/cognition/cg-test.compound
      lexicon: parallel/cognition/lexicon
      part: test

parser: {spacy: en_core_web_sm}

# cognition-screening chose these and the settings of best, on validation data.
train: {concatenate: 0.3, rdrop_weight: 1}

seeds: [1, 2, 3]

systems:
  baseline:
  best:
    arch: transformer_share_equal
    reorder: source
    recombine: deep
    recombine_final_share: 0.2
    recombine_decay: 4-7  # The screening's, scaled to this run's nearly 8 epochs.
  twin: {twin_of: best, parser_loss_weight: 0.01}

comparisons:
  - {system: best, test_set: test}
  - {system: best, test_set: compositional}
  - {system: best, test_set: compositional, metric: compound_error}
  - {system: best, against: twin, test_set: compositional, metric: compound_error}
