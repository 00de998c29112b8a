"""Translation scores."""
