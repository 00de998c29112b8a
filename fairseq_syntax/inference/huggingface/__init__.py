"""Translators of Hugging Face's transformers: into a model folder, and back."""
