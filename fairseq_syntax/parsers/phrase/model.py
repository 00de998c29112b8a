"""The constituency parser: an encoder, a way to score trees, a decoder and a labeler, which combine."""

import math
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from fairseq.dataclass import ChoiceEnum
from fairseq.models import register_model
from numpy.typing import NDArray
from torch import Tensor, nn

from fairseq_syntax.errors import InputError
from fairseq_syntax.modules.bilstm import BiLSTMStack
from fairseq_syntax.modules.flags import FlagError
from fairseq_syntax.modules.loss import Loss, Score
from fairseq_syntax.modules.positions import position_angles
from fairseq_syntax.modules.spans import fences
from fairseq_syntax.parsers.abilities import ParserAbilities
from fairseq_syntax.parsers.encoders import CharWordEncoder, CharWordEncoderConfig, tag_loss
from fairseq_syntax.parsers.phrase import local_structures, margin_structures
from fairseq_syntax.parsers.phrase.labelers import ChainSymbols, SpanLabeler, TreeLabeler
from fairseq_syntax.parsers.phrase.transitions.engine import SYSTEMS, TransitionParser
from fairseq_syntax.parsers.phrase.transitions.head import (
    NO_PROBABILITY,
    TransitionConfig,
    TransitionHead,
    check_transition_args,
)
from fairseq_syntax.parsers.phrase.transitions.reranking import Sentences
from fairseq_syntax.parsers.vocabulary import PAD, ParserVocabulary
from fairseq_syntax.trees.bracket_scores import sentence_counts
from fairseq_syntax.trees.constituency import Node, PhraseTree, binarize, unbinarize
from fairseq_syntax.trees.span_search import cky, top_down

_ATTENTION_HEADS = 4


class SelfAttentionStack(nn.Module):
    """A self-attentive encoder with the interface of BiLSTMStack, and as wide."""

    def __init__(self, input_dim: int, hidden_dim: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.output_dim = width = math.ceil(2 * hidden_dim / _ATTENTION_HEADS) * _ATTENTION_HEADS
        self.project = nn.Linear(input_dim, width)
        self.norm = nn.LayerNorm(width)
        # Attention has many more places for dropout than a BiLSTM, so each takes half.
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, _ATTENTION_HEADS, 2 * width, dropout / 2, batch_first=True, norm_first=True
            )
            for _ in range(layers)
        )

    def forward(self, inputs: Tensor, mask: Tensor) -> list[Tensor]:
        """Map right-padded `inputs` (batch, length, input_dim) to each layer's (batch, length, width)."""
        angles = position_angles(mask.size(1), self.output_dim, mask.device)
        states = self.project(inputs)
        states = states + torch.cat([angles.sin(), angles.cos()], dim=1).to(states.dtype)
        outputs = []
        for layer in self.layers:
            states = layer(states, src_key_padding_mask=~mask)
            outputs.append(self.norm(states))
        return outputs


ENCODERS: dict[str, type[BiLSTMStack | SelfAttentionStack]] = {
    "lstm": BiLSTMStack,
    "attention": SelfAttentionStack,
}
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
LABELERS: dict[str, type[TreeLabeler | SpanLabeler]] = {"tree-lstm": TreeLabeler, "span": SpanLabeler}

Encoder: Any = ChoiceEnum(list(ENCODERS))
Structure: Any = ChoiceEnum([*STRUCTURES, *SYSTEMS])
Decoder: Any = ChoiceEnum(["own", *DECODERS])
Labeler: Any = ChoiceEnum(["own", *LABELERS])


@dataclass
class PhraseParserConfig(TransitionConfig, CharWordEncoderConfig):
    phrase_encoder: Encoder = field(default="lstm", metadata={"help": "a BiLSTM, or self-attention as wide"})
    phrase_model: Structure = field(
        default="multi-class-span", metadata={"help": "span scores and their loss, or a transition system"}
    )
    phrase_decoder: Decoder = field(default="own", metadata={"help": "the search; default: the model's own"})
    phrase_labeler: Labeler = field(default="own", metadata={"help": "default: the model's own"})
    phrase_span_dim: int = field(default=250, metadata={"help": "width of the MLPs over spans"})


