"""A line as the sentences that a model is to translate, and the pieces that have nothing to translate."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import regex

from fairseq_syntax.inference.source_reader import MAX_SOURCE_CHARS
from fairseq_syntax.text.glossary import Glossary
from fairseq_syntax.text.languages import (
    base_language,
    chinese_spellings,
    chinese_variant,
    letters_of,
    simplify,
)
from fairseq_syntax.text.sentences import halves, split_sentences
from fairseq_syntax.text.verbatim import find_verbatim, masked

_ANY_LETTER = regex.compile(r"\p{L}")
_HAN = regex.compile(r"\p{Han}")
_VISIBLE = regex.compile(r"[^\s\p{Cc}\p{Default_Ignorable_Code_Point}]")
_COMMONEST = 1000  # Subwords, which show the script that a model has learnt.


class Piece(NamedTuple):
    text: str
    has_words: bool


class LineSplitter:
    """`vocabulary` is the source's, with the commonest subwords first.

    With `keeps_script`, Chinese is not converted: a pretrained model's vocabulary does not show its script.
    """

    def __init__(self, lang: str, vocabulary: Sequence[str], keeps_script: bool = False) -> None:
        self.lang = lang
        own = letters_of(lang)
        # A language may have been romanised, or segmented into something else.
        self.letters = own if own and own.search("".join(vocabulary[:_COMMONEST])) else _ANY_LETTER
        converts = base_language(lang) == "zh" and not keeps_script
        chinese = list(filter(_HAN.search, vocabulary)) if converts else []
        self.characters = set("".join(chinese))
        self.is_simplified = chinese_variant(chinese[:_COMMONEST]) == "Simplified"

    def in_own_script(self, text: str) -> str:
        """Chinese in the script that the model knows best."""
        if self.is_simplified:
            return simplify(text)
        if self.characters and self._unknown(text):
            return min(chinese_spellings(text), key=self._unknown)
        return text

    def _unknown(self, text: str) -> int:
        return sum(char not in self.characters for char in _HAN.findall(text))

    def split(self, line: str, keep_segments: bool, glossary: Glossary) -> list[Piece]:
        if not _VISIBLE.search(line):
            return []
        if not self._has_words(line, glossary):
            return [Piece(line.rstrip("\r\n"), False)]
        line = self.in_own_script(line)
        plain = _without_false_stops(line)
        sentences = [plain] if keep_segments else split_sentences(plain, self.lang)
        ends = accumulate((len(part) for sentence in sentences for part in _short(sentence)), initial=0)
        texts = [line[start:end].strip() for start, end in pairwise(ends)]
        return [Piece(text, len(texts) == 1 or self._has_words(text, glossary)) for text in texts]

    def _has_words(self, text: str, glossary: Glossary) -> bool:
        return bool(
            self.letters.search(masked(text, list(find_verbatim(text)), " ")) or any(glossary.find(text))
        )


def _without_false_stops(line: str) -> str:
    """An address reads as one word, and a closing tag as a bracket, which stays with its sentence."""
    chars = list(line)
    for start, end, kind, text in find_verbatim(line):
        if kind == "address":
            chars[start:end] = "x" * len(text)
        elif kind == "tag":
            chars[start:end] = (")" if text.startswith("</") else "_") * len(text)
    return "".join(chars)


def _short(text: str) -> Iterator[str]:
    if len(text) <= MAX_SOURCE_CHARS:
        yield text
    else:
        for half in halves(text):
            yield from _short(half)
