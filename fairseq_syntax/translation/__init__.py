"""The translation task and its criterion."""
