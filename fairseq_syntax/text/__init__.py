"""Lines, segmenters, subword models and corpus formats. Nothing here imports torch."""
