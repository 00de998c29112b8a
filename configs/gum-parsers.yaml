format_version: 2
description: The seven phrase parsers over one encoder, trained on GUM and also tested on MCTB's gold trees.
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
