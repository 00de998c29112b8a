"""The data-bin, and the datasets that batch it for fairseq."""
