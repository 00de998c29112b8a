"""The stand-alone dependency parser: the biaffine head over a BiLSTM stack."""

from dataclasses import dataclass, field

from fairseq.models import register_model
from torch import Tensor

from fairseq_syntax.modules.biaffine import ArcScores, BiaffineHead
from fairseq_syntax.parsers.abilities import ParserAbilities
from fairseq_syntax.parsers.char_word_encoder import SpeltParser, SpeltParserConfig
from fairseq_syntax.parsers.dependency.dataset import PAD, ParserVocabulary


@dataclass
class BiaffineParserConfig(SpeltParserConfig):
    parser_arc_dim: int = field(default=500, metadata={"help": "width of the arc MLPs"})
    parser_label_dim: int = field(default=100, metadata={"help": "width of the label MLPs"})


@register_model("biaffine_parser", dataclass=BiaffineParserConfig)
class BiaffineParser(SpeltParser):
    abilities = ParserAbilities("dependency_parsing", marginals=True, serves_translator=True)

    def __init__(self, cfg: BiaffineParserConfig, vocabulary: ParserVocabulary) -> None:
        super().__init__(cfg, vocabulary)
        widths = self.bilstm.output_dim, cfg.parser_arc_dim, cfg.parser_label_dim
        self.head = BiaffineHead(*widths, len(vocabulary.labels), cfg.parser_dropout)
        self.add_tagger(vocabulary)

    def forward(
        self, src_tokens: Tensor, spelling_ids: Tensor, spellings: Tensor, heads: Tensor, **pretrained: Tensor
    ) -> tuple[ArcScores, Tensor]:
        """Arc scores, label scores for `heads` (batch, length), and tag scores (batch, length, tags)."""
        states, tags = self.encode(src_tokens, spelling_ids, spellings, **pretrained)
        return self.head(states, src_tokens != PAD, heads), tags
