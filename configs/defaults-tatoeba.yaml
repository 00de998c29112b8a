format_version: 4
description: The baseline on the data of tatoeba, with every setting chosen.

corpus:
  train: {tsv: parallel/tatoeba-manythings/cmn.simplified.txt, columns: [2, 1]}
  hold_out: {valid: 1000, test: 2000}

systems: {baseline: }
