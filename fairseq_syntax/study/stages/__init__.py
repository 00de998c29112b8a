"""What steps run. Each function works in the run's folder, and its outputs appear whole or not at all.

A step's key hashes the name in `@stage`, and the arguments by name. A new argument is None where it has no
effect. When a correction changes a stage's result, raise its revision: finished runs then do the step again,
and the steps after it if its files have changed.
"""
