"""Dependency and constituency trees: formats, projection, search and scores, with no torch or fairseq."""
