"""The recipe format: reading it, checking it and finding its files."""
