"""What every stand-alone parser knows of a word: its embedding, its characters, and what is pretrained."""

from argparse import Namespace
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import torch
from fairseq.dataclass import FairseqDataclass
from fairseq.models import BaseFairseqModel
from torch import Tensor, nn

from fairseq_syntax.modules.dropout import Dropout
from fairseq_syntax.modules.flags import check_ranges
from fairseq_syntax.modules.layer_mix import LayerMix
from fairseq_syntax.parsers.abilities import ParserAbilities
from fairseq_syntax.parsers.dependency.dataset import PAD, ParserVocabulary
from fairseq_syntax.storage import check_version

CHECKPOINT_VERSION = 1


@dataclass
class WordInputsConfig(FairseqDataclass):
    word_embed_dim: int = field(
        default=100, metadata={"help": "width of the word embeddings; --word-vectors bring their own"}
    )
    char_embed_dim: int = field(default=100, metadata={"help": "width of the character embeddings"})
    bert_dim: int = field(default=100, metadata={"help": "width that BERT's mixed layers are projected to"})
    parser_dropout: float = field(default=0.33, metadata={"help": "dropout throughout the parser"})
    syntax_format_version: int = field(
        default=CHECKPOINT_VERSION, metadata={"help": "checkpoint format; not for users to set"}
    )


class WordParser(BaseFairseqModel):
    abilities: ClassVar[ParserAbilities]

    def __init__(self, cfg: WordInputsConfig, vocabulary: ParserVocabulary) -> None:
        super().__init__()
        pretrained = vocabulary.pretrained
        self.word_dim = pretrained.get("vector_dim", cfg.word_embed_dim)
        self.embed_words = nn.Embedding(vocabulary.word_count, self.word_dim, PAD)
        self.embed_chars = nn.Embedding(vocabulary.char_count, cfg.char_embed_dim, PAD)
        # A rare word then adds little noise to what its characters say.
        nn.init.normal_(self.embed_words.weight, std=0.1)
        # Dropping a whole vector teaches the parser to manage with the word or its spelling alone.
        self.vector_dropout = Dropout(cfg.parser_dropout, shared_dim=-1)
        self.dropout = Dropout(cfg.parser_dropout)
        if vocabulary.vector_ids:
            # Row 0 is for words that have none.
            self.register_buffer("vectors", torch.zeros(len(vocabulary.vector_ids) + 1, self.word_dim))
        if "bert_shape" in pretrained:
            layers, width = pretrained["bert_shape"]
            self.bert_mix, self.bert_projection = LayerMix(layers), nn.Linear(width, cfg.bert_dim)
            self.word_dim += cfg.bert_dim

    @classmethod
    def check_args(cls, args: Namespace) -> None:
        check_ranges(args)

    @classmethod
    def build_model(cls, cfg: WordInputsConfig, task: Any) -> Self:
        check_version("the checkpoint", cfg.syntax_format_version, CHECKPOINT_VERSION)
        cls.check_args(cfg)
        return cls(cfg, task.vocabulary)

    def word_inputs(
        self, src_tokens: Tensor, spelt: Tensor, vector_ids: Tensor | None, bert: Tensor | None
    ) -> Tensor:
        """Join `spelt` (batch, length, width), which the characters gave, with `word_dim` more columns."""
        words = self.embed_words(src_tokens)
        if vector_ids is not None:
            words = words + self.vectors[vector_ids]
        parts = [self.vector_dropout(part) for part in (words, spelt)]
        if bert is not None:
            mixed = self.bert_mix([layer.to(words.dtype) for layer in bert.unbind(2)])
            # Its few columns carry most of what the parser knows, so dropout goes before them.
            return torch.cat(
                [self.dropout(torch.cat(parts, dim=-1)), self.bert_projection(self.dropout(mixed))], dim=-1
            )
        return self.dropout(torch.cat(parts, dim=-1))
