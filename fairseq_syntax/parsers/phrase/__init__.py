"""The constituency parsers."""
