"""Recipes: their format, the steps that they stand for, and the runner."""
