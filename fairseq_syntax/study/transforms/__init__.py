"""Ways to use syntax that change the corpus. Each file has one, and `study/transform.py` has their hooks."""
