"""A table of source terms and their translations, and the places where a text has those terms."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

import regex

from fairseq_syntax.errors import InputError, excerpt
from fairseq_syntax.text.aligned import Pair
from fairseq_syntax.text.corpus import read_corpus
from fairseq_syntax.text.forms import CorpusFormat
from fairseq_syntax.text.languages import base_language
from fairseq_syntax.text.lines import squeeze
from fairseq_syntax.text.segmenters import half_width
from fairseq_syntax.text.verbatim import Span

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
# A word of a spaced script, or any other character. So spaces never matter, and `cat` is not in `catch`.
_UNIT = regex.compile(rf"[[\p{{L}}\p{{M}}\p{{N}}]--{UNSPACED}]+|\S", regex.V1)
# A corpus's reader names options that `translate` lacks.
_CORPUS_OPTIONS = regex.compile(r"; [^;]*\(-[^()]*a recipe's (?!encoding).*")
_REMEDY = "; save it as a CSV file of two columns, the term and its translation, with no title"


def _units(text: str) -> tuple[str, ...]:
    return tuple(unit.lower() for unit in _UNIT.findall(half_width(text)))


class Glossary:
    def __init__(self, entries: Iterable[Pair] = (), lang: str = "") -> None:
        self.is_chinese = base_language(lang) == "zh"
        self.entries: dict[tuple[str, ...], str] = {}
        self.acronyms: set[tuple[str, ...]] = set()  # They match in capitals only, as `US` is not `us`.
        for term, translation in entries:
            translation = squeeze(translation)
            if not (units := _units(term)) or not translation:
                raise InputError(f"the glossary's entry {excerpt(term or translation)} has an empty side")
            if (first := self.entries.setdefault(units, translation)) != translation:
                raise InputError(
                    f"the glossary has two translations of {excerpt(term)}, {excerpt(first)} and "
                    f"{excerpt(translation)}: keep one"
                )
            if term.isupper() and len(units) == 1:
                self.acronyms.add(units)
        self.lengths = sorted(set(map(len, self.entries)), reverse=True)

    def find(self, text: str) -> Iterator[Span]:
        """Find the terms in `text`: as whole words, from the left, and the longest first."""
        if not self.entries:
            return
        places = [match.span() for match in _UNIT.finditer(half_width(text))]
        units = _units(text)
        first = 0
        while first < len(units):
            step = 1
            for term in (units[first : first + length] for length in self.lengths):
                start, end = places[first][0], places[first + len(term) - 1][1]
                if term in self.entries and self._is_whole(term, text, start, end):
                    yield Span(start, end, "term", self.entries[term])
                    step = len(term)
                    break
            first += step

    def _is_whole(self, term: tuple[str, ...], text: str, start: int, end: int) -> bool:
        if term in self.acronyms and not text[start:end].isupper():
            return False
        return not self.is_chinese or {start, end} <= _chinese_word_ends(text)


@lru_cache(1)
def _chinese_word_ends(text: str) -> set[int]:
    """Where the words of `text` end, by jieba's dictionary alone.

    jieba's guesses at unknown words would join a rare term to its neighbours.
    """
    import rjieba

    return set(accumulate(map(len, rjieba.cut(text, hmm=False)), initial=0))


def read_glossary(path: Path, langs: tuple[str, str], encoding: str = "utf-8") -> list[Pair]:
    """Read a glossary in any format that holds a corpus in one file. A `.txt` file is read as TSV."""
    form: CorpusFormat | None = "tsv" if path.suffix.lower() in ("", ".txt") else None
    try:
        entries = [pair for pair in read_corpus([path], langs, format=form, encoding=encoding) if any(pair)]
    except InputError as error:
        raise InputError(_CORPUS_OPTIONS.sub(_REMEDY, str(error))) from None
    if not entries:
        raise InputError(f"{path}: the glossary has no term")
    try:
        Glossary(entries)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return entries
