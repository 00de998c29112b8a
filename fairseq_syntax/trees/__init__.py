"""Dependency trees: formats, projection, search and scores. Nothing here imports torch or fairseq."""
