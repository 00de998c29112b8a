"""A transition parser proposes trees, and a generative model scores them. `projected` is as in `engine`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_syntax.parsers.phrase.transitions.engine import TransitionParser, gumbel
from fairseq_syntax.parsers.phrase.transitions.generative import GenerativeModel
from fairseq_syntax.parsers.phrase.transitions.states import Action, State
from fairseq_syntax.text.parallel import batch_slices
from fairseq_syntax.trees.constituency import PhraseTree

Sentences = Sequence[Sequence[str]]

_TEMPERATURE = 1.25  # Of the candidates, as in Dyer et al. (2016). A sure parser would offer one tree.
_BATCH_STEPS = 8000  # It bounds the memory of the scores over the vocabulary.


class Candidate(NamedTuple):
    tree: PhraseTree
    draws: int
    proposal: float  # The parser's log probability of its path.
    joint: float  # The generative model's of the tree and the words.


def rerank(
    parser: TransitionParser,
    reranker: GenerativeModel,
    projected: Tensor,
    sentences: Sentences,
    count: int,
    weight: float,
) -> list[PhraseTree]:
    """Of the greedy tree and `count - 1` samples, the best by a mix with `weight` for the reranker."""
    temperatures = torch.tensor([0, *[_TEMPERATURE] * (count - 1)])
    return [
        max(found, key=lambda one: weight * one.joint + (1 - weight) * one.proposal).tree
        for found in _candidates(parser, reranker, projected, sentences, temperatures)
    ]


def sentence_log_probs(
    parser: TransitionParser, reranker: GenerativeModel, projected: Tensor, sentences: Sentences, count: int
) -> list[float]:
    """By importance sampling: p(words) is the mean of p(words, tree) / q(tree | words) over trees from q."""
    return [
        float(
            torch.tensor([math.log(one.draws / count) + one.joint - one.proposal for one in found]).logsumexp(
                0
            )
        )
        for found in _candidates(parser, reranker, projected, sentences, torch.ones(count))
    ]


def _candidates(
    parser: TransitionParser,
    reranker: GenerativeModel,
    projected: Tensor,
    sentences: Sentences,
    temperatures: Tensor,
) -> list[list[Candidate]]:
    """Each sentence's distinct paths, of one draw at each of the `temperatures`."""

    def noise(step: int) -> Tensor:
        # All sentences get the same noise, so that no result depends on its batch or on the run.
        generator = torch.Generator().manual_seed(step)
        uniform = torch.rand(len(temperatures), len(parser.actions), generator=generator)
        return (temperatures[:, None] * gumbel(uniform)).to(projected.device)

    draws: dict[tuple[int, tuple[Action, ...]], list[State]] = {}
    for at, state in enumerate(parser.search(projected, list(map(len, sentences)), len(temperatures), noise)):
        draws.setdefault((at // len(temperatures), tuple(state.history)), []).append(state)
    distinct = sorted(draws, key=lambda key: len(key[1]))
    found: list[list[Candidate]] = [[] for _ in sentences]
    for batch in batch_slices([len(path) for _, path in distinct], _BATCH_STEPS):
        keys = distinct[batch]
        paths = parser.follow((row, len(sentences[row]), path) for row, path in keys)
        trees = [end.tree(sentences[row]) for (row, _), end in zip(keys, paths.ends, strict=True)]
        scores = parser.path_log_probs(projected, paths).tolist(), reranker(trees).tolist()
        for key, tree, proposal, joint in zip(keys, trees, *scores, strict=True):
            found[key[0]].append(Candidate(tree, len(draws[key]), proposal, joint))
    return found
