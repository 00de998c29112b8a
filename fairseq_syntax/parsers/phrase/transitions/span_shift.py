"""The structure-label system and its dynamic oracle (Cross and Huang, 2016)."""

from collections.abc import Mapping, Sequence
from functools import partial

from fairseq_syntax.parsers.phrase.transitions.states import (
    FINISH,
    REDUCE,
    SHIFT,
    Action,
    Kind,
    Legal,
    Oracle,
    State,
    last_of,
)
from fairseq_syntax.trees.constituency import EMPTY, PhraseTree, Span


class SpanShift(State):
    """The stack holds the starts of spans. After each SHIFT or REDUCE, the top one gets a chain or none."""

    fence_count = 4
    symbol_count = 1
    has_dynamic_oracle = True

    def __init__(self, length: int, longest_chain: int) -> None:
        super().__init__(length, longest_chain)
        self.starts: list[int] = []

    @property
    def is_labelling(self) -> bool:
        return len(self.history) % 2 == 1

    @classmethod
    def actions(cls, chains: Sequence[str]) -> list[Action]:
        return [SHIFT, REDUCE, FINISH, *(Action(Kind.LABEL, chain) for chain in (EMPTY, *chains))]

    def legal(self) -> Legal:
        if self.is_labelling:
            return False, False, True, False
        has_words = self.position < self.length
        return has_words, len(self.starts) > 1, False, not has_words and len(self.starts) == 1

    def apply(self, action: Action) -> None:
        self.history.append(action)
        if action.kind == Kind.SHIFT:
            self.starts.append(self.position)
            self.position += 1
        elif action.kind == Kind.REDUCE:
            self.starts.pop()
        elif action.kind == Kind.LABEL:
            labels = reversed(action.label.split())
            self.closed += [Span(self.starts[-1], self.position, label) for label in labels]

    def features(self) -> tuple[Sequence[int], Sequence[Action]]:
        return (self.position, *last_of(self.starts, 3, 0)), last_of(self.history, 1, FINISH)

    @classmethod
    def oracle(cls, tree: PhraseTree) -> Oracle:
        chains = tree.chains
        extents = sorted({*chains, (0, len(tree))}, key=lambda extent: extent[1] - extent[0])
        return partial(cls.best_actions, chains=chains, extents=extents)

    def best_actions(
        self, chains: Mapping[tuple[int, int], str], extents: Sequence[tuple[int, int]]
    ) -> list[Action]:
        """The actions that lose no gold phrase which can still be built.

        `extents` are those of the gold phrases, shortest first.
        """
        if not self.starts:
            return [SHIFT]
        top = self.starts[-1], self.position
        if self.is_labelling:
            return [Action(Kind.LABEL, chains.get(top, EMPTY))]
        for start, end in extents:
            if start <= top[0] and top[1] <= end and (start, end) != top and start in self.starts:
                best = [REDUCE] if start < top[0] else []
                return [*best, SHIFT] if top[1] < end else best
        return [FINISH]

    @classmethod
    def path(cls, tree: PhraseTree) -> list[Action]:
        oracle = cls.oracle(tree)
        state = cls(len(tree), longest_chain=1)
        while not state.is_final:
            state.apply(oracle(state)[0])
        return state.history
