format_version: 2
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
  bottom-up-shift: {extends: parser, train: {phrase_model: bottom-up-shift}}
  top-down-shift: {extends: parser, train: {phrase_model: top-down-shift}}
  in-order-shift: {extends: parser, train: {phrase_model: in-order-shift}}
  span-shift: {extends: parser, train: {phrase_model: span-shift}}
  policy-gradient: {extends: parser, train: {phrase_model: top-down-shift, policy_gradient_after: 900}}
  rnng: {extends: parser, train: {phrase_model: top-down-shift, phrase_reranker: rnng}}
  bracket-lm: {extends: parser, train: {phrase_model: top-down-shift, phrase_reranker: bracket-lm}}
