"""What makes stock fairseq faster with the same result."""
