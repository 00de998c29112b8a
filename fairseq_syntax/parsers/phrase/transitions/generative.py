"""Models of a sentence with its tree. Both write the top-down actions, and a word with each SHIFT."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pack_padded_sequence

from fairseq_syntax.data.batches import pad_rows
from fairseq_syntax.modules.bilstm import AutocastSafeLSTM
from fairseq_syntax.modules.dropout import Dropout
from fairseq_syntax.modules.subtrees import Levels
from fairseq_syntax.parsers.phrase.transitions.shift_reduce import TopDownShift
from fairseq_syntax.parsers.phrase.transitions.states import Kind
from fairseq_syntax.parsers.vocabulary import END, UNKNOWN, ParserVocabulary
from fairseq_syntax.trees.constituency import PhraseTree

_ILLEGAL = -1e9


@dataclass
class Steps:
    """All trees' actions in a row. Each list has one entry a step, which describes the state before it."""

    sizes: list[int] = field(default_factory=list)  # The exception: each tree's number of steps.
    actions: list[int] = field(default_factory=list)
    legal: list[tuple[bool, ...]] = field(default_factory=list)  # For each Kind.
    symbols: list[int] = field(default_factory=list)  # The word or bracket that the step before wrote.
    # The stack's top is what the step before pushed. Both count in steps, and -1 is the stack's bottom.
    below: list[int] = field(default_factory=list)
    children: list[list[int]] = field(default_factory=list)  # Of a closed phrase, after its opening bracket.


class GenerativeModel(nn.Module):
    """A model of p(words, tree). A subclass says what the next action depends on.

    The words that are rare for the parser become one unknown word.
    """

    kinds: Tensor  # (actions)

    def __init__(self, vocabulary: ParserVocabulary, width: int, dropout: float) -> None:
        super().__init__()
        actions = TopDownShift.actions(vocabulary.labels)
        self.numbers = {action: number for number, action in enumerate(actions)}
        self.word_ids: Mapping[str, int] = vocabulary.word_ids
        self.word_count = vocabulary.word_count
        self.register_buffer("kinds", torch.tensor([action.kind for action in actions]), persistent=False)
        # The words, then an opening and a closing bracket for each action.
        self.embed = nn.Embedding(self.word_count + 2 * len(actions), width)
        nn.init.normal_(self.embed.weight, std=width**-0.5)
        self.dropout = Dropout(dropout)
        self.hidden = nn.Sequential(nn.Linear(width, width), nn.Tanh())
        self.next_action = nn.Linear(width, len(actions))
        self.word_bias = nn.Parameter(torch.zeros(self.word_count))

    def histories(self, steps: Steps, symbols: Tensor) -> Tensor:
        """The state (steps, width) before each step, from the embedded `symbols` (steps, width)."""
        raise NotImplementedError

    def forward(self, trees: Sequence[PhraseTree]) -> Tensor:
        """The natural log of p(words, tree) for each tree, as (trees)."""
        steps = self._steps(trees)
        device = self.kinds.device
        symbols, actions, legal, sizes = (
            torch.from_numpy(np.array(values)).to(device)
            for values in (steps.symbols, steps.actions, steps.legal, steps.sizes)
        )
        embedded = self.embed(symbols) * self.embed.embedding_dim**0.5
        states = self.hidden(self.dropout(self.histories(steps, self.dropout(embedded))))
        scores = self.next_action(states).float().masked_fill(~legal[:, self.kinds], _ILLEGAL)
        losses = cross_entropy(scores, actions, reduction="none")
        shifts = (self.kinds[actions] == Kind.SHIFT).nonzero()[:, 0]
        words = nn.functional.linear(states[shifts], self.embed.weight[: self.word_count], self.word_bias)
        losses = losses.index_add(
            0, shifts, cross_entropy(words.float(), symbols[shifts + 1], reduction="none")
        )
        return -losses.new_zeros(len(trees)).index_add(0, torch.repeat_interleave(sizes), losses)

    def _steps(self, trees: Sequence[PhraseTree]) -> Steps:
        steps = Steps()
        for tree in trees:
            self._add(steps, tree)
        return steps

    def _add(self, steps: Steps, tree: PhraseTree) -> None:
        words = iter(tree.words)
        path = TopDownShift.path(tree)
        stack: list[int] = []
        opened: list[tuple[int, int]] = []  # Each open phrase's place on the stack, and its action.
        symbol = END
        children: list[int] = []
        for action in path:
            steps.symbols.append(symbol)
            steps.children.append(children)
            steps.below.append(stack[-1] if stack else -1)
            stack.append(len(steps.actions))
            has_child = bool(opened) and len(stack) > opened[-1][0] + 1
            steps.legal.append((True, has_child, True, not opened and len(stack) > 1))
            # The last label stands in for one that only a validation tree has.
            number = self.numbers.get(action, len(self.numbers) - 1)
            steps.actions.append(number)
            children = []
            if action.kind == Kind.SHIFT:
                symbol = self.word_ids.get(next(words), UNKNOWN)
            elif action.kind == Kind.LABEL:
                opened.append((len(stack), number))
                symbol = self.word_count + number
            elif action.kind == Kind.REDUCE:
                place, number = opened.pop()
                children = stack[place:]
                del stack[place:]
                symbol = self.word_count + len(self.numbers) + number
        steps.sizes.append(len(path))


