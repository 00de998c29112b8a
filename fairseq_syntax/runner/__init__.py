"""Steps, their records and the workers that run them. Nothing here knows of translation."""
