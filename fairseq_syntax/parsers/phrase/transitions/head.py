"""A transition parser as the constituency parser's head: its flags, its loss and its search."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from fairseq.dataclass import ChoiceEnum, FairseqDataclass
from torch import Tensor, nn

from fairseq_syntax.errors import InputError
from fairseq_syntax.modules.flags import FlagError, option, within
from fairseq_syntax.parsers.phrase.transitions.beam import beam_search
from fairseq_syntax.parsers.phrase.transitions.engine import SYSTEMS, TransitionParser
from fairseq_syntax.parsers.phrase.transitions.generative import RERANKERS
from fairseq_syntax.parsers.phrase.transitions.policy_gradient import policy_gradient_loss
from fairseq_syntax.parsers.phrase.transitions.reranking import Sentences, rerank, sentence_log_probs
from fairseq_syntax.parsers.vocabulary import ParserVocabulary
from fairseq_syntax.trees.constituency import PhraseTree

MAX_BEAM = 100
MAX_SAMPLES = 1000
NO_PROBABILITY = "a sentence's probability needs top-down-shift or in-order-shift with a --phrase-reranker"

Reranker: Any = ChoiceEnum(["none", *RERANKERS])


@dataclass
class TransitionConfig(FairseqDataclass):
    phrase_beam: int = field(default=4, metadata={"help": "paths kept in parsing without a reranker"})
    policy_gradient_after: int = field(
        default=-1, metadata={"help": "after this many updates the loss is on bracket F1; -1: never"}
    )
    policy_gradient_samples: int = field(default=4, metadata={"help": "trees drawn for each sentence"})
    phrase_reranker: Reranker = field(default="none", metadata={"help": "it trains beside the parser"})
    phrase_reranker_dim: int = field(default=256, metadata={"help": "its width"})
    phrase_reranker_weight: float = field(default=0.3, metadata={"help": "its share of a candidate's score"})
    phrase_candidates: int = field(default=20, metadata={"help": "the beam that it chooses from"})


def check_transition_args(args: Namespace) -> None:
    within(args, "phrase_beam", 1, MAX_BEAM)
    within(args, "policy_gradient_after", -1)
    within(args, "policy_gradient_samples", 1, MAX_SAMPLES)
    within(args, "phrase_reranker_dim", 2)
    within(args, "phrase_reranker_weight", 0, 1)
    within(args, "phrase_candidates", 1, MAX_BEAM)
    if str(args.phrase_model) in SYSTEMS:
        flags, cause = ["phrase_decoder", "phrase_labeler"], "is not for a transition parser"
    else:
        flags, cause = ["policy_gradient_after", "phrase_reranker"], "needs a transition parser"
    for flag in flags:
        if str(getattr(args, flag)) not in ("own", "none", "-1"):
            raise FlagError(flag, f"{option(flag)} {cause}: see --phrase-model")


class TransitionHead(nn.Module):
    """A transition parser with any reranker. Throughout, `fences` is (batch, length, width)."""

    def __init__(self, cfg: TransitionConfig, parser: TransitionParser, vocabulary: ParserVocabulary) -> None:
        super().__init__()
        self.cfg = cfg
        self.parser = parser
        reranker = RERANKERS.get(str(cfg.phrase_reranker))
        self.reranker = (
            reranker(vocabulary, cfg.phrase_reranker_dim, parser.dropout.rate) if reranker else None
        )
        self.num_updates = 0

    def set_num_updates(self, num_updates: int) -> None:
        """fairseq calls this method on every module that has it."""
        self.num_updates = num_updates

    def loss(self, fences: Tensor, trees: Sequence[PhraseTree]) -> Tensor:
        projected = self.parser.project(fences)
        if self.training and 0 <= self.cfg.policy_gradient_after <= self.num_updates:
            total = policy_gradient_loss(self.parser, projected, trees, self.cfg.policy_gradient_samples)
        else:
            total = self.parser.oracle_loss(projected, trees)
        return total - self.reranker(trees).sum() if self.reranker else total

    def decode(self, fences: Tensor, sentences: Sentences, greedy: bool) -> list[PhraseTree]:
        """Each sentence's best tree, without tags."""
        projected = self.parser.project(fences)
        if self.reranker and not greedy:
            choice = self.cfg.phrase_candidates, self.cfg.phrase_reranker_weight
            return rerank(self.parser, self.reranker, projected, sentences, *choice)
        width = 1 if greedy else self.cfg.phrase_beam
        beams = beam_search(self.parser, projected, list(map(len, sentences)), width)
        return [beam[0].state.tree(words) for words, beam in zip(sentences, beams, strict=True)]

    def log_probs(self, fences: Tensor, sentences: Sentences, samples: int) -> list[float]:
        if not (self.reranker and self.parser.system.has_one_path):
            raise InputError(NO_PROBABILITY)
        if not 1 <= samples <= MAX_SAMPLES:
            raise InputError(f"samples must be from 1 to {MAX_SAMPLES}, not {samples}")
        return sentence_log_probs(self.parser, self.reranker, self.parser.project(fences), sentences, samples)
