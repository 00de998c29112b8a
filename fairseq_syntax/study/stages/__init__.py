"""What steps run. Each function works in the run's folder, and its outputs appear whole or not at all.

A step's key hashes the name and revision in `@stage`, and the arguments by name. Raise the revision when a
correction changes a stage's result, so that it is made again. A new argument is None where it has no effect.
"""
