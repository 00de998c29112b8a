"""Words to trees, with a stand-alone parser or a joint model's head."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
import torch
from numpy.typing import NDArray

from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.folder import PARSER_FOLDER, Calibration, ModelSettings, part_of
from fairseq_syntax.inference.word_encoders import ParserEncoder, Sentences, Tags, open_encoder
from fairseq_syntax.modules.positions import root_first
from fairseq_syntax.text.parallel import batch_slices, load_in_worker, map_chunks
from fairseq_syntax.trees.confidence import Confidence, arc_outcomes, calibrated, fit_curve, log_loss
from fairseq_syntax.trees.projection import SUBWORD_LABEL
from fairseq_syntax.trees.search import arc_marginals, best_labels, best_trees
from fairseq_syntax.trees.tree import Tree

logger = logging.getLogger(__name__)

MAX_WORDS = 500
WINDOW = 2000  # Sentences that are read, sorted by length and batched together.
_BATCH_WORDS = 3000
_TRANSITION_BATCH_WORDS = 12_000  # A move costs little more for many sentences than for few.

Numbered = tuple[int, Sequence[str]]  # A sentence with its line number.


class _Parses(NamedTuple):
    """Each is (batch, words) or wider. What stands past a sentence's end is meaningless."""

    heads: NDArray
    labels: NDArray
    confidences: NDArray
    tags: Tags


