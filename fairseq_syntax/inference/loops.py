"""Whether a translation repeats itself where its source does not."""

import re
from collections.abc import Sequence

from fairseq_syntax.text.escapes import BPE_MARK, WORD_MARK
from fairseq_syntax.text.joiners import without_joiners

# One symbol four times running, or up to twenty symbols three times.
_LOOP = re.compile(r"(.)\1{3,}|(.{2,20}?)\2{2,}", re.DOTALL)
_REPETITION = re.compile(r"([^\W\d_].{0,30}?)\1{2}")
_LONG_RUN = 20  # In characters. A trillion in digits has 17.
_FIRST_SYMBOL = 0x100


def is_loop(translation: Sequence[str], source: Sequence[str]) -> bool:
    """Both are subwords. Digits and punctuation may repeat, but not for long."""
    symbols: dict[str, str] = {}
    row = "".join(symbols.setdefault(subword, chr(_FIRST_SYMBOL + len(symbols))) for subword in translation)
    repeated = [_spelling(translation[match.start() : match.end()]) for match in _LOOP.finditer(row)]
    if any(map(str.isalpha, "".join(repeated))):
        return not _REPETITION.search(_spelling(source))
    return any(len(run) >= _LONG_RUN and run[:_LONG_RUN] not in _spelling(source) for run in repeated)


def _spelling(subwords: Sequence[str]) -> str:
    return without_joiners("".join(subwords).replace(BPE_MARK, "").replace(WORD_MARK, ""))
