"""Words to constituency trees, with a stand-alone parser or a joint model's span head."""

import logging
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch

from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.folder import ModelSettings
from fairseq_syntax.inference.parser import WINDOW, Numbered, Parser
from fairseq_syntax.inference.word_encoders import ParserEncoder, Sentences, Tags, open_encoder
from fairseq_syntax.parsers.phrase.model import by_sentence
from fairseq_syntax.text.parallel import batch_slices, load_in_worker, map_chunks
from fairseq_syntax.trees.confidence import Confidence
from fairseq_syntax.trees.constituency import EMPTY, MAX_PHRASE_WORDS, Node, PhraseTree, unbinarize

logger = logging.getLogger(__name__)

_BATCH_CELLS = 40_000  # Of the charts, so that the spans' vectors stay in the processor's cache.


class PhraseParser:
    """As `Parser`. Its trees are as parsers learn them, with no trace or function tag."""

    def __init__(
        self,
        folder: Path,
        scheme: str | None = None,
        device: str | None = None,
        bert_cache: Path | None = None,
    ) -> None:
        settings = ModelSettings.load(folder)
        self.folder = folder.absolute()
        self.scheme = scheme
        self.segmenter = settings.source
        self.bert_cache = bert_cache and bert_cache.absolute()
        self.encoder = open_encoder(folder, settings, scheme, device, self.bert_cache)

    def __reduce__(self) -> tuple[object, ...]:
        return load_in_worker(PhraseParser, self.folder, self.scheme, "cpu", self.bert_cache)

    def parse(
        self,
        sentences: Iterable[Numbered],
        projective: bool = False,
        window: int = WINDOW,
        workers: int | None = 1,
    ) -> Iterator[PhraseTree]:
        """A tree for each sentence, `projective` either way. One that is too long gets no phrase."""
        workers = workers if self.encoder.device.type == "cpu" else 1
        for trees, too_long in map_chunks(self._parse_chunk, sentences, workers, window):
            for line in too_long:
                logger.warning("line %d is too long to parse: skipped, so it has no phrase", line)
            yield from trees

    @torch.inference_mode()
    def log_probs(self, sentences: Sentences, samples: int) -> Iterator[float]:
        """In bits, by the parser's generative model."""
        assert isinstance(self.encoder, ParserEncoder)
        for number, given in enumerate(sentences, 1):
            if not 0 < len(given) <= MAX_PHRASE_WORDS:
                raise InputError(f"sentence {number} must have 1 to {MAX_PHRASE_WORDS} words")
            words = [list(map(self.segmenter.normalize, given))]
            (log_prob,) = self.encoder.model.log_probs(self.encoder.encode(words)[0], words, samples)
            yield log_prob / math.log(2)

    def _parse_chunk(self, chunk: list[Numbered]) -> tuple[list[PhraseTree], list[int]]:
        inputs = {}
        too_long = []
        for index, (line, given) in enumerate(chunk):
            words = list(map(self.segmenter.normalize, given[: MAX_PHRASE_WORDS + 1]))
            if 0 < len(words) <= MAX_PHRASE_WORDS and self.encoder.fits(words):
                inputs[index] = words
            elif words:
                too_long.append(line)
        trees = [PhraseTree(list(given), [None] * len(given), [], line) for line, given in chunk]
        order = sorted(inputs, key=lambda index: len(inputs[index]))
        for batch in batch_slices([(len(inputs[index]) + 1) ** 2 for index in order], _BATCH_CELLS):
            found = self._decode([inputs[index] for index in order[batch]])
            for index, nodes, tags in zip(order[batch], *found, strict=True):
                line, given = chunk[index]
                trees[index] = unbinarize(given, tags[: len(given)], nodes, line)
        return trees, too_long

    @torch.inference_mode()
    def _decode(self, sentences: Sentences) -> tuple[list[list[Node]], Tags]:
        encoder = self.encoder
        if isinstance(encoder, ParserEncoder):
            states, tags = encoder.encode(sentences)
            return encoder.model.decode(states, sentences), tags
        lengths = list(map(len, sentences))
        states, mask, word_ends = encoder.encode_subwords(sentences)
        bounds = torch.nn.functional.pad(word_ends[:, :-1] + 1, (1, 0)).clamp(max=mask.size(1) - 1)
        nodes, classes = encoder.head.decode(states, mask, bounds, np.array(lengths))
        chains = np.array([EMPTY, *encoder.labels], dtype=object)[classes]
        return by_sentence(nodes, chains), [[None] * length for length in lengths]


def open_parser(
    folder: Path,
    scheme: str | None = None,
    device: str | None = None,
    confidence: Confidence | None = None,
    bert_cache: Path | None = None,
) -> Parser | PhraseParser:
    """The parser of whichever kind of tree `folder` and `scheme` stand for."""
    if not ModelSettings.load(folder).parses_phrases(scheme):
        return Parser(folder, scheme, device, confidence, bert_cache)
    if confidence:
        raise InputError(f"{folder} gives constituency trees, which have no confidence")
    return PhraseParser(folder, scheme, device, bert_cache)
