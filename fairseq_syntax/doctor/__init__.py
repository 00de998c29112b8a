"""`fairseq-syntax doctor`: does everything work on this machine? Only its workers import torch."""
