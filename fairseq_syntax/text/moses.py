"""sacremoses's tokens, for a fraction of its work.

Its rules leave a word of ASCII letters and digits alone, and see no more of a neighbour than its first
character. So only the runs of other words go through them, and each run once.
"""

import re
from functools import cached_property, lru_cache

from sacremoses import MosesTokenizer

_MARKED_WORD = r"[0-9A-Za-z]*+[^0-9A-Za-z ][^ ]*+"
_RUN = re.compile(rf"(?<![^ ]){_MARKED_WORD}(?: {_MARKED_WORD})*+")
_CACHED_RUNS = 500_000
_LONGEST_CACHED = 60


class _Tokenizer(MosesTokenizer):
    """The stock methods build a set of all lower-case or alphabetic characters at every call."""

    @cached_property
    def _letters(self) -> tuple[frozenset[str], frozenset[str]]:
        return frozenset(self.IsLower), frozenset(self.IsAlpha)

    def islower(self, text: str) -> bool:
        return self._letters[0].issuperset(text)

    def isanyalpha(self, text: str) -> bool:
        return not self._letters[1].isdisjoint(text)


def _stand_in(first_char: str) -> str:
    """A next word that the rules treat like any that starts with `first_char`."""
    if not first_char:
        return ""
    if first_char.isdigit():
        return " 0"
    return " a" if first_char.islower() else " A"


class Moses:
    def __init__(self, lang: str) -> None:
        self._tokenizer = _Tokenizer(lang)
        self._cached = lru_cache(_CACHED_RUNS)(self._tokenize_run)

    def tokenize(self, line: str) -> str:
        """`line` has single spaces between its words, and none at its ends. So has the result."""
        return _RUN.sub(self._replace, line)

    def _replace(self, run: re.Match[str]) -> str:
        following = run.string[run.end() + 1 : run.end() + 2]
        tokenize = self._cached if len(run[0]) <= _LONGEST_CACHED else self._tokenize_run
        return tokenize("a " if run.start() else "", run[0], _stand_in(following))

    def _tokenize_run(self, before: str, run: str, after: str) -> str:
        text = self._tokenizer.tokenize(before + run + after, escape=False, return_str=True)
        return text[len(before) : len(text) - len(after)].strip()
