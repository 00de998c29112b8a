format_version: 4
description: The constituency parsers over one encoder, trained on GUM and also tested on MCTB's gold trees.
extends: gum-parser

treebanks:
  dialogue: {scheme: ptb, format: brackets, test: constituency/mctb-en/dialogue.cleaned.txt}
  forum: {scheme: ptb, format: brackets, test: constituency/mctb-en/forum.cleaned.txt}
  literature: {scheme: ptb, format: brackets, test: constituency/mctb-en/literature.cleaned.txt}

parsers:
  binary-span: {extends: parser, train: {phrase_model: binary-span}}
  linear-rule: {extends: parser, train: {phrase_model: linear-rule}}
  biaffine-rule: {extends: parser, train: {phrase_model: biaffine-rule}}
  chart: {extends: parser, train: {phrase_model: chart}}
  top-down: {extends: parser, train: {phrase_model: top-down}}
  distance: {extends: parser, train: {phrase_model: distance}}
  # One layer takes in all the fences of a state, so it is wider than a span's.
  bottom-up-shift: {extends: parser, train: {phrase_model: bottom-up-shift, phrase_span_dim: 300}}
  top-down-shift: {extends: bottom-up-shift, train: {phrase_model: top-down-shift}}
  in-order-shift: {extends: bottom-up-shift, train: {phrase_model: in-order-shift}}
  span-shift: {extends: bottom-up-shift, train: {phrase_model: span-shift}}
  policy-gradient: {extends: top-down-shift, train: {policy_gradient_after: 900}}
  rnng: {extends: top-down-shift, train: {phrase_reranker: rnng}}
  bracket-lm: {extends: top-down-shift, train: {phrase_reranker: bracket-lm}}
