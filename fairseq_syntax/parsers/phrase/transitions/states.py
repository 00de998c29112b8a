"""What the engine needs of a transition system: its actions, its states, and an oracle."""

from collections.abc import Callable, Sequence
from copy import copy
from enum import IntEnum
from typing import ClassVar, NamedTuple, TypeVar

from fairseq_syntax.trees.constituency import EMPTY, PhraseTree, Span


class Kind(IntEnum):
    SHIFT = 0
    REDUCE = 1
    LABEL = 2  # It opens a phrase, or puts a label on the top of the stack.
    FINISH = 3


class Action(NamedTuple):
    kind: Kind
    label: str = EMPTY


SHIFT, REDUCE, FINISH = Action(Kind.SHIFT), Action(Kind.REDUCE), Action(Kind.FINISH)

Legal = tuple[bool, bool, bool, bool]  # For each Kind.
Oracle = Callable[["State"], Sequence[Action]]  # The best actions in a state.
Entry = TypeVar("Entry")


class State:
    """One sentence's parse so far. Any legal actions end in a tree, after a number linear in its length."""

    fence_count: ClassVar[int]
    symbol_count: ClassVar[int]
    has_dynamic_oracle: ClassVar[bool] = False  # Its oracle also serves states off the gold path.
    has_one_path: ClassVar[bool] = False  # A tree's probability is that of its oracle's actions.

    def __init__(self, length: int, longest_chain: int) -> None:
        self.length = length
        self.position = 0  # The words before it are shifted.
        self.history: list[Action] = []
        self.closed: list[Span] = []  # Inner phrases first.
        # A state looks the same after each label of a long chain, so with no limit a parser can loop.
        self.longest_chain = longest_chain

    @property
    def is_final(self) -> bool:
        return bool(self.history) and self.history[-1].kind == Kind.FINISH

    def after(self, action: Action) -> "State":
        """The state after `action`. It has its own lists, whose entries are shared and never change."""
        state = copy(self)
        vars(state).update({name: part[:] for name, part in vars(self).items() if isinstance(part, list)})
        state.apply(action)
        return state

    def tree(self, words: Sequence[str]) -> PhraseTree:
        outer_first = self.closed[::-1]  # The sort keeps that order within a unary chain.
        spans = sorted(outer_first, key=lambda span: (span.start, -span.end))
        return PhraseTree(list(words), [None] * len(words), spans)

    @classmethod
    def actions(cls, chains: Sequence[str]) -> list[Action]:
        """All actions of the system, for a treebank with these `chains` of labels."""
        raise NotImplementedError

    @classmethod
    def path(cls, tree: PhraseTree) -> list[Action]:
        """The actions that build `tree`."""
        raise NotImplementedError

    @classmethod
    def oracle(cls, tree: PhraseTree) -> Oracle:
        """The oracle for `tree`. Only a system that `has_dynamic_oracle` has one."""
        raise NotImplementedError

    def legal(self) -> Legal:
        raise NotImplementedError

    def apply(self, action: Action) -> None:
        raise NotImplementedError

    def features(self) -> tuple[Sequence[int], Sequence[Action]]:
        """The fences that the next decision reads, and the actions that made the parts between them."""
        raise NotImplementedError


def last_of(entries: list[Entry], count: int, filler: Entry) -> list[Entry]:
    """The last `count` entries, with `filler` in front where there are fewer."""
    missing = max(0, count - len(entries))
    return [filler] * missing + entries[-count:]
