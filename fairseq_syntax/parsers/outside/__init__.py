"""Parsers that others trained: a spaCy pipeline, or any command. Nothing here imports torch or fairseq."""
