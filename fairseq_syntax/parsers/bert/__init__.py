"""BERT as a parser's input, and its tuning on the user's text."""
