"""A greedy arc-standard parser after Chen and Manning (2014), with a tagger of its own."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from fairseq.models import register_model
from numpy.typing import NDArray
from torch import Tensor, nn

from fairseq_syntax.errors import InputError
from fairseq_syntax.modules.bilstm import BiLSTMStack
from fairseq_syntax.modules.dropout import Dropout
from fairseq_syntax.modules.loss import IGNORED, Loss, Score, classification_loss
from fairseq_syntax.modules.positions import last_states, root_first
from fairseq_syntax.parsers.abilities import ParserAbilities
from fairseq_syntax.parsers.encoders import WordInputsConfig, WordParser, tag_loss
from fairseq_syntax.parsers.vocabulary import PAD, ParserVocabulary, WordInputs
from fairseq_syntax.trees.arc_standard import (
    LABEL_SLOTS,
    LEFT,
    MOVES,
    NO_LABEL,
    RIGHT,
    SHIFT,
    WORD_SLOTS,
    Configurations,
    oracle,
    projectivize,
)
from fairseq_syntax.trees.search import best_labels
from fairseq_syntax.trees.tree import Tree

logger = logging.getLogger(__name__)

_SPAN_WEIGHT = 0.3  # Chosen on GSD's validation trees.


@dataclass
class TransitionParserConfig(WordInputsConfig):
    word_embed_dim: int = field(
        default=64, metadata={"help": "width of the word embeddings; --word-vectors bring their own"}
    )
    char_embed_dim: int = field(default=64, metadata={"help": "width of the character embeddings"})
    tagger_dim: int = field(default=64, metadata={"help": "tagger BiLSTM's width in each direction"})
    word_feature_dim: int = field(default=64, metadata={"help": "width of each word feature"})
    tag_feature_dim: int = field(default=16, metadata={"help": "width of each tag and label feature"})
    parser_hidden_dim: int = field(default=128, metadata={"help": "width of the layer that is cubed"})


class SlotTables(NamedTuple):
    """What each token or label adds to the hidden layer in each slot, so that a move costs only a sum."""

    tokens: Tensor  # ((batch * length + 1) * 18, hidden)
    labels: Tensor  # ((labels + 1) * 12, hidden)


@register_model("transition_parser", dataclass=TransitionParserConfig)
class TransitionParser(WordParser):
    abilities = ParserAbilities("dependency_parsing")

    def __init__(self, cfg: TransitionParserConfig, vocabulary: ParserVocabulary) -> None:
        super().__init__(cfg, vocabulary)
        self.vocabulary = vocabulary
        tags, labels = max(1, len(vocabulary.tags)), len(vocabulary.labels)
        self.spelling = nn.Linear(3 * cfg.char_embed_dim, cfg.char_embed_dim)
        self.context = BiLSTMStack(self.word_dim + cfg.char_embed_dim, cfg.tagger_dim, layers=1, dropout=0)
        self.tagger = nn.Linear(self.context.output_dim, tags)
        self.word_feature = nn.Linear(
            self.word_dim + cfg.char_embed_dim + self.context.output_dim, cfg.word_feature_dim
        )
        self.embed_tags = nn.Parameter(torch.randn(tags, cfg.tag_feature_dim))
        self.embed_labels = nn.Parameter(torch.randn(labels + 1, cfg.tag_feature_dim))
        self.no_token = nn.Parameter(torch.zeros(1, cfg.word_feature_dim + cfg.tag_feature_dim))
        self.token_slots = nn.Linear(self.no_token.size(1), WORD_SLOTS * cfg.parser_hidden_dim, bias=False)
        self.label_slots = nn.Linear(cfg.tag_feature_dim, LABEL_SLOTS * cfg.parser_hidden_dim, bias=False)
        self.bias = nn.Parameter(torch.zeros(cfg.parser_hidden_dim))
        # Cubing needs sums that start well below one.
        inputs = WORD_SLOTS * self.no_token.size(1) + LABEL_SLOTS * cfg.tag_feature_dim
        for slots in (self.token_slots, self.label_slots):
            nn.init.normal_(slots.weight, std=0.7 * inputs**-0.5)
        self.feature_dropout = Dropout(cfg.parser_dropout / 2)
        self.output = nn.Linear(cfg.parser_hidden_dim, len(MOVES) + 2 * labels)

    def check_treebank(self, trees: Sequence[Tree]) -> None:
        whole = [[head or 0 for head in tree.heads] for tree in trees if None not in tree.heads]
        if not whole:
            raise InputError(
                "every training tree lacks a head: only biaffine_parser learns from partial trees"
            )
        if partial := len(trees) - len(whole):
            logger.warning(
                "%d of %d trees are partly annotated, and teach only their tags", partial, len(trees)
            )
        lifted = sum(projectivize(heads) != heads for heads in whole)
        logger.info(
            "%d of %d trees have crossing arcs or several roots: those arcs are moved", lifted, len(trees)
        )

    def forward(self, batch: dict[str, Any]) -> list[Loss]:
        tables, tag_scores = self.encode(batch["net_input"])
        total = self._oracle_loss(tables, batch["trees"])
        metrics = {} if self.training else self._attachment(tables, batch["trees"])
        return [Loss("parser", total, batch["ntokens"], metrics), tag_loss(tag_scores, batch["tags"])]

    def embed_spellings(self, spellings: Tensor) -> Tensor:
        """Embed each word (words, width) from its first character, its last, and the mean of all."""
        chars = self.embed_chars(spellings)
        mask = spellings != PAD
        mean = chars.sum(dim=1) / mask.sum(dim=1, keepdim=True)
        return self.spelling(torch.cat([chars[:, 0], last_states(chars, mask), mean], dim=1))

    def encode(self, inputs: WordInputs) -> tuple[SlotTables, Tensor]:
        """Return the slot tables, and the tag scores (batch, length, tags)."""
        mask = inputs["src_tokens"] != PAD
        words = self.embed(inputs)
        context = self.feature_dropout(self.context(words, mask)[0])
        tag_scores = self.tagger(context)
        # The parser never sees a gold tag, so it learns how far to trust the predicted ones.
        parts = [
            self.word_feature(torch.cat([words, context], dim=2)),
            tag_scores.softmax(dim=2) @ self.embed_tags,
        ]
        tokens = root_first(self.feature_dropout(torch.cat(parts, dim=2)), mask.sum(dim=1) - 1)
        by_token = self.token_slots(torch.cat([tokens.flatten(0, 1), self.no_token]))
        by_label = self.label_slots(self.embed_labels)
        hidden_dim = len(self.bias)
        return SlotTables(by_token.view(-1, hidden_dim), by_label.view(-1, hidden_dim)), tag_scores.float()

    def score(
        self, tables: SlotTables, tokens: NDArray, labels: NDArray, allowed: NDArray
    ) -> tuple[Tensor, Tensor]:
        """Scores of moves (rows, 3) and of labels (rows, 2, labels), for a left and a right arc.

        `Configurations` makes the arguments.
        """
        rows = (
            tokens * WORD_SLOTS + np.arange(WORD_SLOTS),
            (labels - NO_LABEL) * LABEL_SLOTS + np.arange(LABEL_SLOTS),
        )
        hidden: Tensor = self.bias
        for table, chosen in zip(tables, rows, strict=True):
            hidden = hidden + nn.functional.embedding_bag(self._tensor(chosen), table, mode="sum")
        scores = self.output(self.dropout(hidden**3)).float()
        moves = scores[:, : len(MOVES)].masked_fill(self._tensor(~allowed), -1e9)
        return moves, scores[:, len(MOVES) :].unflatten(1, (2, -1))

    @torch.no_grad()
    def decode(self, tables: SlotTables, lengths: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Parse greedily, and return heads (counted from 1), labels and confidences, each (batch, words).

        confidence = P(attaching move) * P(no earlier move attaches the word) * P(moves under the arc)^0.3.
        The last factor is there because one wrong move under an arc leads to others.
        """
        width = int(lengths.max()) + 1
        state = Configurations(lengths, width)
        confidences = np.ones(state.none + 1)
        # The log-probability of each sentence's moves so far, and what it was as each token was shifted.
        so_far = np.zeros(len(lengths))
        at_shift = np.zeros(state.none + 1)
        while len(state.rows):
            tokens, labels = state.features()
            move_scores, label_scores = self.score(tables, tokens, labels, state.allowed())
            chances = move_scores.softmax(dim=1).cpu().numpy()
            moves = chances.argmax(axis=1)
            so_far[state.rows] += np.log(chances.max(axis=1))
            top, second, _, front = tokens[:, :4].T
            at_shift[front] = so_far[state.rows]
            under = np.exp(_SPAN_WEIGHT * (so_far[state.rows] - at_shift[second]))
            for move, word in ((RIGHT, top), (LEFT, second)):
                confidences[word] *= np.where(moves == move, under * chances[:, move], 1 - chances[:, move])
            arc_scores = label_scores.cpu().numpy()[np.arange(len(moves)), moves - LEFT]
            from_root = (moves == RIGHT) & (second % width == 0)
            state.apply(moves, best_labels(arc_scores, from_root, self.vocabulary.labels))
        return *state.arcs(), confidences[:-1].reshape(-1, width)[:, 1:]

    def _oracle_loss(self, tables: SlotTables, trees: Sequence[Tree]) -> Tensor:
        """Sum the cross-entropy of the oracle's moves and labels.

        A partly annotated tree has no single gold path, and adds nothing.
        """
        lengths = np.array([0 if None in tree.heads else len(tree) for tree in trees])
        if not lengths.any():
            # Distributed training needs a gradient for every weight.
            return 0 * torch.stack([weight.flatten()[0] for weight in self.parameters()]).float().sum()
        width = max(map(len, trees)) + 1
        paths = np.zeros((len(trees), 2 * width, 2), dtype=np.int64)
        for row in np.flatnonzero(lengths).tolist():
            paths[row, : 2 * lengths[row]] = self._oracle_path(trees[row])
        state = Configurations(lengths, width)
        steps = []
        while len(state.rows):
            gold = paths[state.rows, state.step]
            steps.append((*state.features(), state.allowed(), gold))
            state.apply(*gold.T)
        tokens, children, allowed, gold = map(np.concatenate, zip(*steps, strict=True))
        move_scores, label_scores = self.score(tables, tokens, children, allowed)
        moves, labels = self._tensor(gold).unbind(1)
        label_scores = label_scores[torch.arange(len(moves), device=moves.device), moves - LEFT]
        move_loss = classification_loss("move", move_scores, moves)
        return move_loss.total + classification_loss("label", label_scores, labels).total

    def _oracle_path(self, tree: Tree) -> list[tuple[int, int]]:
        """Each move, with the label of the arc that it makes."""
        label_ids = self.vocabulary.label_ids
        return [
            (move, IGNORED if move == SHIFT else label_ids.get(tree.labels[word - 1], IGNORED))
            for move, word in oracle(projectivize([head or 0 for head in tree.heads]))
        ]

    def _attachment(self, tables: SlotTables, trees: Sequence[Tree]) -> dict[str, Score]:
        """UAS and LAS of the parser's own moves."""
        heads, labels, _ = self.decode(tables, np.array([len(tree) for tree in trees]))
        words = attached = labelled = 0
        for tree, predicted_heads, predicted_labels in zip(
            trees, heads.tolist(), labels.tolist(), strict=True
        ):
            for gold, name, head, label in zip(
                tree.heads, tree.labels, predicted_heads, predicted_labels, strict=False
            ):
                words += gold is not None
                attached += head == gold
                labelled += head == gold and label == self.vocabulary.label_ids.get(name)
        return {"uas": Score(attached, words), "las": Score(labelled, words)}

    def _tensor(self, array: NDArray) -> Tensor:
        return torch.from_numpy(array).to(self.bias.device, non_blocking=True)
