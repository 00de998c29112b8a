"""The stand-alone parser: word inputs and a character BiLSTM, a BiLSTM stack, the biaffine head."""

from dataclasses import dataclass, field

import torch
from fairseq.models import register_model
from torch import Tensor, nn

from fairseq_syntax.data.treebank_dataset import PAD, ParserVocabulary
from fairseq_syntax.models.word_inputs import WordInputsConfig, WordParser
from fairseq_syntax.modules.biaffine import ArcScores, BiaffineHead
from fairseq_syntax.modules.bilstm import BiLSTMStack

_SHORT_WORD = 2  # Characters.


@dataclass
class BiaffineParserConfig(WordInputsConfig):
    char_lstm_dim: int = field(default=100, metadata={"help": "character BiLSTM's width in each direction"})
    parser_lstm_dim: int = field(default=400, metadata={"help": "BiLSTM's width in each direction"})
    parser_lstm_layers: int = field(default=3, metadata={"help": "number of BiLSTM layers"})
    parser_arc_dim: int = field(default=500, metadata={"help": "width of the arc MLPs"})
    parser_label_dim: int = field(default=100, metadata={"help": "width of the label MLPs"})


@register_model("biaffine_parser", dataclass=BiaffineParserConfig)
class BiaffineParser(WordParser):
    def __init__(self, cfg: BiaffineParserConfig, vocabulary: ParserVocabulary) -> None:
        super().__init__(cfg, vocabulary)
        self.char_bilstm = BiLSTMStack(cfg.char_embed_dim, cfg.char_lstm_dim, layers=1, dropout=0)
        self.bilstm = BiLSTMStack(
            self.word_dim + self.char_bilstm.output_dim,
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

    def forward(
        self, src_tokens: Tensor, spelling_ids: Tensor, spellings: Tensor, heads: Tensor, **pretrained: Tensor
    ) -> tuple[ArcScores, Tensor]:
        """Arc scores, label scores for `heads` (batch, length), and tag scores (batch, length, tags)."""
        states, tags = self.encode(src_tokens, spelling_ids, spellings, **pretrained)
        return self.head(states, src_tokens != PAD, heads), tags
