"""Further parts of a corpus: how they join each epoch, and where training turns to `train` alone.

An epoch has all of `train`, and of each part as many pairs as its weight says. Epochs go on through one
random order of a part, so that all its pairs are seen equally often.
"""

import math
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from fairseq.data import Dictionary, FairseqDataset, LanguagePairDataset

from fairseq_syntax.data.batches import renumbering
from fairseq_syntax.data.binarize import check_text, load_source
from fairseq_syntax.data.flat_text import as_sentences, with_first_part
from fairseq_syntax.data.sentences import Sentences
from fairseq_syntax.data.tree_store import TreeStore, store_path
from fairseq_syntax.errors import InputError
from fairseq_syntax.learning.late_decay import LateDecayConfig, decay_start
from fairseq_syntax.modules.flags import FlagError
from fairseq_syntax.translation.augmentation import PAIRS_AT_ONCE, Pairs, gathered, stored_trees

_PART = re.compile(r"(\w[\w-]*)(?:=([0-9]*\.?[0-9]+(?:e-?[0-9]+)?))?")
_MAX_WEIGHT = 1000


def parse_parts(text: str) -> dict[str, float]:
    """Each split's weight."""
    entries = [_PART.fullmatch(entry) for entry in text.replace(",", " ").split()]
    weights = {entry[1]: float(entry[2] or 1) for entry in entries if entry}
    if len(weights) < len(entries) or not all(0 < weight <= _MAX_WEIGHT for weight in weights.values()):
        raise FlagError("parts", f"--parts takes splits with their weights, as news=1,web=0.2, not {text}")
    return weights


def last_mixed_update(max_update: int, final_updates: int) -> float:
    """It lies in the late decay, so that a longer training can still go on from before that."""
    if not (max_update and final_updates):
        return math.inf
    return max(max_update - final_updates, decay_start(max_update, LateDecayConfig.decay_share))


@dataclass
class Part:
    folder: Path
    split: str
    weight: float
    source: FairseqDataset
    target: FairseqDataset
    dictionary: Dictionary  # Of the source.

    @classmethod
    def load(
        cls,
        folder: Path,
        split: str,
        weight: float,
        langs: tuple[str, str],
        dictionaries: tuple[Dictionary, Dictionary],
    ) -> "Part":
        source = load_source(folder, langs, split, dictionaries[0])
        target = load_source(folder, langs[::-1], split, dictionaries[1])
        return cls(folder, split, weight, source, target, dictionaries[0])

    def drawn(self, seed: int, epoch: int, stores: Mapping[str, TreeStore]) -> Iterator[Pairs]:
        """The epoch's pairs. Their trees' labels have the numbers of the `stores`, which are by scheme."""
        source, target = as_sentences(self.source), as_sentences(self.target)
        own = {scheme: self._store(scheme, store) for scheme, store in stores.items()}
        count = math.ceil(self.weight * len(source))
        order = np.random.default_rng([seed, zlib.crc32(self.split.encode())]).permutation(len(source))
        for start in range(0, count, PAIRS_AT_ONCE):
            places = (epoch - 1) * count + np.arange(start, min(start + PAIRS_AT_ONCE, count))
            ids = np.sort(order[places % len(order)])
            sources = source.take(ids)
            trees = {
                scheme: renumbered(store.sentences().take(ids), store, stores[scheme])
                if store
                else stored_trees(sources, None, stores[scheme])
                for scheme, store in own.items()
            }
            yield Pairs(sources, target.take(ids), trees)

    def _store(self, scheme: str, first: TreeStore) -> TreeStore | None:
        path = store_path(self.folder, scheme, "auto", self.split)
        store = TreeStore(path, self.dictionary) if path.is_dir() else None
        if first.has_phrases != (store is not None and store.has_phrases):
            raise InputError(f"{path} must hold the same kind of trees as {first.path}")
        if store:
            check_text(store, self.source, self.dictionary, str(path))
        return store


def renumbered(trees: Sentences, own: TreeStore, first: TreeStore) -> Sentences:
    """`trees` from the store `own`, with the numbers that `first` gives their labels and tags."""
    layers = dict(trees.layers)
    for layer in layers.keys() & {"labels", "leaf_labels", "tags"}:
        names = layer.removeprefix("leaf_")
        numbers = renumbering(own.header[names], first.header[names])
        layers[layer] = numbers[layers[layer]].astype(layers[layer].dtype)
    return Sentences(trees.sizes, layers)


def first_epoch(pairs: LanguagePairDataset, parts: Sequence[Part], seed: int) -> LanguagePairDataset:
    """For the aligner to learn from."""
    if not parts:
        return pairs
    own = Pairs(as_sentences(pairs.src), as_sentences(pairs.tgt), {})
    drawn = (chunk for part in parts for chunk in part.drawn(seed, 1, {}))
    return with_first_part(pairs, *gathered(chain([own], drawn), ())[:2])
