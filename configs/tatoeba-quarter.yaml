format_version: 4
description: The three systems on a quarter of Tatoeba; the base of the smaller studies.
extends: tatoeba

source: {subword_size: 2000}
target: {subword_size: 2000}
corpus: {fraction: 0.25}

# Smaller batches, so that a quarter of the data still gives half the updates.
train: {max_tokens: 1000, warmup_updates: 300}
