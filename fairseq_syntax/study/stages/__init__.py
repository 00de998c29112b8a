"""What steps run. Each function works in the run's folder, and its outputs appear whole or not at all.

A step's key hashes the names of its file, its function and the arguments that it is given. Renaming one of
them would redo users' finished steps. A new argument is optional, and None by default.
"""
