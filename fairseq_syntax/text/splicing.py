"""Replacing parts of a text, and placing a source's spans in its translation by their position."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from fairseq_syntax.text.verbatim import Span, masked

_GAP = re.compile(
    r" |(?<![0-9A-Za-z.,:/ -])(?![ ，。、！？])(?<=.)(?=.)"
)  # Between words of an unspaced script.
_FINAL_PUNCTUATION = re.compile(r"(?<![ .!?。！？…\"”’)）])[ .!?。！？…\"”’)）]*+$")
_OPENING_TAG = re.compile(r"<(?!/)|\{")


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def _is_latin(char: str) -> bool:
    return char.isascii() and char.isalnum()


def apply_edits(text: str, edits: Iterable[Edit], apart: bool = False) -> str:
    """`edits` are in order. With `apart`, none runs two words of Latin letters or digits into one."""
    parts = []
    done = 0
    for start, end, new in edits:
        parts += [text[done:start], new]
        done = end
    joined: list[str] = []
    for part in filter(None, [*parts, text[done:]]):
        if apart and joined and _is_latin(joined[-1][-1]) and _is_latin(part[0]):
            joined.append(" ")
        joined.append(part)
    return "".join(joined)


def insertions(source: str, spans: Sequence[Span], translation: str, is_spaced: bool) -> Iterator[Edit]:
    """Each span goes to the gap between words that has the same share of the letters before it."""
    if not spans:
        return
    letters = list(accumulate(map(str.isalpha, masked(source, list(spans), " ")), initial=0))
    gaps = [
        gap.start() for gap in (re.finditer(" ", translation) if is_spaced else _GAP.finditer(translation))
    ]
    final = _FINAL_PUNCTUATION.search(translation)
    gaps.append(final.start() if final else len(translation))
    gaps = [gap for gap in gaps if gap <= gaps[-1]]
    ending = masked(source, list(spans), " ").rstrip()
    for span in spans:
        before = letters[span.start]
        goal = before / max(1, letters[-1]) * gaps[-1]
        after = bisect_left(gaps, goal)
        place = min(gaps[max(0, after - 1) : after + 1], key=lambda gap: abs(gap - goal))
        if not before:
            place = 0
        elif span.start >= len(ending):
            place = len(translation)
        space = " " if translation and (is_spaced or span.kind not in ("emoji", "term", "number")) else ""
        if span.kind == "tag":
            opens = bool(_OPENING_TAG.match(span.text)) and translation[place : place + 1] == " "
            yield Edit(place + opens, place + opens, span.text)
        else:
            yield Edit(place, place, space + span.text if place else span.text + space)
