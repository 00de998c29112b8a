"""The `fairseq-syntax` command: arguments and printing only."""
