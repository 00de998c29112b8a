"""Ways to use syntax that `--methods` adds to a Transformer, one in each file."""
