"""A line as the sentences that a model is to translate, and the pieces that have nothing to translate."""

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
_QUOTATION = regex.compile(r"“[^“”]*+”|「[^「」]*+」|『[^『』]*+』|（[^（）]*+）|\([^()]*+\)|\"[^\"]*+\"")
_SPACED_MARKS = str.maketrans("「」『』（）", "“”“”()")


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
            plain, marks = without_markup(without_lookalikes(text))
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
        parts = [(text, "")] if keep_segments else list(self._outside_quotations(text))
        parts = [(short, role) for part, role in parts for short in _short(part)]
        ends = pairwise(accumulate((len(part) for part, _ in parts), initial=0))
        follows_opening = True
        for (start, end), (_, role) in zip(ends, parts, strict=True):
            own = plain[start:end].strip()
            first = end - len(plain[start:end].lstrip())
            own_marks = list(_marks_within(marks, start, end, first, len(own)))
            if own and not follows_opening and role != "closing":
                yield Piece(self.space)
            follows_opening = role == "opening" or (follows_opening and not own)
            if role:
                yield Piece(own.translate(_SPACED_MARKS) if self.space else own, marks=own_marks)
            elif len(parts) == 1 or self._has_words(own):
                yield Piece(self.speller.respelled(own), True, own_marks)
            else:
                yield Piece(own, marks=own_marks)

    def _outside_quotations(self, text: str) -> Iterator[tuple[str, str]]:
        """Sentences, and with their roles the marks around several, of which a model would see only one."""
        sentences = split_sentences(text, self.lang)
        ends = list(accumulate(map(len, sentences[:-1])))
        done = 0
        for match in _QUOTATION.finditer(text) if ends else ():
            if any(match.start() + 1 < end < match.end() - 1 for end in ends):
                yield from ((part, "") for part in split_sentences(text[done : match.start()], self.lang))
                yield match[0][0], "opening"
                yield from self._outside_quotations(match[0][1:-1])
                yield match[0][-1], "closing"
                done = match.end()
        yield from ((part, "") for part in (split_sentences(text[done:], self.lang) if done else sentences))


def _marks_within(marks: Sequence[Mark], start: int, end: int, first: int, length: int) -> Iterator[Mark]:
    """What the part from `start` to `end` has of each, counted from `first`, where its `length` begins."""
    for mark in marks:
        opens = start <= mark.start < end and mark.opening
        closes = start < mark.end <= end or mark.end == start == 0
        if opens or closes:
            own_start, own_end = (min(max(place - first, 0), length) for place in mark[:2])
            opening, closing = mark.opening if opens else "", mark.closing if closes else ""
            yield mark._replace(start=own_start, end=own_end, opening=opening, closing=closing)


def _short(text: str) -> Iterator[str]:
    if len(text) <= MAX_SOURCE_CHARS:
        yield text
    else:
        for half in halves(text):
            yield from _short(half)
