"""The biaffine and the transition parser."""