class Parser:
    """`confidence` defaults to the folder's choice. `bert_cache` holds states that a training computed."""

    def __init__(
        self,
        folder: Path,
        scheme: str | None = None,
        device: str | None = None,
        confidence: Confidence | None = None,
        bert_cache: Path | None = None,
    ) -> None:
        settings = ModelSettings.load(folder)
        if settings.translation and settings.translation.carries_parser:
            settings = ModelSettings.load(folder := part_of(folder, PARSER_FOLDER))
        if settings.parses_phrases(scheme) and (scheme or len(settings.schemes) < 2):
            raise InputError(f"{folder} gives constituency trees, and this needs dependency trees")
        self.settings = settings
        self.folder = folder.absolute()
        self.scheme = scheme
        self.segmenter = settings.source
        self.bert_cache = bert_cache and bert_cache.absolute()
        self.normalize = lru_cache(500_000)(self.segmenter.normalize)
        self.encoder = open_encoder(folder, settings, scheme, device, self.bert_cache)
        # A joint model's head is a biaffine one.
        self.has_scores = (
            not isinstance(self.encoder, ParserEncoder) or self.encoder.model.abilities.marginals
        )
        self.confidences: tuple[Confidence, ...] = get_args(Confidence) if self.has_scores else ("local",)
        if confidence and confidence not in self.confidences:
            raise InputError(
                f"{folder} has no {confidence} confidence, only {' and '.join(self.confidences)}"
            )
        self.calibration = settings.calibration_of(scheme)
        self.confidence = confidence or self.calibration.default

    def __reduce__(self) -> tuple[object, ...]:
        return load_in_worker(Parser, self.folder, self.scheme, "cpu", self.confidence, self.bert_cache)

    def parse(
        self,
        sentences: Iterable[Numbered],
        projective: bool = False,
        window: int = WINDOW,
        workers: int | None = 1,
    ) -> Iterator[Tree]:
        """A tree for each sentence. One that is too long gets no arc.

        On a CPU, a long input goes to `workers` processes; None is one for each core.
        """
        workers = workers if self.encoder.device.type == "cpu" else 1
        for trees in map_chunks(partial(self._parse_chunk, projective, None), sentences, workers, window):
            for tree in trees:
                if tree.words and tree.heads[0] is None:
                    logger.warning("line %d is too long to parse: skipped, so its heads are _", tree.line)
                yield tree

    def parse_uncalibrated(
        self, trees: Sequence[Tree], confidence: Confidence, projective: bool = False
    ) -> list[Tree]:
        """New trees over the same words, with the model's own confidences, unrounded."""
        return self._parse_chunk(projective, confidence, [(tree.line, tree.words) for tree in trees])

    def _parse_chunk(
        self, projective: bool, uncalibrated: Confidence | None, chunk: list[Numbered]
    ) -> list[Tree]:
        inputs = {}
        for index, (_, given) in enumerate(chunk):
            if 0 < len(given) <= MAX_WORDS and self.encoder.fits(words := list(map(self.normalize, given))):
                inputs[index] = words
        order = sorted(inputs, key=lambda index: len(inputs[index]))
        names = np.array(self.encoder.labels, dtype=object)
        limit = _BATCH_WORDS if self.has_scores else _TRANSITION_BATCH_WORDS
        trees = {}
        for batch in batch_slices([len(inputs[index]) + 1 for index in order], limit):
            sentences = [inputs[index] for index in order[batch]]
            if self.has_scores:
                found = self._by_search(sentences, projective, uncalibrated or self.confidence)
            else:
                found = self._by_transitions(sentences)
            values = found.confidences if uncalibrated else self._calibrated(found.confidences)
            columns = found.heads.tolist(), names[found.labels].tolist(), values.tolist(), found.tags
            for index, heads, labels, confidences, tags in zip(order[batch], *columns, strict=True):
                line, given = chunk[index]
                end = len(given)
                trees[index] = Tree(
                    list(given), heads[:end], labels[:end], confidences[:end], tags[:end], line
                )
        return [trees.get(index) or Tree.unparsed(given, line) for index, (line, given) in enumerate(chunk)]

    def _calibrated(self, confidences: NDArray) -> NDArray:
        curve = self.calibration.curves.get(self.confidence)
        return (calibrated(confidences, curve) if curve else confidences).round(4)

    @torch.inference_mode()
    def _by_search(self, sentences: Sentences, projective: bool, confidence: Confidence) -> _Parses:
        """The best tree under the biaffine head's scores."""
        head, device = self.encoder.head, self.encoder.device
        states, tags = self.encoder.encode(sentences)
        lengths = np.array([len(words) for words in sentences])
        sizes = torch.from_numpy(lengths).to(device)
        features = head.features(root_first(states, sizes))
        mask = torch.arange(states.size(1), device=device) <= sizes[:, None]
        log_probs = head.score_arcs(features, mask).log_softmax(dim=2).cpu().numpy()
        heads = best_trees(log_probs, lengths, projective)
        table = arc_marginals(log_probs, lengths) if confidence == "marginal" else log_probs[:, 1:]
        chosen = np.take_along_axis(table, heads[:, :, None], axis=2)[:, :, 0].astype(float)

        is_word = np.arange(heads.shape[1]) < lengths[:, None]
        with_root = torch.from_numpy(np.pad(np.where(is_word, heads, 0), ((0, 0), (1, 0)))).to(device)
        label_scores = head.score_labels(features, with_root).cpu().numpy()[:, 1:][is_word]
        if SUBWORD_LABEL in self.encoder.labels:
            label_scores[:, self.encoder.labels.index(SUBWORD_LABEL)] = -np.inf
        labels = np.zeros_like(heads)
        labels[is_word] = best_labels(label_scores, heads[is_word] == 0, self.encoder.labels)
        return _Parses(heads, labels, chosen if confidence == "marginal" else np.exp(chosen), tags)

    @torch.inference_mode()
    def _by_transitions(self, sentences: Sentences) -> _Parses:
        tables, tags = self.encoder.encode(sentences)
        lengths = np.array([len(words) for words in sentences])
        heads, labels, confidences = self.encoder.model.decode(tables, lengths)
        return _Parses(heads, labels, confidences, tags)


def calibrate(parser: Parser, gold: Sequence[Tree], projective: bool = False) -> None:
    """Fit each kind of confidence, make the one that then predicts errors best the default, and save both."""
    curves, losses = {}, {}
    for kind in parser.confidences:
        confidences, right = arc_outcomes(
            zip(parser.parse_uncalibrated(gold, kind, projective), gold, strict=True)
        )
        if not len(right):
            raise InputError("the gold trees have no annotated word to calibrate on")
        curves[kind] = fit_curve(confidences, right)
        losses[kind] = log_loss(calibrated(confidences, curves[kind]), right)
    parser.calibration = Calibration(curves=curves, default=min(losses, key=losses.__getitem__))
    parser.confidence = parser.calibration.default
    parser.settings.calibrations[parser.settings.head_name(parser.scheme)] = parser.calibration
    parser.settings.save(parser.folder)
