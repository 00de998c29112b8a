"""What a translator asks of an engine, which sees only subwords."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from fairseq_syntax.errors import InputError
from fairseq_syntax.trees.layers import Sentence

Subwords = list[str]

# Source subwords in a batch, over all beams. A GPU takes nearly as long for a step of few rows as of many.
GPU_BATCH_TOKENS = 16_000


class Hypothesis(NamedTuple):
    subwords: Subwords
    score: float  # The log2 probability, over the length to the power of the penalty. Both count the end.
    is_cut: bool = False  # It reached the length limit.


@dataclass(frozen=True)
class Search:
    beam: int
    lenpen: float
    nbest: int
    min_length: int
    max_lengths: Sequence[int]  # One for each source, so that no translation depends on its neighbours.
    no_repeat: int = 0  # No run of this many subwords may come twice.


@dataclass(frozen=True)
class Resources:
    device: str | None = None  # By default a GPU, if there is one.
    threads: int | None = None
    batch_size: int | None = None  # In sentences. By default a batch has a fixed number of subwords.

    def __post_init__(self) -> None:
        if any(count is not None and count < 1 for count in (self.threads, self.batch_size)):
            raise InputError("threads and batch_size must be 1 or more")


class Engine(Protocol):
    """`sources` are sorted by length, and none is empty. They have `trees` if a parser made any."""

    def search(
        self, sources: Sequence[Subwords], search: Search, trees: Sequence[Sentence]
    ) -> Iterable[list[Hypothesis]]:
        """The best first."""

    def log_probs(
        self, sources: Sequence[Subwords], targets: Sequence[Subwords], trees: Sequence[Sentence]
    ) -> Iterable[list[float]]:
        """The natural logarithm for each subword of each target, and for its end."""


def score_of(log_probs: Sequence[float], lenpen: float = 1) -> float:
    return sum(log_probs) / len(log_probs) ** lenpen / math.log(2)


class RescoringEnsemble:
    """CTranslate2 searches with one model. So each member fills its beam, and together they rank them all."""

    def __init__(self, members: Sequence[Engine]) -> None:
        self.members = members

    def search(
        self, sources: Sequence[Subwords], search: Search, trees: Sequence[Sentence]
    ) -> Iterator[list[Hypothesis]]:
        beams = [member.search(sources, replace(search, nbest=search.beam), trees) for member in self.members]
        pools = [
            list(dict.fromkeys(tuple(found.subwords) for beam in of_source for found in beam))
            for of_source in zip(*beams, strict=True)
        ]
        rows = [row for row, pool in enumerate(pools) for _ in pool]
        targets = [list(subwords) for pool in pools for subwords in pool]
        own_trees = [trees[row] for row in rows] if trees else []
        scores = self.log_probs([sources[row] for row in rows], targets, own_trees)
        for pool in pools:
            scored = [Hypothesis(list(subwords), score_of(next(scores), search.lenpen)) for subwords in pool]
            yield sorted(scored, key=lambda found: -found.score)[: search.nbest]

    def log_probs(
        self, sources: Sequence[Subwords], targets: Sequence[Subwords], trees: Sequence[Sentence]
    ) -> Iterator[list[float]]:
        """Of the members' mean probability, as in fairseq's ensembles."""
        for rows in zip(*(member.log_probs(sources, targets, trees) for member in self.members), strict=True):
            yield (np.logaddexp.reduce(rows) - math.log(len(rows))).tolist()


class RememberingEngine:
    """It searches once for all length penalties. In fairseq a penalty only ranks the finished hypotheses."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.log_probs = engine.log_probs
        self.beams: dict[tuple, list[Hypothesis]] = {}  # Their scores have no penalty.

    def search(
        self, sources: Sequence[Subwords], search: Search, trees: Sequence[Sentence]
    ) -> Iterator[list[Hypothesis]]:
        settings = search.beam, search.min_length, search.no_repeat
        keys = [
            (*source, limit, *settings) for source, limit in zip(sources, search.max_lengths, strict=True)
        ]
        if new := [row for row, key in enumerate(keys) if key not in self.beams]:
            limits = [search.max_lengths[row] for row in new]
            whole = replace(search, lenpen=0, nbest=search.beam, max_lengths=limits)
            beams = self.engine.search(
                [sources[row] for row in new], whole, [trees[row] for row in new if trees]
            )
            self.beams.update(zip((keys[row] for row in new), beams, strict=True))
        for key in keys:
            beam = [
                one._replace(score=one.score / (len(one.subwords) + 1) ** search.lenpen)
                for one in self.beams[key]
            ]
            yield sorted(beam, key=lambda one: -one.score)[: search.nbest]
