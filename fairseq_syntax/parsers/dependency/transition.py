"""A greedy arc-standard parser after Chen and Manning (2014), with a tagger of its own."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from fairseq.models import register_model
from numpy.typing import NDArray
from torch import Tensor, nn

from fairseq_syntax.modules.bilstm import BiLSTMStack
from fairseq_syntax.modules.dropout import Dropout
from fairseq_syntax.modules.roots import root_first
from fairseq_syntax.parsers.abilities import ParserAbilities
from fairseq_syntax.parsers.dependency.dataset import PAD, ParserVocabulary
from fairseq_syntax.parsers.word_inputs import WordInputsConfig, WordParser
from fairseq_syntax.trees.arc_standard import (
    LABEL_SLOTS,
    LEFT,
    MOVES,
    NO_LABEL,
    RIGHT,
    WORD_SLOTS,
    Configurations,
)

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

    tokens: Tensor  # ((tokens without padding + 1) * 18, hidden)
    labels: Tensor  # ((labels + 1) * 12, hidden)
    starts: NDArray  # (batch * length + 1): each token's first row in `tokens`


@register_model("transition_parser", dataclass=TransitionParserConfig)
class TransitionParser(WordParser):
    abilities = ParserAbilities("dependency_parsing")

    def __init__(self, cfg: TransitionParserConfig, vocabulary: ParserVocabulary) -> None:
        super().__init__(cfg, vocabulary)
        tags, self.label_count = max(1, len(vocabulary.tags)), len(vocabulary.labels)
        self.spelling = nn.Linear(3 * cfg.char_embed_dim, cfg.char_embed_dim)
        self.context = BiLSTMStack(self.word_dim + cfg.char_embed_dim, cfg.tagger_dim, layers=1, dropout=0)
        self.tagger = nn.Linear(self.context.output_dim, tags)
        self.word_feature = nn.Linear(
            self.word_dim + cfg.char_embed_dim + self.context.output_dim, cfg.word_feature_dim
        )
        self.embed_tags = nn.Parameter(torch.randn(tags, cfg.tag_feature_dim))
        self.embed_labels = nn.Parameter(torch.randn(self.label_count + 1, cfg.tag_feature_dim))
        self.no_token = nn.Parameter(torch.zeros(1, cfg.word_feature_dim + cfg.tag_feature_dim))
        self.token_slots = nn.Linear(self.no_token.size(1), WORD_SLOTS * cfg.parser_hidden_dim, bias=False)
        self.label_slots = nn.Linear(cfg.tag_feature_dim, LABEL_SLOTS * cfg.parser_hidden_dim, bias=False)
        self.bias = nn.Parameter(torch.zeros(cfg.parser_hidden_dim))
        # Cubing needs sums that start well below one.
        inputs = WORD_SLOTS * self.no_token.size(1) + LABEL_SLOTS * cfg.tag_feature_dim
        for slots in (self.token_slots, self.label_slots):
            nn.init.normal_(slots.weight, std=0.7 * inputs**-0.5)
        self.feature_dropout = Dropout(cfg.parser_dropout / 2)
        self.output = nn.Linear(cfg.parser_hidden_dim, len(MOVES) + 2 * self.label_count)

    def encode(
        self,
        src_tokens: Tensor,
        spelling_ids: Tensor,
        spellings: Tensor,
        vector_ids: Tensor | None = None,
        bert: Tensor | None = None,
    ) -> tuple[SlotTables, Tensor]:
        """The tables, and tag scores (batch, length, tags). `ParserVocabulary.encode` makes the arguments."""
        chars, counts = self.embed_chars(spellings), (spellings != PAD).sum(dim=1)
        ends = [chars[:, 0], chars[torch.arange(len(chars)), counts - 1], chars.sum(dim=1) / counts[:, None]]
        spelt = nn.functional.embedding(spelling_ids, self.spelling(torch.cat(ends, dim=1)))
        mask = src_tokens != PAD
        words = self.word_inputs(src_tokens, spelt, vector_ids, bert)
        context = self.feature_dropout(self.context(words, mask)[0])
        tag_scores = self.tagger(context)
        # The parser never sees a gold tag, so it learns how far to trust the predicted ones.
        parts = [
            self.word_feature(torch.cat([words, context], dim=2)),
            tag_scores.softmax(dim=2) @ self.embed_tags,
        ]
        tokens = root_first(self.feature_dropout(torch.cat(parts, dim=2)), mask.sum(dim=1) - 1)
        tables = (
            self.token_slots(torch.cat([tokens[mask], self.no_token])),
            self.label_slots(self.embed_labels),
        )
        starts = WORD_SLOTS * np.append(0, mask.cpu().numpy().cumsum())
        by_token, by_label = (table.view(-1, len(self.bias)) for table in tables)
        return SlotTables(by_token, by_label, starts), tag_scores.float()

    forward = encode

    def score(
        self, tables: SlotTables, tokens: NDArray, labels: NDArray, allowed: NDArray
    ) -> tuple[Tensor, Tensor]:
        """Scores of moves (rows, 3) and of labels (rows, 2, labels), for a left and a right arc.

        `Configurations` makes the arguments.
        """
        rows = (
            tables.starts[tokens] + np.arange(WORD_SLOTS),
            (labels - NO_LABEL) * LABEL_SLOTS + np.arange(LABEL_SLOTS),
        )
        hidden: Tensor = self.bias
        for table, chosen in zip(tables[:2], rows, strict=True):
            hidden = hidden + nn.functional.embedding_bag(
                torch.from_numpy(chosen).to(table.device), table, mode="sum"
            )
        scores = self.output(self.dropout(hidden**3)).float()
        moves = scores[:, : len(MOVES)].masked_fill(torch.from_numpy(~allowed).to(scores.device), -1e9)
        return moves, scores[:, len(MOVES) :].unflatten(1, (2, -1))

    @torch.no_grad()
    def decode(self, tables: SlotTables, lengths: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Heads from 1, labels and confidences, each (batch, words).

        A confidence is the probability of the move that attached the word and of no earlier move doing so,
        lowered by the doubt in all moves under the arc, since one wrong move there leads to others.
        """
        width = int(lengths.max()) + 1
        state = Configurations(lengths, width)
        confidences = np.ones(state.none + 1)
        # The log-probability of each sentence's moves so far, and what it was as each token was shifted.
        so_far, at_shift = np.zeros(len(lengths)), np.zeros(state.none + 1)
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
            state.apply(moves, label_scores.cpu().numpy()[np.arange(len(moves)), moves - LEFT].argmax(axis=1))
        return *state.arcs(), confidences[:-1].reshape(-1, width)[:, 1:]