@register_model("phrase_parser", dataclass=PhraseParserConfig)
class PhraseParser(CharWordEncoder):
    abilities = ParserAbilities("phrase_parsing", constituency=True)

    @classmethod
    def check_args(cls, args: Namespace) -> None:
        super().check_args(args)
        check_transition_args(args)
        structure = STRUCTURES.get(str(args.phrase_model))
        if structure and str(args.phrase_decoder) not in ("own", *structure.decoders):
            cause = f"--phrase-model {args.phrase_model} cannot take --phrase-decoder {args.phrase_decoder}"
            raise FlagError("phrase_decoder", cause)

    def __init__(self, cfg: PhraseParserConfig, vocabulary: ParserVocabulary) -> None:
        super().__init__(cfg, vocabulary, ENCODERS[str(cfg.phrase_encoder)])
        widths = 2 * self.bilstm.output_dim, cfg.phrase_span_dim
        symbols = ChainSymbols(vocabulary.labels)
        self.transitions: TransitionHead | None = None
        if system := SYSTEMS.get(str(cfg.phrase_model)):
            parser = TransitionParser(system, *widths, symbols, cfg.parser_dropout)
            self.transitions = TransitionHead(cfg, parser, vocabulary)
        else:
            structure = STRUCTURES[str(cfg.phrase_model)]
            decoder = structure.decoders[0] if str(cfg.phrase_decoder) == "own" else str(cfg.phrase_decoder)
            labeler = structure.labeler if str(cfg.phrase_labeler) == "own" else str(cfg.phrase_labeler)
            self.search = DECODERS[decoder]
            self.structure = structure(*widths, symbols, cfg.parser_dropout)
            self.labeler = LABELERS[labeler](*widths, symbols, cfg.parser_dropout) if labeler else None
        self.add_tagger(vocabulary)

    def forward(self, batch: dict[str, Any]) -> list[Loss]:
        states, tag_scores = self.encode(batch["net_input"])
        mask = batch["net_input"]["src_tokens"] != PAD
        between = fences(states, mask)
        if self.transitions:
            total = self.transitions.loss(between, batch["trees"])
        else:
            total = self.structure.loss(between, mask, batch["nodes"], batch["labels"])
            if self.labeler:
                total = total + self.labeler.loss(between, mask, batch["nodes"], batch["labels"])
        metrics = {} if self.training else {"f1": self._f1(states, batch["trees"])}
        return [Loss("phrase", total, batch["ntokens"], metrics), tag_loss(tag_scores, batch["tags"])]

    def _f1(self, states: Tensor, trees: Sequence[PhraseTree]) -> Score:
        """EVALB's F1 of the greedily decoded trees. Reranking them would take longer than an epoch."""
        counts: Counter[str] = Counter()
        decoded = self.decode(states, [tree.words for tree in trees], greedy=True)
        for gold, nodes in zip(trees, decoded, strict=True):
            counts.update(sentence_counts(unbinarize(gold.words, gold.tags, nodes), gold))
        return Score(2 * counts["matched"], counts["predicted"] + counts["gold"])

    @torch.no_grad()
    def decode(self, states: Tensor, sentences: Sentences, greedy: bool = False) -> list[list[Node]]:
        """Each sentence's phrases, from the encoder's `states` (batch, words + 1, width)."""
        between, mask = _fences_of(states, sentences)
        if self.transitions:
            return list(map(binarize, self.transitions.decode(between, sentences, greedy)))
        nodes = self.search(self.structure.split_scores(between, mask), np.array(list(map(len, sentences))))
        label = self.labeler.decode if self.labeler else self.structure.label
        return by_sentence(nodes, label(between, mask, torch.from_numpy(nodes).to(states.device)))

    @torch.no_grad()
    def log_probs(self, states: Tensor, sentences: Sentences, samples: int) -> list[float]:
        """The reranker's natural log probability of each sentence."""
        if not self.transitions:
            raise InputError(NO_PROBABILITY)
        return self.transitions.log_probs(_fences_of(states, sentences)[0], sentences, samples)


def _fences_of(states: Tensor, sentences: Sentences) -> tuple[Tensor, Tensor]:
    """The fences (batch, length, 2 * width), and their mask (batch, length)."""
    sizes = np.array(list(map(len, sentences)))
    mask = torch.from_numpy(np.arange(states.size(1)) <= sizes[:, None]).to(states.device)
    return fences(states, mask), mask


def by_sentence(nodes: NDArray, chains: NDArray) -> list[list[Node]]:
    """Group the `nodes` (count, 4) by sentence, leaving out those whose chain in `chains` is empty."""
    sentences: list[list[Node]] = [[] for _ in range(nodes[:, 0].max() + 1)]
    for (row, *place), chain in zip(nodes[chains != ""].tolist(), chains[chains != ""], strict=True):
        sentences[row].append(Node._make([*place, chain]))
    return sentences
