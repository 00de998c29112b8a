"""A loss on bracket F1 that needs no oracle off the gold path (Fried and Klein, 2018)."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from fairseq_syntax.parsers.phrase.transitions.engine import TransitionParser
from fairseq_syntax.trees.constituency import PhraseTree, Span


def span_f1(predicted: Sequence[Span], gold: Sequence[Span]) -> float:
    if not (predicted or gold):
        return 1
    return 2 * (Counter(predicted) & Counter(gold)).total() / (len(predicted) + len(gold))


def policy_gradient_loss(
    parser: TransitionParser, projected: Tensor, trees: Sequence[PhraseTree], samples: int
) -> Tensor:
    """The loss over each sentence's candidates: the gold tree, and `samples` trees drawn from the parser.

    A candidate's log probability is weighed by its F1, less the sentence's mean, in standard deviations.
    """
    drawn = parser.sample(projected, list(map(len, trees)), samples)
    candidates = []
    for row, tree in enumerate(trees):
        sampled = [state.history for state in drawn[row * samples : (row + 1) * samples]]
        candidates += [(row, len(tree), actions) for actions in (parser.system.path(tree), *sampled)]
    paths = parser.follow(candidates)
    scores = [span_f1(end.closed, trees[at // (samples + 1)].spans) for at, end in enumerate(paths.ends)]
    rewards = np.reshape(scores, (len(trees), samples + 1))
    advantages = rewards - rewards.mean(axis=1, keepdims=True)
    advantages /= max(advantages.std(), 1e-6)
    log_probs = parser.path_log_probs(projected, paths)
    return -(log_probs * log_probs.new_tensor(advantages.ravel())).sum() / (samples + 1)
