"""Constituency parsers that build a tree from left to right, and the models that rerank their trees."""
