"""The parts that translators and parsers share. None needs fairseq."""
