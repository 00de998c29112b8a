"""Steps, their records and the workers that run them."""
