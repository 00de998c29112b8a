"""Words to trees, with a stand-alone parser or a joint model's head."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, get_args

import numpy as np

from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.decoders import Parses, by_search, by_transitions
from fairseq_syntax.inference.folder import PARSER_FOLDER, ModelSettings, part_of
from fairseq_syntax.inference.word_encoders import JointEncoder, ParserEncoder, Sentences, WordEncoder
from fairseq_syntax.text.batches import batch_slices
from fairseq_syntax.text.parallel import load_in_worker, map_chunks
from fairseq_syntax.trees.calibration import Confidence, calibrated
from fairseq_syntax.trees.tree import Tree

logger = logging.getLogger(__name__)

MAX_WORDS = 500
WINDOW = 2000  # Sentences that are read, sorted by length and batched together.
_BATCH_WORDS = 3000
_TRANSITION_BATCH_WORDS = 12_000  # A move costs little more for many sentences than for few.

Numbered = tuple[int, Sequence[str]]  # A sentence with its line number.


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
            raise InputError(f"{folder} gives phrase trees, and this needs dependency trees")
        self.settings = settings
        self.folder, self.scheme, self.segmenter = folder.absolute(), scheme, settings.source
        self.bert_cache = bert_cache and bert_cache.absolute()
        self.normalize = lru_cache(500_000)(self.segmenter.normalize)
        if scheme and not settings.translation:
            raise InputError(f"{folder} holds a stand-alone parser, which has no choice of --scheme")
        self.has_scores = settings.arch != "transition_parser"
        self.confidences: tuple[Confidence, ...] = get_args(Confidence) if self.has_scores else ("local",)
        if confidence and confidence not in self.confidences:
            raise InputError(
                f"{folder} has no {confidence} confidence, only {' and '.join(self.confidences)}"
            )
        self.encoder: WordEncoder = (
            JointEncoder(folder, settings, scheme, device)
            if settings.translation
            else ParserEncoder(self.folder, device, self.bert_cache)
        )
        self.calibration = settings.calibration_of(scheme)
        self.confidence = confidence or self.calibration.default

    def __reduce__(self) -> Any:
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
        workers = workers if next(self.encoder.model.parameters()).is_cpu else 1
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

    def _parse_chunk(self, projective: bool, raw: Confidence | None, chunk: list[Numbered]) -> list[Tree]:
        inputs = {}
        for index, (_, given) in enumerate(chunk):
            if 0 < len(given) <= MAX_WORDS and self.encoder.fits(words := list(map(self.normalize, given))):
                inputs[index] = words
        order, trees = sorted(inputs, key=lambda index: len(inputs[index])), {}
        names = np.array(self.encoder.labels, dtype=object)
        limit = _BATCH_WORDS if self.has_scores else _TRANSITION_BATCH_WORDS
        for batch in batch_slices([len(inputs[index]) + 1 for index in order], limit):
            found = self._decode(
                [inputs[index] for index in order[batch]], projective, raw or self.confidence
            )
            sure = found.confidences
            if not raw:
                curve = self.calibration.curves.get(self.confidence)
                sure = (calibrated(sure, curve) if curve else sure).round(4)
            columns = found.heads.tolist(), names[found.labels].tolist(), sure.tolist(), found.tags
            for index, heads, labels, confidences, tags in zip(order[batch], *columns, strict=True):
                (line, given), end = chunk[index], len(inputs[index])
                trees[index] = Tree(
                    list(given), heads[:end], labels[:end], confidences[:end], tags[:end], line
                )
        return [trees.get(index) or Tree.unparsed(given, line) for index, (line, given) in enumerate(chunk)]

    def _decode(self, sentences: Sentences, projective: bool, confidence: Confidence) -> Parses:
        if self.has_scores:
            return by_search(self.encoder, sentences, projective, confidence)
        assert isinstance(self.encoder, ParserEncoder)
        return by_transitions(self.encoder, sentences)
