"""BLEU and chrF against any number of references.

sacrebleu counts the n-grams for every kind of BLEU. The kinds differ in these rules:

    metric        tokens     reference length   an n-gram order with no match
    sacrebleu     by script  closest            smoothed
    multi-bleu    as given   closest            BLEU is 0
    mteval-v11b   13a        shortest           BLEU is 0
    mteval-v13a   13a        closest            smoothed
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics import BLEU, CHRF

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.test_sets import References
from fairseq_syntax.text.tokenization import Metric, Tokenizer, default_tokenizer, tokenize_lines

logger = logging.getLogger(__name__)

# sacrebleu keeps every reference's n-grams, about 30 kB a sentence, so it gets this many at a time.
_SEGMENTS_AT_ONCE = 250
_UNSMOOTHED = ("multi-bleu", "mteval-v11b")


@dataclass(frozen=True)
class Scores:
    bleu: float
    chrf: float
    signature: str
    chrf_signature: str
    brevity_penalty: float
    length_ratio: float


def bleu_of(counts: NDArray, metric: Metric = "sacrebleu") -> NDArray:
    """Corpus BLEU from summed counts, (..., 10): output length, reference length, 4 matches, 4 totals."""
    length, reference_length = counts[..., 0], counts[..., 1]
    matches, totals = counts[..., 2:6], counts[..., 6:]
    smoothed = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, axis=-1))
    precisions = np.where(totals > 0, smoothed / np.maximum(totals, 1), 1)
    log_brevity = np.minimum(0, 1 - reference_length / np.maximum(length, 1))
    if metric in _UNSMOOTHED:
        is_positive = matches.all(axis=-1)
    elif metric == "mteval-v13a":
        is_positive = length > 0
    else:
        is_positive = matches.any(axis=-1) & totals.all(axis=-1)
    return np.where(is_positive, 100 * np.exp(np.log(precisions).mean(axis=-1) + log_brevity), 0)


class Scorer:
    """Scores outputs for one test set. A segment that has no reference at all is left out."""

    def __init__(
        self,
        references: References,
        lowercase: bool = False,
        tokenize: Tokenizer | None = None,
        metric: Metric = "sacrebleu",
    ) -> None:
        self.size = len(references[0])
        self.scored = [index for index, texts in enumerate(zip(*references, strict=True)) if any(texts)]
        if not self.scored:
            raise InputError("there is nothing to score against: every reference is empty")
        if missing := set(range(self.size)) - set(self.scored):
            logger.warning(
                "left out %d segments with no reference, first segment %d", len(missing), min(missing) + 1
            )
        self.references = [[reference[index] or None for index in self.scored] for reference in references]
        self.lowercase = lowercase
        self.metric = metric
        self.tokenizer_is_default = tokenize is None
        texts = [text for reference in self.references for text in reference if text]
        self.tokenizer = tokenize or default_tokenizer(metric, texts)
        self._reference_tokens = list(map(self._tokenize_reference, self.references))

    def score(self, hypotheses: Sequence[str]) -> Scores:
        return self.score_each([hypotheses], self.counts([hypotheses]))[0]

    def counts(self, outputs: Sequence[Sequence[str]]) -> NDArray:
        """The counts that BLEU sums, as (outputs, scored segments, 10)."""
        tokens = [self._tokenize(self._select(lines)) for lines in outputs]
        counts = _statistics(partial(BLEU, force=True, tokenize="none"), tokens, self._reference_tokens)
        if self.metric == "mteval-v11b":
            counts[..., 1] = [
                min(len(text.split()) for text in texts if text is not None)
                for texts in zip(*self._reference_tokens, strict=True)
            ]
        return counts

    def score_each(self, outputs: Sequence[Sequence[str]], counts: NDArray) -> list[Scores]:
        """Score each of the `outputs`, whose BLEU `counts` are given."""
        make_chrf = partial(CHRF, lowercase=self.lowercase)
        chrf_counts = _statistics(make_chrf, list(map(self._select, outputs)), self.references)
        chrf = make_chrf(references=[[""]])
        bleu = BLEU(
            self.lowercase, smooth_method="none" if self.metric in _UNSMOOTHED else "exp", references=[[""]]
        )
        scores = []
        for sums, chrf_sums in zip(counts.sum(axis=1), chrf_counts.sum(axis=1), strict=True):
            result = bleu._compute_score_from_stats(sums.tolist())
            scores.append(
                Scores(
                    # sacrebleu's own figure is used, so that the two agree to the last digit.
                    bleu=result.score if self.metric == "sacrebleu" else float(bleu_of(sums, self.metric)),
                    chrf=chrf._compute_score_from_stats(chrf_sums.tolist()).score,
                    signature=self._signature(bleu),
                    chrf_signature=self._signature(chrf),
                    brevity_penalty=result.bp,
                    length_ratio=result.ratio,
                )
            )
        return scores

    def _select(self, hypotheses: Sequence[str]) -> list[str]:
        if len(hypotheses) != self.size:
            raise InputError(f"the counts differ: {len(hypotheses)} hypotheses, but {self.size} references")
        return [hypotheses[index] for index in self.scored]

    def _tokenize(self, lines: Sequence[str]) -> list[str]:
        return tokenize_lines(lines, self.tokenizer, self.lowercase, self.metric)

    def _tokenize_reference(self, texts: Sequence[str | None]) -> list[str | None]:
        tokens = iter(self._tokenize([text for text in texts if text]))
        return [next(tokens) if text else None for text in texts]

    def _signature(self, measure: BLEU | CHRF) -> str:
        signature = measure.get_signature()
        sizes = {sum(map(bool, texts)) for texts in zip(*self.references, strict=True)}
        signature.update("nrefs", sizes.pop() if len(sizes) == 1 else "var")
        if isinstance(measure, CHRF):
            return str(signature)
        signature.update("tok", self.tokenizer)
        return str(signature) if self.metric == "sacrebleu" else f"metric:{self.metric}|{signature}"


def _statistics(
    make_measure: Callable[..., BLEU | CHRF], outputs: Sequence[Sequence[str]], references: References
) -> NDArray:
    """sacrebleu's counts, (outputs, segments, counts)."""
    parts = []
    for start in range(0, len(references[0]), _SEGMENTS_AT_ONCE):
        part = slice(start, start + _SEGMENTS_AT_ONCE)
        measure = make_measure(references=[texts[part] for texts in references])
        parts.append(np.array([measure._extract_corpus_statistics(lines[part], None) for lines in outputs]))
    return np.concatenate(parts, axis=1).astype(float)
