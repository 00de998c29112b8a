"""What every stand-alone parser knows of a word, and the encoder that two of them put over that."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol, Self

import torch
from fairseq.dataclass import FairseqDataclass
from fairseq.models import BaseFairseqModel
from fairseq.tasks import FairseqTask
from torch import Tensor, nn

from fairseq_syntax.modules.bilstm import BiLSTMStack, LayerMix
from fairseq_syntax.modules.dropout import Dropout
from fairseq_syntax.modules.flags import check_ranges
from fairseq_syntax.modules.loss import Loss, classification_loss
from fairseq_syntax.modules.positions import last_states
from fairseq_syntax.parsers.abilities import HasParserAbilities
from fairseq_syntax.parsers.vocabulary import PAD, ParserVocabulary, WordInputs
from fairseq_syntax.storage import check_version
from fairseq_syntax.trees.tree import Tree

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


class WordParser(HasParserAbilities, BaseFairseqModel):
    """The base of the stand-alone parsers, which embeds words, their characters and any pretrained inputs.

    A subclass's `forward` maps a batch to a list of Loss.
    """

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
            self.bert_mix = LayerMix(layers)
            self.bert_projection = nn.Linear(width, cfg.bert_dim)
            self.word_dim += cfg.bert_dim

    @classmethod
    def check_args(cls, args: Namespace) -> None:
        check_ranges(args)

    @classmethod
    def build_model(cls, cfg: WordInputsConfig, task: FairseqTask) -> Self:
        check_version("the checkpoint", cfg.syntax_format_version, CHECKPOINT_VERSION)
        cls.check_args(cfg)
        return cls(cfg, task.vocabulary)

    def check_treebank(self, trees: Sequence[Tree]) -> None:
        """Refuse, or report, training trees that this parser cannot learn."""

    def embed_spellings(self, spellings: Tensor) -> Tensor:
        """Map (words, characters) to (words, width)."""
        raise NotImplementedError

    def embed(self, inputs: WordInputs) -> Tensor:
        """Embed the words as (batch, length, width).

        The columns are `word_dim` for the word, those of `embed_spellings`, and any for BERT.
        """
        groups = [group for group in (inputs["short_spellings"], inputs["long_spellings"]) if len(group)]
        spellings = torch.cat([self.embed_spellings(group) for group in groups])
        from_chars = nn.functional.embedding(inputs["spelling_ids"], spellings)
        words = self.embed_words(inputs["src_tokens"])
        if "vector_ids" in inputs:
            words = words + self.vectors[inputs["vector_ids"]]
        embedded = self.dropout(
            torch.cat([self.vector_dropout(part) for part in (words, from_chars)], dim=-1)
        )
        if "bert" not in inputs:
            return embedded
        mixed = self.bert_mix([layer.to(words.dtype) for layer in inputs["bert"].unbind(2)])
        # Its few columns carry most of what the parser knows, so dropout goes before them.
        return torch.cat([embedded, self.bert_projection(self.dropout(mixed))], dim=-1)


def tag_loss(scores: Tensor, tags: Tensor) -> Loss:
    return classification_loss("tag", scores, tags, accuracy="tag_accuracy")


class LayerStack(Protocol):
    output_dim: int

    def __call__(self, inputs: Tensor, mask: Tensor) -> list[Tensor]:
        """Map `inputs` (batch, length, width) to each layer's states (batch, length, output_dim)."""


@dataclass
class CharWordEncoderConfig(WordInputsConfig):
    char_lstm_dim: int = field(default=100, metadata={"help": "character BiLSTM's width in each direction"})
    parser_lstm_dim: int = field(default=400, metadata={"help": "BiLSTM's width in each direction"})
    parser_lstm_layers: int = field(default=3, metadata={"help": "number of BiLSTM layers"})


class CharWordEncoder(WordParser):
    """A character BiLSTM, and a stack of layers over the words: for the biaffine and constituency parsers."""

    def __init__(
        self,
        cfg: CharWordEncoderConfig,
        vocabulary: ParserVocabulary,
        stack: Callable[[int, int, int, float], LayerStack] = BiLSTMStack,
    ) -> None:
        super().__init__(cfg, vocabulary)
        self.char_bilstm = BiLSTMStack(cfg.char_embed_dim, cfg.char_lstm_dim, layers=1, dropout=0)
        input_dim = self.word_dim + self.char_bilstm.output_dim
        self.bilstm = stack(input_dim, cfg.parser_lstm_dim, cfg.parser_lstm_layers, cfg.parser_dropout)

    def add_tagger(self, vocabulary: ParserVocabulary) -> None:
        """Add the tagger.

        Call this last, as checkpoints hold the optimiser's state in the order of the weights.
        """
        # One output at least, so that a treebank without tags needs no special case.
        self.tagger = nn.Linear(self.bilstm.output_dim, max(1, len(vocabulary.tags)))

    def encode(self, inputs: WordInputs) -> tuple[Tensor, Tensor]:
        """States (batch, length, width) for the head, and tag scores (batch, length, tags)."""
        layers = self.bilstm(self.embed(inputs), inputs["src_tokens"] != PAD)
        return layers[-1], self.tagger(self.dropout(layers[0])).float()

    def embed_spellings(self, spellings: Tensor) -> Tensor:
        mask = spellings != PAD
        ahead, behind = self.char_bilstm(self.embed_chars(spellings), mask)[0].chunk(2, dim=-1)
        return torch.cat([last_states(ahead, mask), behind[:, 0]], dim=-1)
