"""A line as the sentences that a model is to translate, and the pieces that have nothing to translate."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import regex

from fairseq_syntax.inference.source_reader import MAX_SOURCE_CHARS
from fairseq_syntax.inference.spelling import Speller
from fairseq_syntax.text.glossary import Glossary
from fairseq_syntax.text.layout import Mark, cells, without_markup
from fairseq_syntax.text.lookalikes import without_lookalikes
from fairseq_syntax.text.sentences import halves, split_sentences
from fairseq_syntax.text.verbatim import find_literals, find_names, masked

_VISIBLE = regex.compile(r"[^\s\p{Cc}\p{Default_Ignorable_Code_Point}]")
_SPACED_MARKS = dict(zip("「」『』（）", "“”“”()", strict=True))


class Piece(NamedTuple):
    text: str
    has_words: bool = False
    marks: Sequence[Mark] = ()  # The markup that was taken out of `text`.


class LineSplitter:
    def __init__(self, lang: str, speller: Speller, glossary: Glossary, target_is_spaced: bool) -> None:
        self.lang = lang
        self.speller = speller
        self.glossary = glossary
        self.space = " " if target_is_spaced else ""

    def split(self, line: str, keep_segments: bool) -> list[Piece]:
        """The translation is these pieces, with nothing between them."""
        if not _VISIBLE.search(line):
            return []
        pieces = []
        for markers, text in cells(line.rstrip("\r\n")):
            plain, marks = without_markup(without_lookalikes(text), quotations=not keep_segments)
            if self._has_words(plain):
                pieces += [Piece(markers), *self._sentences(plain, marks, keep_segments)]
            else:
                pieces.append(Piece(markers + text))
        return [piece for piece in pieces if piece.text or piece.marks]

    def _has_words(self, text: str) -> bool:
        rest = masked(text, find_literals(text))
        rest = masked(rest, find_names(rest, self.speller.letters.pattern))
        return bool(self.speller.letters.search(rest) or any(self.glossary.find(text)))

    def _sentences(self, plain: str, marks: Sequence[Mark], keep_segments: bool) -> Iterator[Piece]:
        # An address reads as one word, so that its dots end no sentence.
        text = masked(plain, find_literals(plain), "x")
        sentences = [text] if keep_segments else split_sentences(text, self.lang)
        ends = list(accumulate((len(part) for sentence in sentences for part in _short(sentence)), initial=0))
        by_part = _marks_by_part(list(map(self._in_target_form, marks)), ends)
        for (start, end), held in zip(pairwise(ends), by_part, strict=True):
            own = plain[start:end].strip()
            first = end - len(plain[start:end].lstrip())
            has_words = len(by_part) == 1 or self._has_words(own)
            if start and own:
                yield Piece(self.space)
            own_marks = [mark.within(first, len(own)) for mark in held]
            yield Piece(self.speller.respelled(own) if has_words else own, has_words, own_marks)

    def _in_target_form(self, mark: Mark) -> Mark:
        if self.space and mark.opening in _SPACED_MARKS:
            return mark._replace(opening=_SPACED_MARKS[mark.opening], closing=_SPACED_MARKS[mark.closing])
        return mark


def _marks_by_part(marks: Sequence[Mark], ends: Sequence[int]) -> list[list[Mark]]:
    """`ends` starts with 0. A mark that spans several parts opens in the first, and closes in the last."""
    by_part: list[list[Mark]] = [[] for _ in ends[1:]]
    for mark in marks:
        last = max(0, bisect_left(ends, mark.end) - 1)
        first = min(last, bisect_right(ends, mark.start) - 1)
        if first < last:
            by_part[first].append(mark._replace(closing=""))
            mark = mark._replace(opening="")
        by_part[last].append(mark)
    return by_part


def _short(text: str) -> Iterator[str]:
    if len(text) <= MAX_SOURCE_CHARS:
        yield text
    else:
        for half in halves(text):
            yield from _short(half)
