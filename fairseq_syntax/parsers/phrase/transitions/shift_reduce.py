"""The shift-reduce systems, which differ in how many of its children a phrase waits for before its label.

That is none in top-down order (Dyer et al., 2016), one in in-order (Liu and Zhang, 2017), and all in
bottom-up order (Watanabe and Sumita, 2015).
"""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from fairseq_syntax.parsers.phrase.transitions.states import (
    FINISH,
    REDUCE,
    SHIFT,
    Action,
    Kind,
    Legal,
    State,
    last_of,
)
from fairseq_syntax.trees.constituency import EMPTY, PhraseTree, Span, binarize, single_labels


class Item(NamedTuple):
    """A word or a phrase on the stack."""

    start: int
    made_by: Action
    chain: int = 0  # How many labels cover just these words.


class OpenPhrase(NamedTuple):
    start: int
    made_by: Action
    first_child: int  # Its place on the stack.


_NO_ITEM = Item(0, FINISH)
_NO_PHRASE = OpenPhrase(0, FINISH, 0)


class OpenPhrases(State):
    """LABEL opens a phrase over the last `children_first` items, and REDUCE closes the innermost."""

    fence_count = 7
    symbol_count = 8
    has_one_path = True
    children_first: ClassVar[int]

    def __init__(self, length: int, longest_chain: int) -> None:
        super().__init__(length, longest_chain)
        self.stack: list[Item] = []
        self.open: list[OpenPhrase] = []

    @classmethod
    def actions(cls, chains: Sequence[str]) -> list[Action]:
        return [SHIFT, REDUCE, FINISH, *(Action(Kind.LABEL, label) for label in single_labels(chains))]

    def apply(self, action: Action) -> None:
        self.history.append(action)
        if action.kind == Kind.SHIFT:
            self.stack.append(Item(self.position, action))
            self.position += 1
        elif action.kind == Kind.LABEL:
            start = self.stack[-1].start if self.children_first else self.position
            self.open.append(OpenPhrase(start, action, len(self.stack) - self.children_first))
        elif action.kind == Kind.REDUCE:
            chain = self.chain_if_closed()
            phrase = self.open.pop()
            self.stack[phrase.first_child :] = [Item(phrase.start, phrase.made_by, chain)]
            self.closed.append(Span(phrase.start, self.position, phrase.made_by.label))

    def chain_if_closed(self) -> int:
        """The number of labels that would cover the innermost open phrase's words if it closed now."""
        has_one_child = len(self.stack) == self.open[-1].first_child + 1
        return self.stack[-1].chain + 1 if has_one_child else 1

    def features(self) -> tuple[Sequence[int], Sequence[Action]]:
        second, top = last_of(self.stack, 2, _NO_ITEM)
        outer, parent, inner = last_of(self.open, 3, _NO_PHRASE)
        before, last = last_of(self.history, 2, FINISH)
        # Only where they start tells a phrase in its parent's left corner from a later child.
        corner = outer.made_by if outer.start == inner.start else SHIFT
        ahead = min(self.position + 1, self.length)
        return (
            (ahead, self.position, top.start, second.start, inner.start, parent.start, outer.start),
            (top.made_by, second.made_by, inner.made_by, parent.made_by, outer.made_by, corner, last, before),
        )


class TopDownShift(OpenPhrases):
    children_first = 0

    def legal(self) -> Legal:
        has_words = self.position < self.length
        has_child = bool(self.open) and len(self.stack) > self.open[-1].first_child
        # Labels come before their chain is known, so the limit is on all 2n - 1 extents of a tree together.
        can_label = len(self.open) + len(self.closed) < (2 * self.length - 1) * self.longest_chain
        return has_words, has_child, has_words and can_label, not (has_words or self.open)

    @classmethod
    def path(cls, tree: PhraseTree) -> list[Action]:
        opened: list[list[Action]] = [[] for _ in tree.words]
        closed: list[list[Action]] = [[] for _ in tree.words]
        for start, end, label in tree.spans:
            opened[start].append(Action(Kind.LABEL, label))
            closed[end - 1].append(REDUCE)
        words = zip(opened, closed, strict=True)
        return [*(action for before, after in words for action in (*before, SHIFT, *after)), FINISH]


class InOrderShift(OpenPhrases):
    children_first = 1

    def legal(self) -> Legal:
        has_words = self.position < self.length
        # The top of the stack must be whole, and no phrase's first child yet.
        is_free = bool(self.history) and self.history[-1].kind != Kind.LABEL
        can_label = is_free and (has_words or self.stack[-1].chain < self.longest_chain)
        can_close = bool(self.open) and self.chain_if_closed() <= self.longest_chain
        return has_words, can_close, can_label, not (has_words or self.open)

    @classmethod
    def path(cls, tree: PhraseTree) -> list[Action]:
        """The top-down path, with each label held back until its first child is whole."""
        path = []
        waiting: list[Action | None] = []  # For each open phrase.
        for action in TopDownShift.path(tree):
            if action.kind == Kind.LABEL:
                waiting.append(action)
                continue
            path.append(action)
            if action.kind == Kind.REDUCE:
                waiting.pop()
            if waiting and (label := waiting[-1]):
                path.append(label)
                waiting[-1] = None
        return path


class BottomUpShift(State):
    """Over the binarised tree: REDUCE joins two items under a label or none, and LABEL is a unary rule."""

    fence_count = 5
    symbol_count = 4

    def __init__(self, length: int, longest_chain: int) -> None:
        super().__init__(length, longest_chain)
        self.stack: list[Item] = []

    @classmethod
    def actions(cls, chains: Sequence[str]) -> list[Action]:
        labelled = [
            Action(kind, label) for kind in (Kind.REDUCE, Kind.LABEL) for label in single_labels(chains)
        ]
        return [SHIFT, REDUCE, FINISH, *labelled]

    def legal(self) -> Legal:
        has_words = self.position < self.length
        can_label = (
            bool(self.stack)
            and self.stack[-1].made_by != REDUCE
            and self.stack[-1].chain < self.longest_chain
        )
        return has_words, len(self.stack) > 1, can_label, not has_words and len(self.stack) == 1

    def apply(self, action: Action) -> None:
        self.history.append(action)
        if action.kind == Kind.SHIFT:
            self.stack.append(Item(self.position, action))
            self.position += 1
        elif action.kind != Kind.FINISH:
            top = self.stack.pop()
            if action.kind == Kind.REDUCE:
                start, chain = self.stack.pop().start, int(bool(action.label))
            else:
                start, chain = top.start, top.chain + 1
            self.stack.append(Item(start, action, chain))
            if action.label:
                self.closed.append(Span(start, self.position, action.label))

    def features(self) -> tuple[Sequence[int], Sequence[Action]]:
        items = last_of(self.stack, 3, _NO_ITEM)
        before, _ = last_of(self.history, 2, FINISH)
        fences = min(self.position + 1, self.length), self.position, *(item.start for item in items)
        return fences, (before, *(item.made_by for item in items))

    @classmethod
    def path(cls, tree: PhraseTree) -> list[Action]:
        path = []
        for node in sorted(binarize(tree), key=lambda node: (node.end, -node.start)):
            labels = node.chain.split()
            if node.split == node.start:
                path.append(SHIFT)
            else:
                path.append(Action(Kind.REDUCE, labels.pop() if labels else EMPTY))
            path += [Action(Kind.LABEL, label) for label in reversed(labels)]
        return [*path, FINISH]
