"""The stand-alone phrase parser: an encoder, a way to score trees, a decoder and a labeler, which combine."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from fairseq.dataclass import ChoiceEnum
from fairseq.models import register_model
from torch import Tensor

from fairseq_syntax.modules.bilstm import BiLSTMStack
from fairseq_syntax.modules.flags import FlagError
from fairseq_syntax.modules.spans import fences
from fairseq_syntax.parsers.abilities import ParserAbilities
from fairseq_syntax.parsers.char_word_encoder import SpeltParser, SpeltParserConfig
from fairseq_syntax.parsers.dependency.dataset import PAD, ParserVocabulary
from fairseq_syntax.parsers.phrase import local_structures, margin_structures
from fairseq_syntax.parsers.phrase.labelers import ChainSymbols, SpanLabeler, TreeLabeler
from fairseq_syntax.parsers.phrase.self_attention import SelfAttentionStack
from fairseq_syntax.trees.binarization import Node
from fairseq_syntax.trees.span_search import cky, top_down

ENCODERS = {"lstm": BiLSTMStack, "attention": SelfAttentionStack}
STRUCTURES: dict[str, type[local_structures.Structure]] = {
    "binary-span": local_structures.BinarySpans,
    "multi-class-span": local_structures.MultiClassSpans,
    "linear-rule": local_structures.LinearRules,
    "biaffine-rule": local_structures.BiaffineRules,
    "chart": margin_structures.Chart,
    "top-down": margin_structures.TopDown,
    "distance": local_structures.Distances,
}
DECODERS = {"cky": cky, "top-down": top_down}
LABELERS = {"tree-lstm": TreeLabeler, "span": SpanLabeler}

Encoder: Any = ChoiceEnum(list(ENCODERS))
Structure: Any = ChoiceEnum(list(STRUCTURES))
Decoder: Any = ChoiceEnum(["own", *DECODERS])
Labeler: Any = ChoiceEnum(["own", *LABELERS])


@dataclass
class PhraseParserConfig(SpeltParserConfig):
    phrase_encoder: Encoder = field(default="lstm", metadata={"help": "a BiLSTM, or self-attention as wide"})
    phrase_model: Structure = field(
        default="multi-class-span", metadata={"help": "span scores and their loss"}
    )
    phrase_decoder: Decoder = field(default="own", metadata={"help": "the search; default: the model's own"})
    phrase_labeler: Labeler = field(default="own", metadata={"help": "default: the model's own"})
    phrase_span_dim: int = field(default=250, metadata={"help": "width of the MLPs over spans"})


@register_model("phrase_parser", dataclass=PhraseParserConfig)
class PhraseParser(SpeltParser):
    abilities = ParserAbilities("phrase_parsing", constituency=True)

    @classmethod
    def check_args(cls, args: Namespace) -> None:
        super().check_args(args)
        if str(args.phrase_decoder) not in ("own", *STRUCTURES[str(args.phrase_model)].decoders):
            cause = f"--phrase-model {args.phrase_model} cannot take --phrase-decoder {args.phrase_decoder}"
            raise FlagError("phrase_decoder", cause)

    def __init__(self, cfg: PhraseParserConfig, vocabulary: ParserVocabulary) -> None:
        super().__init__(cfg, vocabulary, ENCODERS[str(cfg.phrase_encoder)])
        kind, decoder, labeler = (
            STRUCTURES[str(cfg.phrase_model)],
            str(cfg.phrase_decoder),
            str(cfg.phrase_labeler),
        )
        sizes = (
            2 * self.bilstm.output_dim,
            cfg.phrase_span_dim,
            ChainSymbols(vocabulary.labels),
            cfg.parser_dropout,
        )
        self.structure, self.search = (
            kind(*sizes),
            DECODERS[kind.decoders[0] if decoder == "own" else decoder],
        )
        chosen = kind.labeler if labeler == "own" else labeler
        self.labeler: Any = LABELERS[chosen](*sizes) if chosen else None
        self.add_tagger(vocabulary)

    def forward(self, nodes: Tensor, labels: Tensor, **inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The summed loss on gold `nodes` (count, 4) and their `labels`, the states, and the tag scores."""
        states, tags = self.encode(**inputs)
        mask = inputs["src_tokens"] != PAD
        between = fences(states, mask)
        parts = [self.structure, self.labeler] if self.labeler else [self.structure]
        return torch.stack([part.loss(between, mask, nodes, labels) for part in parts]).sum(), states, tags

    @torch.no_grad()
    def decode(self, states: Tensor, lengths: Sequence[int]) -> list[list[Node]]:
        """Each sentence's phrases, from the encoder's `states` (batch, words + 1, width)."""
        sizes = np.array(lengths)
        mask = torch.from_numpy(np.arange(states.size(1)) <= sizes[:, None]).to(states.device)
        between = fences(states, mask)
        nodes = self.search(self.structure.split_scores(between, mask), sizes)
        label = self.labeler.decode if self.labeler else self.structure.label
        return by_sentence(nodes, label(between, mask, torch.from_numpy(nodes).to(states.device)))


def by_sentence(nodes: Any, chains: Any) -> list[list[Node]]:
    """The `nodes` (count, 4) that have one of `chains` (count)."""
    found: list[list[Node]] = [[] for _ in range(nodes[:, 0].max() + 1)]
    for (row, *place), chain in zip(nodes[chains != ""].tolist(), chains[chains != ""], strict=True):
        found[row].append(Node._make([*place, chain]))
    return found