class BracketLanguageModel(GenerativeModel):
    """An LSTM over the words and the labelled brackets, as they are written (Choe and Charniak, 2016)."""

    def __init__(self, vocabulary: ParserVocabulary, width: int, dropout: float) -> None:
        super().__init__(vocabulary, width, dropout)
        self.lstm = AutocastSafeLSTM(width, width, batch_first=True)

    def histories(self, steps: Steps, symbols: Tensor) -> Tensor:
        states, _ = self.lstm(nn.utils.rnn.pad_sequence(list(symbols.split(steps.sizes)), batch_first=True))
        is_step = np.arange(max(steps.sizes)) < np.array(steps.sizes)[:, None]
        return states.flatten(0, 1)[torch.from_numpy(np.flatnonzero(is_step)).to(symbols.device)]


class Rnng(GenerativeModel):
    """An LSTM over the stack, where a closed phrase is one vector (Dyer et al., 2016)."""

    def __init__(self, vocabulary: ParserVocabulary, width: int, dropout: float) -> None:
        super().__init__(vocabulary, width, dropout)
        self.compose = AutocastSafeLSTM(width, width // 2, batch_first=True, bidirectional=True)
        self.phrase = nn.Sequential(nn.Linear(2 * (width // 2), width), nn.Tanh())
        self.stack = nn.LSTMCell(width, width)

    def histories(self, steps: Steps, symbols: Tensor) -> Tensor:
        """The stack's state (steps, width). All items at one depth, at whatever time, take one LSTM step."""
        return Levels(np.array(steps.below), symbols.device).run_down(self.stack, self._items(steps, symbols))

    def _items(self, steps: Steps, symbols: Tensor) -> Tensor:
        """A BiLSTM reads each closed phrase's children between its brackets, all of one height at once."""
        heights = [0] * len(steps.children)
        for step, children in enumerate(steps.children):
            if children:
                heights[step] = 1 + max(heights[child] for child in children)
        items = symbols
        for height in range(1, max(heights) + 1):
            phrases = np.flatnonzero(np.array(heights) == height)
            rows = [[*steps.children[step], step] for step in phrases.tolist()]
            parts = items[torch.from_numpy(pad_rows(rows, 0)).to(items.device)]
            packed = pack_padded_sequence(parts, list(map(len, rows)), batch_first=True, enforce_sorted=False)
            _, (ends, _) = self.compose(packed)
            composed = self.phrase(torch.cat(ends.unbind(), dim=1)).to(items.dtype)
            items = items.index_put((torch.from_numpy(phrases).to(items.device),), composed)
        return items


RERANKERS: dict[str, type[GenerativeModel]] = {"rnng": Rnng, "bracket-lm": BracketLanguageModel}
