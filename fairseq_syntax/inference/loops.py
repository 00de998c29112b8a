"""Whether a translation repeats itself where its source does not."""

import re
from collections.abc import Sequence

from fairseq_syntax.text.escapes import BPE_MARK, WORD_MARK

# One symbol four times running, or up to twenty symbols three times.
_LOOP = re.compile(r"(.)\1{3}|(.{2,20}?)\2{2}", re.DOTALL)
_REPETITION = re.compile(r"([^\W\d_].{0,30}?)\1{2}")
_FIRST_SYMBOL = 0x100


def is_loop(translation: Sequence[str], source: Sequence[str]) -> bool:
    """Both are subwords. Digits and punctuation may repeat."""
    symbols: dict[str, str] = {}
    row = "".join(symbols.setdefault(subword, chr(_FIRST_SYMBOL + len(symbols))) for subword in translation)
    repeated = (translation[match.start() : match.end()] for match in _LOOP.finditer(row))
    if not any(char.isalpha() for subwords in repeated for char in "".join(subwords)):
        return False
    return not _REPETITION.search("".join(source).replace(BPE_MARK, "").replace(WORD_MARK, ""))
