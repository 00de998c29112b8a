format_version: 4
description: The three systems on Tatoeba, with the best trees, from a calibrated parser with BERT.
extends: tatoeba

parser:
  bert: google-bert/bert-base-chinese
  calibrate: true
  train: {parser_lstm_layers: 2, max_update: 1600, total_num_update: 1600}
