"""BLEU and chrF from sacrebleu, against any number of references."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics import BLEU, CHRF

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.test_sets import References

logger = logging.getLogger(__name__)

# sacrebleu's other tokenisers download a model or need an extra package.
TOKENIZERS = ("13a", "zh", "intl", "char", "none")

_HAN = re.compile("[\u3400-\u9fff]")
_OTHER_WORD = re.compile("[^\\W\\d\u3400-\u9fff]+")


@dataclass(frozen=True)
class Scores:
    bleu: float
    chrf: float
    signature: str
    chrf_signature: str
    brevity_penalty: float
    length_ratio: float


class Scorer:
    """Scores outputs for one test set. A segment that has no reference at all is left out."""

    def __init__(self, references: References, lowercase: bool = False, tokenize: str | None = None) -> None:
        self.size = len(references[0])
        self.scored = [index for index, texts in enumerate(zip(*references, strict=True)) if any(texts)]
        if not self.scored:
            raise InputError("there is nothing to score against: every reference is empty")
        if len(self.scored) < self.size:
            first = min(set(range(self.size)) - set(self.scored)) + 1
            missing = self.size - len(self.scored)
            logger.warning("left out %d segments with no reference, first segment %d", missing, first)
        kept: list = [[reference[index] for index in self.scored] for reference in references]
        self.bleu = BLEU(lowercase, force=True, tokenize=tokenize or _tokenizer_for(kept), references=kept)
        self.chrf = CHRF(lowercase=lowercase, references=kept)

    def select(self, hypotheses: Sequence[str]) -> list[str]:
        if len(hypotheses) != self.size:
            raise InputError(f"the counts differ: {len(hypotheses)} hypotheses, but {self.size} references")
        return [hypotheses[index] for index in self.scored]

    def score(self, hypotheses: Sequence[str]) -> Scores:
        selected = self.select(hypotheses)
        bleu, chrf = self.bleu.corpus_score(selected, None), self.chrf.corpus_score(selected, None)
        signatures = str(self.bleu.get_signature()), str(self.chrf.get_signature())
        return Scores(bleu.score, chrf.score, *signatures, bleu.bp, bleu.ratio)

    def counts(self, hypotheses: Sequence[str]) -> NDArray:
        """What BLEU sums, (scored segments, 10), for the significance tests."""
        return np.array(self.bleu._extract_corpus_statistics(self.select(hypotheses), None), dtype=float)


def _tokenizer_for(references: References) -> str:
    """`13a` splits at spaces, so it would take a Chinese clause for one word."""
    text = " ".join(segment for reference in references for segment in reference if segment)
    return "zh" if len(_HAN.findall(text)) > len(_OTHER_WORD.findall(text)) else "13a"
