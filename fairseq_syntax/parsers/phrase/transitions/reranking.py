"""A transition parser proposes trees, and a generative model scores them. `projected` is as in `engine`."""

import math
from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor

from fairseq_syntax.parsers.phrase.transitions.beam import beam_search
from fairseq_syntax.parsers.phrase.transitions.engine import TransitionParser, gumbel
from fairseq_syntax.parsers.phrase.transitions.generative import GenerativeModel
from fairseq_syntax.parsers.phrase.transitions.states import State
from fairseq_syntax.text.parallel import batch_slices
from fairseq_syntax.trees.constituency import PhraseTree

Sentences = Sequence[Sequence[str]]

_BATCH_STEPS = 8000  # It bounds the memory of the scores over the vocabulary.


def rerank(
    parser: TransitionParser,
    reranker: GenerativeModel,
    projected: Tensor,
    sentences: Sentences,
    count: int,
    weight: float,
) -> list[PhraseTree]:
    """Choose among a beam of `count` trees by weight * log p(words, tree) + (1 - weight) * log q(tree |
    words).

    p is the reranker, and q the parser.
    """
    beams = beam_search(parser, projected, list(map(len, sentences)), count)
    joints = _joint_log_probs(
        reranker, sentences, [[hypothesis.state for hypothesis in beam] for beam in beams]
    )
    trees = []
    for words, beam, joint in zip(sentences, beams, joints, strict=True):
        mixed = weight * joint + (1 - weight) * torch.tensor([hypothesis.log_prob for hypothesis in beam])
        trees.append(beam[int(mixed.argmax())].state.tree(words))
    return trees


def sentence_log_probs(
    parser: TransitionParser, reranker: GenerativeModel, projected: Tensor, sentences: Sentences, count: int
) -> list[float]:
    """Estimate each sentence's log probability by importance sampling.

    p(words) is the mean of p(words, tree) / q(tree | words) over trees drawn from the parser q.
    """

    def noise(step: int) -> Tensor:
        # All sentences get the same noise, so that no result depends on its batch or on the run.
        uniform = torch.rand(count, len(parser.actions), generator=torch.Generator().manual_seed(step))
        return gumbel(uniform).to(projected.device)

    samples = parser.search(projected, list(map(len, sentences)), count, noise)
    estimates = []
    for row, words in enumerate(sentences):
        draws = Counter(tuple(end.history) for end in samples[row * count : (row + 1) * count])
        paths = parser.follow((row, len(words), path) for path in draws)
        (joint,) = _joint_log_probs(reranker, [words], [paths.ends])
        ratios = joint - parser.path_log_probs(projected, paths).cpu()
        estimates.append(
            float((ratios + torch.tensor([*draws.values()]).log()).logsumexp(0)) - math.log(count)
        )
    return estimates


def _joint_log_probs(
    reranker: GenerativeModel, sentences: Sentences, ends: Sequence[Sequence[State]]
) -> Sequence[Tensor]:
    """For each sentence, (its final states): the log probability of the tree and the words, on the CPU."""
    trees = [end.tree(words) for words, states in zip(sentences, ends, strict=True) for end in states]
    sizes = [len(end.history) for states in ends for end in states]
    order = sorted(range(len(trees)), key=sizes.__getitem__)
    scores = torch.empty(len(trees))
    for batch in batch_slices([sizes[at] for at in order], _BATCH_STEPS):
        scores[order[batch]] = reranker([trees[at] for at in order[batch]]).float().cpu()
    return scores.split([len(states) for states in ends])
