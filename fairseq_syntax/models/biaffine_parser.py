"""The stand-alone parser: word embeddings and a character BiLSTM, a BiLSTM stack, the biaffine head."""

from dataclasses import dataclass, field
from typing import Any

import torch
from fairseq.dataclass import FairseqDataclass
from fairseq.models import BaseFairseqModel, register_model
from torch import Tensor, nn

from fairseq_syntax.data.treebank_dataset import PAD, ParserVocabulary
from fairseq_syntax.modules.biaffine import ArcScores, BiaffineHead
from fairseq_syntax.modules.bilstm import BiLSTMStack
from fairseq_syntax.modules.dropout import Dropout
from fairseq_syntax.storage import check_version

CHECKPOINT_VERSION = 1


@dataclass
class BiaffineParserConfig(FairseqDataclass):
    word_embed_dim: int = field(default=100, metadata={"help": "width of the word embeddings"})
    char_embed_dim: int = field(default=100, metadata={"help": "width of the character embeddings"})
    char_lstm_dim: int = field(default=100, metadata={"help": "character BiLSTM's width in each direction"})
    parser_lstm_dim: int = field(default=400, metadata={"help": "BiLSTM's width in each direction"})
    parser_lstm_layers: int = field(default=3, metadata={"help": "number of BiLSTM layers"})
    parser_arc_dim: int = field(default=500, metadata={"help": "width of the arc MLPs"})
    parser_label_dim: int = field(default=100, metadata={"help": "width of the label MLPs"})
    parser_dropout: float = field(default=0.33, metadata={"help": "dropout throughout the parser"})
    syntax_format_version: int = field(
        default=CHECKPOINT_VERSION, metadata={"help": "checkpoint format; not for users to set"}
    )


@register_model("biaffine_parser", dataclass=BiaffineParserConfig)
class BiaffineParser(BaseFairseqModel):
    def __init__(self, cfg: BiaffineParserConfig, vocabulary: ParserVocabulary) -> None:
        super().__init__()
        self.embed_words = nn.Embedding(vocabulary.word_count, cfg.word_embed_dim, PAD)
        self.embed_chars = nn.Embedding(vocabulary.char_count, cfg.char_embed_dim, PAD)
        # A rare word then adds little noise to what its characters say.
        nn.init.normal_(self.embed_words.weight, std=0.1)
        self.char_bilstm = BiLSTMStack(cfg.char_embed_dim, cfg.char_lstm_dim, layers=1, dropout=0)
        # Dropping a whole vector teaches the parser to manage with the word or its spelling alone.
        self.vector_dropout = Dropout(cfg.parser_dropout, shared_dim=-1)
        self.dropout = Dropout(cfg.parser_dropout)
        self.bilstm = BiLSTMStack(
            cfg.word_embed_dim + self.char_bilstm.output_dim,
            cfg.parser_lstm_dim,
            cfg.parser_lstm_layers,
            cfg.parser_dropout,
        )
        width = self.bilstm.output_dim
        self.head = BiaffineHead(
            width, cfg.parser_arc_dim, cfg.parser_label_dim, len(vocabulary.labels), cfg.parser_dropout
        )
        # One output at least, so that a treebank without tags needs no special case.
        self.tagger = nn.Linear(width, max(1, len(vocabulary.tags)))

    @classmethod
    def build_model(cls, cfg: BiaffineParserConfig, task: Any) -> "BiaffineParser":
        check_version("the checkpoint", cfg.syntax_format_version, CHECKPOINT_VERSION)
        return cls(cfg, task.vocabulary)

    def encode(self, src_tokens: Tensor, spelling_ids: Tensor, spellings: Tensor) -> tuple[Tensor, Tensor]:
        """States (batch, length, width) for the head, and tag scores (batch, length, tags).

        `ParserVocabulary.encode` makes the arguments.
        """
        char_mask = spellings != PAD
        (chars,) = self.char_bilstm(self.embed_chars(spellings), char_mask)
        ahead, behind = chars.chunk(2, dim=-1)
        spelt = torch.cat([ahead[torch.arange(len(ahead)), char_mask.sum(dim=1) - 1], behind[:, 0]], dim=-1)
        parts = [self.embed_words(src_tokens), nn.functional.embedding(spelling_ids, spelt)]
        inputs = self.dropout(torch.cat([self.vector_dropout(part) for part in parts], dim=-1))
        layers = self.bilstm(inputs, src_tokens != PAD)
        return layers[-1], self.tagger(self.dropout(layers[0])).float()

    def forward(
        self, src_tokens: Tensor, spelling_ids: Tensor, spellings: Tensor, heads: Tensor
    ) -> tuple[ArcScores, Tensor]:
        """Arc scores, label scores for `heads` (batch, length), and tag scores (batch, length, tags)."""
        states, tags = self.encode(src_tokens, spelling_ids, spellings)
        return self.head(states, src_tokens != PAD, heads), tags
