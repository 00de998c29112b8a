"""Network parts that need torch alone."""
