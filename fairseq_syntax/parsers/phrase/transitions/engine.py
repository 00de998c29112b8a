"""One scorer for every transition system. All sentences of a batch take their next action together.

A state is scored from fences and symbols alone, so the states of known paths need no order: one call scores
them all. Throughout, `projected` is what `TransitionParser.project` returns, and a `row` is a sentence of it.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fairseq_syntax.modules.dropout import Dropout
from fairseq_syntax.parsers.phrase.labelers import ChainSymbols
from fairseq_syntax.parsers.phrase.transitions.shift_reduce import BottomUpShift, InOrderShift, TopDownShift
from fairseq_syntax.parsers.phrase.transitions.span_shift import SpanShift
from fairseq_syntax.parsers.phrase.transitions.states import FINISH, Action, Kind, State
from fairseq_syntax.trees.constituency import PhraseTree

SYSTEMS: dict[str, type[State]] = {
    "bottom-up-shift": BottomUpShift,
    "top-down-shift": TopDownShift,
    "in-order-shift": InOrderShift,
    "span-shift": SpanShift,
}

Noise = Callable[[int], Tensor]  # For a step: (rows, samples, actions), or what broadcasts to it.

_ILLEGAL = -1e9


class Paths(NamedTuple):
    """Final states, and every state on the way to them as `TransitionParser.describe` has it."""

    ends: list[State]
    steps: list[list[int]]
    owners: list[int]  # For each step, its place in `ends`.
    best: list[Sequence[Action]]  # For each step, the actions whose probability counts.


class TransitionParser(nn.Module):
    kinds: Tensor  # (actions)

    def __init__(
        self, system: type[State], input_dim: int, hidden_dim: int, symbols: ChainSymbols, dropout: float
    ) -> None:
        super().__init__()
        self.system = system
        self.longest_chain = max(len(chain.split()) for chain in symbols.chains)
        self.actions = system.actions(symbols.chains[1:])
        self.numbers = {action: number for number, action in enumerate(self.actions)}
        self.register_buffer(
            "kinds", torch.tensor([action.kind for action in self.actions]), persistent=False
        )
        self.dropout = Dropout(dropout, shared_dim=1)
        self.fences = nn.Linear(input_dim, system.fence_count * hidden_dim)
        self.symbols = nn.Embedding(system.symbol_count * len(self.actions), hidden_dim)
        nn.init.normal_(self.symbols.weight, std=0.1)
        self.output = nn.Sequential(
            nn.LayerNorm(hidden_dim),
            nn.ReLU(),
            nn.Linear(hidden_dim, hidden_dim),
            nn.ReLU(),
            nn.Linear(hidden_dim, len(self.actions)),
        )

    def project(self, fences: Tensor) -> Tensor:
        """Map (batch, length, input_dim) to (batch, length, slots, hidden_dim), so a step costs a sum."""
        return self.fences(self.dropout(fences)).unflatten(2, (self.system.fence_count, -1))

    def describe(self, row: int, state: State) -> list[int]:
        """A state as numbers: its row, each kind's legality, its fences and its symbols.

        A label that training lacked counts as no symbol.
        """
        fences, symbols = state.features()
        none = self.numbers[FINISH]
        return [row, *state.legal(), *fences, *(self.numbers.get(symbol, none) for symbol in symbols)]

    def log_probs(self, projected: Tensor, steps: Sequence[Sequence[int]]) -> Tensor:
        """The log probability of each action in each described state, as float32 (steps, actions)."""
        _, length, slots, _ = projected.shape
        described = torch.from_numpy(np.array(steps)).to(projected.device)
        rows, legal, fences, symbols = described.split([1, len(Kind), slots, self.system.symbol_count], dim=1)
        fences = (rows * length + fences) * slots + torch.arange(slots, device=rows.device)
        symbols = symbols + len(self.actions) * torch.arange(symbols.size(1), device=rows.device)
        hidden = nn.functional.embedding(fences, projected.flatten(0, 2)).sum(dim=1)
        scores = self.output(hidden + self.symbols(symbols).sum(dim=1)).float()
        return scores.masked_fill(legal[:, self.kinds] == 0, _ILLEGAL).log_softmax(dim=1)

    @torch.no_grad()
    def search(
        self, projected: Tensor, lengths: Sequence[int], samples: int = 1, noise: Noise | None = None
    ) -> list[State]:
        """`samples` final states for each row. Each takes the best action after the `noise` is added."""
        states = [self.system(length, self.longest_chain) for length in lengths for _ in range(samples)]
        active = list(range(len(states)))
        step = 0
        while active:
            scores = self.log_probs(projected, [self.describe(at // samples, states[at]) for at in active])
            if noise:
                scores = scores + noise(step).expand(len(lengths), samples, -1).flatten(0, 1)[active]
            for at, number in zip(active, scores.argmax(dim=1).tolist(), strict=True):
                states[at].apply(self.actions[number])
            active = [at for at in active if not states[at].is_final]
            step += 1
        return states

    def follow(self, paths: Iterable[tuple[int, int, Sequence[Action]]]) -> Paths:
        """Replay `paths`, each a row, its length and its actions.

        Steps past the limit on labels are not scored.
        """
        followed = Paths([], [], [], [])
        for owner, (row, length, actions) in enumerate(paths):
            state = self.system(length, self.longest_chain)
            for action in actions:
                if state.legal()[action.kind]:
                    followed.steps.append(self.describe(row, state))
                    followed.owners.append(owner)
                    followed.best.append([action])
                state.apply(action)
            followed.ends.append(state)
        return followed

    def path_log_probs(self, projected: Tensor, paths: Paths) -> Tensor:
        """For each path (paths), sum over its steps the log probability of taking any of the best actions."""
        is_best = np.zeros((len(paths.steps), len(self.actions)), dtype=bool)
        for step, best in enumerate(paths.best):
            is_best[step, [self.numbers[action] for action in best if action in self.numbers]] = True
        is_best[~is_best.any(axis=1)] = True  # A label that training lacked costs nothing.
        log_probs = self.log_probs(projected, paths.steps)
        chosen = log_probs.masked_fill(torch.from_numpy(~is_best).to(log_probs.device), _ILLEGAL)
        owners = torch.tensor(paths.owners, device=log_probs.device)
        return log_probs.new_zeros(len(paths.ends)).index_add(0, owners, chosen.logsumexp(dim=1))

    def oracle_loss(self, projected: Tensor, trees: Sequence[PhraseTree]) -> Tensor:
        """Cross-entropy along the gold path, or in training with a dynamic oracle along the model's own."""
        if not (self.system.has_dynamic_oracle and self.training):
            paths = self.follow((row, len(tree), self.system.path(tree)) for row, tree in enumerate(trees))
            return -self.path_log_probs(projected, paths).sum()
        paths = Paths(self.sample(projected, list(map(len, trees)), 1), [], [], [])
        for row, (tree, end) in enumerate(zip(trees, paths.ends, strict=True)):
            oracle = self.system.oracle(tree)
            state = self.system(len(tree), self.longest_chain)
            for action in end.history:
                paths.steps.append(self.describe(row, state))
                paths.owners.append(row)
                paths.best.append(oracle(state))
                state.apply(action)
        return -self.path_log_probs(projected, paths).sum()

    def sample(self, projected: Tensor, lengths: Sequence[int], samples: int) -> list[State]:
        """Sample final states from the model, by the Gumbel-max trick with torch's random state."""
        shape = len(lengths), samples, len(self.actions)
        return self.search(
            projected, lengths, samples, lambda _: gumbel(torch.rand(shape)).to(projected.device)
        )


def gumbel(uniform: Tensor) -> Tensor:
    return -(-uniform.clamp(min=1e-20).log()).log()
