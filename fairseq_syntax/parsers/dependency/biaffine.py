"""The stand-alone dependency parser: the biaffine head over a BiLSTM stack."""

from dataclasses import dataclass, field
from typing import Any

from fairseq.models import register_model

from fairseq_syntax.modules.biaffine import BiaffineHead
from fairseq_syntax.modules.loss import Loss, TreeBatch
from fairseq_syntax.parsers.abilities import ParserAbilities
from fairseq_syntax.parsers.encoders import CharWordEncoder, CharWordEncoderConfig, tag_loss
from fairseq_syntax.parsers.vocabulary import PAD, ParserVocabulary


@dataclass
class BiaffineParserConfig(CharWordEncoderConfig):
    parser_arc_dim: int = field(default=500, metadata={"help": "width of the arc MLPs"})
    parser_label_dim: int = field(default=100, metadata={"help": "width of the label MLPs"})


@register_model("biaffine_parser", dataclass=BiaffineParserConfig)
class BiaffineParser(CharWordEncoder):
    abilities = ParserAbilities("dependency_parsing", marginals=True, serves_translator=True)

    def __init__(self, cfg: BiaffineParserConfig, vocabulary: ParserVocabulary) -> None:
        super().__init__(cfg, vocabulary)
        widths = self.bilstm.output_dim, cfg.parser_arc_dim, cfg.parser_label_dim
        self.head = BiaffineHead(*widths, len(vocabulary.labels), cfg.parser_dropout)
        self.add_tagger(vocabulary)

    def forward(self, batch: dict[str, Any]) -> list[Loss]:
        states, tag_scores = self.encode(batch["net_input"])
        mask = batch["net_input"]["src_tokens"] != PAD
        return [
            self.head.loss(states, mask, TreeBatch(arcs=batch["arcs"])),
            tag_loss(tag_scores, batch["tags"]),
        ]
