"""Word alignment, and what it allows: recombining pairs and reordering the source. No torch."""
