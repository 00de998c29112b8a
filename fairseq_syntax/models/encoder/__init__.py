"""`--encoder`: the states of a frozen Hugging Face encoder, as a part of the translator's input."""
