"""Words to trees, with a stand-alone parser or a joint model's head."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fairseq_syntax.data.treebank_dataset import pad_rows
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.batches import batch_slices
from fairseq_syntax.inference.folder import ModelSettings
from fairseq_syntax.inference.word_encoders import JointEncoder, ParserEncoder, Sentences, WordEncoder
from fairseq_syntax.modules.biaffine import IGNORED
from fairseq_syntax.text.parallel import load_in_worker, map_chunks
from fairseq_syntax.trees.projection import SUBWORD_LABEL
from fairseq_syntax.trees.search import best_tree
from fairseq_syntax.trees.tree import Tree

logger = logging.getLogger(__name__)

MAX_WORDS = 500
WINDOW = 2000  # Sentences that are read, sorted by length and batched together.
_BATCH_WORDS = 3000


class Parser:
    def __init__(self, folder: Path, scheme: str | None = None, device: str | None = None) -> None:
        settings = ModelSettings.load(folder)
        self.folder, self.scheme, self.segmenter = folder.absolute(), scheme, settings.source
        self.normalize = lru_cache(500_000)(self.segmenter.normalize)
        if scheme and not settings.translation:
            raise InputError(f"{folder} holds a stand-alone parser, which has no choice of --scheme")
        self.encoder: WordEncoder = (
            JointEncoder(folder, settings, scheme, device)
            if settings.translation
            else ParserEncoder(folder, device)
        )

    def __reduce__(self) -> Any:
        return load_in_worker(Parser, self.folder, self.scheme, "cpu")

    def parse(
        self,
        sentences: Iterable[tuple[int, Sequence[str]]],
        projective: bool = False,
        window: int = WINDOW,
        workers: int | None = 1,
    ) -> Iterator[Tree]:
        """A tree for each sentence, given with its line number. One that is too long gets no arc.

        On a CPU, a long input goes to `workers` processes; None is one for each core.
        """
        workers = workers if self.encoder.head.norm.weight.is_cpu else 1
        for trees in map_chunks(partial(self._parse_chunk, projective), sentences, workers, window):
            for tree in trees:
                if tree.words and tree.heads[0] is None:
                    logger.warning("line %d is too long to parse: skipped, so its heads are _", tree.line)
                yield tree

    def _parse_chunk(self, projective: bool, chunk: list[tuple[int, Sequence[str]]]) -> list[Tree]:
        trees = [Tree.unparsed(words, line) for line, words in chunk]
        inputs = {}
        for index, tree in enumerate(trees):
            if 0 < len(tree) <= MAX_WORDS and self.encoder.fits(
                words := list(map(self.normalize, tree.words))
            ):
                inputs[index] = words
        order = sorted(inputs, key=lambda index: len(inputs[index]))
        for batch in batch_slices([len(inputs[index]) + 1 for index in order], _BATCH_WORDS):
            self._fill([trees[i] for i in order[batch]], [inputs[i] for i in order[batch]], projective)
        return trees

    @torch.inference_mode()
    def _fill(self, trees: list[Tree], sentences: Sentences, projective: bool) -> None:
        head, names = self.encoder.head, self.encoder.labels
        states, tags = self.encoder.encode(sentences)
        features = head.features(states)
        lengths = torch.tensor([len(tree) for tree in trees], device=states.device)
        mask = torch.arange(states.size(1), device=states.device) <= lengths[:, None]
        log_probs = head.score_arcs(features, mask).log_softmax(dim=2).cpu().numpy()
        positions = []
        for tree, scores, sentence_tags in zip(trees, log_probs, tags, strict=True):
            size = len(tree)
            root_first = np.arange(-1, size) % (size + 1)
            heads = best_tree(scores[root_first[:, None], root_first], projective)
            positions.append(root_first[heads].tolist())
            tree.heads[:], tree.tags[:] = heads, sentence_tags[:size]
            tree.confidences[:] = (
                np.exp(scores[np.arange(size), positions[-1]], dtype=float).round(4).tolist()
            )
        label_scores = head.score_labels(
            features, torch.from_numpy(pad_rows(positions, IGNORED)).to(mask.device)
        )
        if SUBWORD_LABEL in names:
            label_scores[:, names.index(SUBWORD_LABEL)] = -torch.inf
        labels = iter(label_scores.argmax(dim=1).tolist())
        for tree in trees:
            tree.labels[:] = [names[next(labels)] for _ in tree.words]
