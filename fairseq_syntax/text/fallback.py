"""A subword that a vocabulary lacks, spelt with smaller ones that it has, and at last with bytes."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from fairseq_syntax.text.escapes import BPE_MARK, CONTROL_SYMBOLS

_BYTE = re.compile(f"<0x([0-9A-F]{{2}})>(?:{BPE_MARK})?")
_VISIBLE_ASCII = range(0x21, 0x7F)
_CONTINUATION_BYTES = range(0x80, 0xC0)
_LEADING_BYTES = range(0xC2, 0xF5)
_LONGEST_PART = 32  # In characters. It keeps the time linear in a run of unknown ones.
# Against 1 for a known subword.
_TWIN_COST, _BYTES_COST, _UNKNOWN_COST = 10, 100, 1000


def byte_of(subword: str) -> int | None:
    """The byte that a subword such as `<0xE4>` or `<0xE4>@@` stands for."""
    match = _BYTE.fullmatch(subword)
    return int(match[1], 16) if match else None


def spell_word(subwords: Iterable[str]) -> str:
    """The text of one word's subwords. Bytes that make no character are left out."""
    parts = (
        subword.removesuffix(BPE_MARK).encode() if (byte := byte_of(subword)) is None else bytes([byte])
        for subword in subwords
    )
    return b"".join(parts).decode(errors="ignore")


def open_vocabulary(counts: Counter[str]) -> list[str]:
    """The BPE subwords of a training text, and all that it takes to spell any other.

    A character that occurs once is left to its bytes, so that the model learns what those mean.
    """
    seen = {
        subword
        for subword, count in counts.items()
        if count > 1 or subword.isascii() or len(subword.removesuffix(BPE_MARK)) > 1
    }
    last = [*map(chr, _VISIBLE_ASCII), *map(_byte_subword, _CONTINUATION_BYTES)]
    inner = [*last, *map(_byte_subword, _LEADING_BYTES)]
    return sorted({*seen, *last, *(subword + BPE_MARK for subword in inner)})


def _byte_subword(byte: int) -> str:
    return f"<0x{byte:02X}>"


class Fallback:
    """Spells the subwords that a vocabulary lacks. `mark` ends a subword whose word goes on after it.

    With `twins`, a character that is known only inside a word may stand for the same one at a word's end, and
    the other way round. That loses a word boundary, so it suits only a source.
    """

    def __init__(self, vocabulary: Iterable[str], mark: str, twins: bool = False) -> None:
        self.vocabulary = frozenset(vocabulary) - set(CONTROL_SYMBOLS)
        self.has_bytes = _byte_subword(_CONTINUATION_BYTES[0]) in self.vocabulary
        self.mark = mark
        self.twins = twins

    def __call__(self, subwords: Sequence[str]) -> list[str]:
        return [part for subword in subwords for part in self._parts(subword)]

    def _has_text(self, subword: str) -> bool:
        """Whether the vocabulary has this subword as text.

        Under BPE the text `<0xE4>` can become a subword, which would be read as a byte.
        """
        return subword in self.vocabulary and not (self.mark and self.has_bytes and _BYTE.fullmatch(subword))

    def _parts(self, subword: str) -> list[str]:
        if self._has_text(subword):
            return [subword]
        text = subword.removesuffix(self.mark)
        # For each prefix of the text: the cheapest spelling's cost, and its last step's start and subwords.
        best: list[tuple[int, int, list[str]]] = [(0, 0, [])]
        for end in range(1, len(text) + 1):
            mark = self.mark if end < len(text) else subword[len(text) :]
            cost, parts = self._character(text[end - 1], mark)
            ways = [(best[end - 1][0] + cost, end - 1, parts)]
            ways += (
                (best[start][0] + 1, start, [text[start:end] + mark])
                for start in range(max(0, end - _LONGEST_PART), end)
                if self._has_text(text[start:end] + mark)
            )
            best.append(min(ways))
        if best[-1][0] == _UNKNOWN_COST * len(text):
            return [subword]
        steps = []
        end = len(text)
        while end:
            _, end, parts = best[end]
            steps.append(parts)
        return [part for parts in reversed(steps) for part in parts]

    def _character(self, char: str, mark: str) -> tuple[int, list[str]]:
        twin = char if mark else char + self.mark
        if self.twins and twin in self.vocabulary:
            return _TWIN_COST, [twin]
        *inner, last = map(_byte_subword, char.encode(errors="replace"))
        parts = [byte + self.mark for byte in inner] + [last + mark]
        if self.vocabulary.issuperset(parts):
            return _BYTES_COST, parts
        return _UNKNOWN_COST, [char + mark]
