"""The encoder of the biaffine and the phrase parser: word inputs and a character BiLSTM, under a stack."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from fairseq_syntax.modules.bilstm import BiLSTMStack
from fairseq_syntax.parsers.dependency.dataset import PAD, ParserVocabulary
from fairseq_syntax.parsers.word_inputs import WordInputsConfig, WordParser

_SHORT_WORD = 2  # Characters.


@dataclass
class SpeltParserConfig(WordInputsConfig):
    char_lstm_dim: int = field(default=100, metadata={"help": "character BiLSTM's width in each direction"})
    parser_lstm_dim: int = field(default=400, metadata={"help": "BiLSTM's width in each direction"})
    parser_lstm_layers: int = field(default=3, metadata={"help": "number of BiLSTM layers"})


class SpeltParser(WordParser):
    def __init__(
        self, cfg: SpeltParserConfig, vocabulary: ParserVocabulary, stack: Callable[..., Any] = BiLSTMStack
    ) -> None:
        super().__init__(cfg, vocabulary)
        self.char_bilstm = BiLSTMStack(cfg.char_embed_dim, cfg.char_lstm_dim, layers=1, dropout=0)
        self.bilstm = stack(
            self.word_dim + self.char_bilstm.output_dim,
            cfg.parser_lstm_dim,
            cfg.parser_lstm_layers,
            cfg.parser_dropout,
        )

    def add_tagger(self, vocabulary: ParserVocabulary) -> None:
        """A subclass calls it last: checkpoints hold the optimiser's state in the order of the weights."""
        # One output at least, so that a treebank without tags needs no special case.
        self.tagger = nn.Linear(self.bilstm.output_dim, max(1, len(vocabulary.tags)))

    def encode(
        self,
        src_tokens: Tensor,
        spelling_ids: Tensor,
        spellings: Tensor,
        vector_ids: Tensor | None = None,
        bert: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """States (batch, length, width) for the head, and tag scores (batch, length, tags).

        `ParserVocabulary.encode` makes the arguments.
        """
        spelt = nn.functional.embedding(spelling_ids, self._spell(spellings))
        layers = self.bilstm(self.word_inputs(src_tokens, spelt, vector_ids, bert), src_tokens != PAD)
        return layers[-1], self.tagger(self.dropout(layers[0])).float()

    def _spell(self, spellings: Tensor) -> Tensor:
        """Map (words, characters) to (words, width). Long words go apart, to spare the rest padding."""
        lengths = (spellings != PAD).sum(dim=1)
        groups = [
            rows
            for inside in (lengths <= _SHORT_WORD, lengths > _SHORT_WORD)
            if len(rows := inside.nonzero()[:, 0])
        ]
        spelt = []
        for rows in groups:
            chars = spellings[rows, : lengths[rows].max()]
            ahead, behind = self.char_bilstm(self.embed_chars(chars), chars != PAD)[0].chunk(2, dim=-1)
            spelt.append(torch.cat([ahead[torch.arange(len(rows)), lengths[rows] - 1], behind[:, 0]], dim=-1))
        return torch.cat(spelt)[torch.cat(groups).argsort()]
