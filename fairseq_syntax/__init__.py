"""Train a fairseq Transformer together with a dependency parser of its source language.

Importing this package is cheap: torch and fairseq load with `fairseq_syntax.plugin`.
"""
