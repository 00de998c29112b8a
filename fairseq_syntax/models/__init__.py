"""fairseq models. Every file here is registered by `--user-dir`."""
