"""A faster way to sacremoses's tokens, and its detokeniser with some faults mended.

Its tokeniser leaves a word of ASCII letters and digits alone, and sees no more of a neighbour than its first
character. So only the runs of other words go through its rules, and each run once.
"""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache

from sacremoses import MosesDetokenizer, MosesDetruecaser, MosesTokenizer

_MARKED_WORD = r"[0-9A-Za-z]*+[^0-9A-Za-z ][^ ]*+"
# A word that starts with a letter starts a run: no rule for it looks at the word before.
_RUN = re.compile(rf"(?<![^ ]){_MARKED_WORD}(?: (?![A-Za-z]){_MARKED_WORD})*+")
_CLOSED_WORD = re.compile("[A-Za-z][a-z]*[,.?!]")
_CACHED_RUNS = 500_000
_LONGEST_CACHED = 60
# The detokeniser takes every second one of these for a closing mark.
_OPENING_QUOTE, _DISGUISED_QUOTE = "“", "\ue000"
_WRONG_SPACES = [
    rf"(?<=[{_DISGUISED_QUOTE}‘]) | (?=[”’])",
    r"(?<=\w’) (?=(?i:[stdm]|re|ve|ll|clock)\b)|(?<=\b[DLOdl]’) |(?<=\b[cjmnst]’) (?=[aeiouyhéèê])|(?<=qu’) ",
    r"(?<=\d:) (?=[0-5]\d\b)",
    r"(?<=[\w/]) (?=/ )|(?<=[a-z]:) (?=/ /)|(?<=/) (?=[\w/])",
    r"(?<=[A-Z]) (?=& [A-Z]\b)",
    r"(?<=[A-Z]&) (?=[A-Z]\b)",
]


class _Tokenizer(MosesTokenizer):
    """sacremoses's tokeniser, which builds its sets of letters once and not at every call."""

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
        self._detokenizer = MosesDetokenizer(lang)
        self._abbreviations = {*self._tokenizer.NONBREAKING_PREFIXES, *self._tokenizer.NUMERIC_ONLY_PREFIXES}
        self._cached = lru_cache(_CACHED_RUNS)(self._tokenize_run)

    def tokenize(self, line: str) -> str:
        """Tokenise a line that has single spaces between its words and none at its ends.

        So has the result.
        """
        return _RUN.sub(self._replace, line)

    def detokenize(self, words: Sequence[str], truecased: bool = False) -> str:
        """Join tokens into text.

        Escapes such as `&apos;` are undone, as only a model of escaped text writes them.
        """
        if truecased:
            words = MosesDetruecaser().detruecase(" ".join(words))
        if "„" not in words:  # Where that opens a quotation, the other one closes it.
            words = [_DISGUISED_QUOTE if word == _OPENING_QUOTE else word for word in words]
        text = self._detokenizer.detokenize(words)
        for spaces in _WRONG_SPACES:
            text = re.sub(spaces, "", text)
        return text.replace(_DISGUISED_QUOTE, _OPENING_QUOTE)

    def escape(self, line: str) -> str:
        return self._tokenizer.escape_xml(line)

    def _replace(self, run: re.Match[str]) -> str:
        following = run.string[run.end() + 1 : run.end() + 2]
        tokenize = self._cached if len(run[0]) <= _LONGEST_CACHED else self._tokenize_run
        return tokenize("a " if run.start() else "", run[0], _stand_in(following))

    def _tokenize_run(self, before: str, run: str, after: str) -> str:
        word, mark = run[:-1], run[-1]
        # Most runs are a word and its closing mark, which stay together only in an abbreviation.
        if _CLOSED_WORD.fullmatch(run) and (
            mark != "." or (after != " a" and word not in self._abbreviations)
        ):
            return f"{word} {mark}"
        text = self._tokenizer.tokenize(before + run + after, escape=False, return_str=True)
        return text[len(before) : len(text) - len(after)].strip()
