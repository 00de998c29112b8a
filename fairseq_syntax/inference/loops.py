"""Whether a translation repeats itself where its source does not."""

import re
from collections.abc import Sequence

from fairseq_syntax.text.escapes import BPE_MARK, WORD_MARK
from fairseq_syntax.text.joiners import without_joiners

# One symbol four times running, or up to twenty symbols three times.
_LOOP = re.compile(r"(.)\1{3,}|(.{2,20}?)\2{2,}", re.DOTALL)
_REPETITION = re.compile(r"(.{1,30}?)\1+")
_NO_LETTER = re.compile(r"[\W\d_]")
_LONG_RUN = 20  # In characters. A trillion in digits has 17.
_FIRST_SYMBOL = 0x100
# People say a short word with its comma up to five times, where their language says it once.
_SPOKEN_LETTERS, _SPOKEN_REPEATS = 5, 5


def is_loop(translation: Sequence[str], source: Sequence[str]) -> bool:
    """Both are subwords. Digits and punctuation may repeat, but not for long."""
    symbols: dict[str, str] = {}
    row = "".join(symbols.setdefault(subword, chr(_FIRST_SYMBOL + len(symbols))) for subword in translation)
    for match in _LOOP.finditer(row):
        size = len(match[1] or match[2])
        repeats = len(match[0]) // size
        unit = _spelling(translation[match.start() : match.start() + size])
        letters = _NO_LETTER.sub("", unit)
        if not letters:
            run = unit * repeats
            if len(run) >= _LONG_RUN and run[:_LONG_RUN] not in _spelling(source):
                return True
        else:
            is_spoken = (
                len(letters) < len(unit) and len(letters) <= _SPOKEN_LETTERS and repeats <= _SPOKEN_REPEATS
            )
            if not (is_spoken or _repeats_as_often(source, repeats)):
                return True
    return False


def _repeats_as_often(source: Sequence[str], repeats: int) -> bool:
    """Chinese doubles many words, as in 谢谢, so only three of a kind or more excuse a repetition."""
    runs = _REPETITION.finditer(_NO_LETTER.sub("", _spelling(source)).lower())
    return any(count > 2 and repeats <= 2 * count for count in (len(run[0]) // len(run[1]) for run in runs))


def _spelling(subwords: Sequence[str]) -> str:
    return without_joiners("".join(subwords).replace(BPE_MARK, "").replace(WORD_MARK, ""))
