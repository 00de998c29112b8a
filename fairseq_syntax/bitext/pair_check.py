"""Finding the reason why a pair should not be trained on. In case of doubt, the pair is kept."""

import math
from collections.abc import Sequence
from contextlib import suppress
from statistics import median
from typing import Literal

from fairseq_syntax.bitext.pair_scores import PairScorer, Stems, stems
from fairseq_syntax.text.aligned import Pair
from fairseq_syntax.text.identification import (
    MIN_WORDS,
    is_in_other_language,
    is_in_other_script,
    prose_words,
)
from fairseq_syntax.text.splits import plain_form

Reason = Literal["damaged encoding", "copy of the source", "wrong language", "length ratio", "no translation"]

# UTF-8 that was read in one of these, with the fewest characters by which that shows.
_MISREADINGS = {"cp1252": 1, "latin-1": 1, "gbk": 3}
_LARGEST_RATIO = 3
_SHORT = 2  # Added to each length, since short lines vary most.
_PLAINLY_UNRELATED = -4
_THRESHOLDS = -8, -1
_TRANSLATED = 2  # With a score above this, the language identifier is the likelier to be wrong.
_SHARED_STEM = 2  # The evidence of a name or number on both sides, which the lexicon may not know.


def is_damaged(line: str) -> bool:
    if line.isascii():
        return False
    for codec, fewest in _MISREADINGS.items():
        with suppress(UnicodeError):
            original = line.encode(codec).decode()
            # Short Chinese can look like the UTF-8 of two-byte letters by chance.
            if sum(len(char.encode()) > 2 or codec != "gbk" for char in original) >= fewest:
                return True
    return "\ufffd" in line


def line_fault(line: str, lang: str) -> Reason | None:
    """The fault of a monolingual sentence, if it has one."""
    if is_damaged(line):
        return "damaged encoding"
    return "wrong language" if is_in_other_script(line, lang) or is_in_other_language(line, lang) else None


def _plain_fault(pair: Pair, langs: tuple[str, str]) -> Reason | None:
    """A fault of the pair that shows without a lexicon, if there is one."""
    source, target = pair
    if is_damaged(source) or is_damaged(target):
        return "damaged encoding"
    is_copy = len(source) < 2 * len(target) < 4 * len(source) and plain_form(source) == plain_form(target)
    if is_copy and len(prose_words(source)) >= MIN_WORDS:
        return "copy of the source"
    return "wrong language" if any(map(is_in_other_script, pair, langs)) else None


class PairCheck:
    """Checks pairs against what a `sample` of their corpus teaches.

    The sample is drawn evenly from the corpus, and is in a random order. No pair may have an empty side.
    """

    def __init__(self, sample: Sequence[Pair], langs: tuple[str, str]) -> None:
        self.langs = langs
        # Much of another language would else give a lexicon for that language too.
        usable = [
            _stems(pair)
            for pair in sample
            if not _plain_fault(pair, langs) and not any(map(is_in_other_language, pair, langs))
        ]
        self.ratio = median([len(source) / len(target) for source, target in filter(all, usable)] or [1])
        self.scorer = PairScorer(usable)
        # The more of a corpus is plainly noise, the less evidence a further pair needs.
        noise = int((self.scorer.scores(usable) < _PLAINLY_UNRELATED).sum())
        log_odds = math.log((noise + 0.5) / (len(usable) - noise + 0.5))
        self.threshold = min(max(log_odds, _THRESHOLDS[0]), _THRESHOLDS[1])

    def faults(self, pairs: Sequence[Pair]) -> list[Reason | None]:
        sides = list(map(_stems, pairs))
        scores = self.scorer.scores(sides).tolist()
        return [
            _plain_fault(pair, self.langs) or self._fault(pair, pair_stems, score)
            for pair, pair_stems, score in zip(pairs, sides, scores, strict=True)
        ]

    def _fault(self, pair: Pair, sides: Stems, score: float) -> Reason | None:
        source, target = sides
        if score < _TRANSLATED and any(map(is_in_other_language, pair, self.langs)):
            return "wrong language"
        shorter, longer = sorted((len(source) / self.ratio + _SHORT, len(target) + _SHORT))
        if longer > _LARGEST_RATIO * shorter:
            return "length ratio"
        if score < self.threshold and score + _SHARED_STEM * len({*source} & {*target}) < self.threshold:
            return "no translation"
        return None


def _stems(pair: Pair) -> Stems:
    return stems(pair[0]), stems(pair[1])
