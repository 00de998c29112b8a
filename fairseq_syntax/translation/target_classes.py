"""The classes that `--target-syntax` learns for each target subword: its word's syntax, or a control's."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from fairseq.data import Dictionary
from numpy.typing import NDArray

from fairseq_syntax.data.binarize import check_text, load_source
from fairseq_syntax.data.flat_text import as_sentences
from fairseq_syntax.data.sentences import Sentences
from fairseq_syntax.data.syntax_dataset import FirstPart
from fairseq_syntax.data.tree_store import TreeStore, store_path
from fairseq_syntax.errors import InputError
from fairseq_syntax.models.abilities import CONTROL_CLASSES
from fairseq_syntax.models.target_syntax import CLASS_COUNTS
from fairseq_syntax.modules.loss import IGNORED
from fairseq_syntax.translation.copying import Spelling
from fairseq_syntax.translation.parts import renumbered
from fairseq_syntax.trees.layers import NO_HEAD

LAYERS = "first_class", "second_class", "third_class"
_MOST_WAITING = 7
_MOST_DEPENDENTS = 2
_SENTENCES_AT_ONCE = 50_000


def syntax_classes(trees: Sentences) -> NDArray:
    """(3, tokens): the word's relation with its head's side, its tag, and its open dependencies.

    Those are the number of words up to it that wait for a head on their right, whether any earlier word
    has a dependent still to come, and its own number of right dependents.
    """
    heads, is_word = trees.layers["heads"], trees.layers["word_ends"]
    places = np.arange(len(heads))
    head_places = places - trees.positions() + heads - 1
    has_head = is_word & (heads > 0)
    looks_right, looks_left = has_head & (head_places > places), has_head & (head_places < places)

    def arrivals(arcs: NDArray) -> NDArray:
        return np.bincount(head_places[arcs], minlength=len(heads))

    waiting = np.cumsum(looks_right - arrivals(looks_right))
    dependents = arrivals(looks_left)
    is_expected = np.cumsum(dependents - looks_left) > dependents
    open_arcs = 2 * np.minimum(waiting, _MOST_WAITING) + is_expected
    open_arcs = (_MOST_DEPENDENTS + 1) * open_arcs + np.minimum(dependents, _MOST_DEPENDENTS)
    labels = trees.layers["labels"]
    classes = np.stack(
        [np.where(labels < 0, IGNORED, 2 * labels + looks_right), trees.layers["tags"], open_arcs]
    )
    # A scheme with more labels or tags than there are classes has some that share one.
    classes = np.where((classes < 0) | (heads == NO_HEAD), IGNORED, classes % np.array(CLASS_COUNTS)[:, None])
    is_last = is_word.copy()
    is_last[trees.starts + trees.sizes - 1] = True
    (lasts,) = is_last.nonzero()
    return classes[:, lasts[np.searchsorted(lasts, places)]]


def control_classes(text: Sentences, spelling: Spelling) -> NDArray:
    """(3, tokens): the clusters of the word and of the two after it. Words of like frequency share one."""
    tokens, dictionary = text.layers["tokens"], spelling.dictionary
    counts = np.array(dictionary.count) * (np.arange(len(dictionary)) >= dictionary.nspecial)
    shares = np.sqrt(counts).cumsum() / (np.sqrt(counts).sum() + 1)
    starts = spelling.word_starts(tokens)
    (firsts,) = starts.nonzero()
    ends = np.repeat(text.starts + text.sizes - 1, text.sizes)
    words = starts.cumsum() - 1
    classes = [
        shares[tokens[np.minimum(firsts[np.minimum(words + ahead, len(firsts) - 1)], ends)]] * count
        for ahead, count in enumerate(CLASS_COUNTS)
    ]
    return np.where(tokens == dictionary.eos(), IGNORED, np.stack(classes).astype(int))


class TargetClasses:
    """Only a split's first part has any. Synthetic pairs and further parts go without."""

    def __init__(self, scheme: str, langs: tuple[str, str], dictionary: Dictionary, train: str) -> None:
        self.scheme = scheme
        self.train = train  # The split whose trees give the labels and tags their numbers.
        self.langs = langs[::-1]
        self.dictionary = dictionary
        self._found: dict[tuple[Path, str], Sentences] = {}

    def of_split(self, folder: Path, split: str) -> Sentences:
        """Its targets, with the classes as layers."""
        if (folder, split) not in self._found:
            self._found[folder, split] = self._read(folder, split)
        return self._found[folder, split]

    def _read(self, folder: Path, split: str) -> Sentences:
        targets = load_source(folder, self.langs, split, self.dictionary)
        text = as_sentences(targets)
        path = store_path(folder, self.scheme, "auto", split)
        chunks = np.array_split(np.arange(len(text)), len(text) // _SENTENCES_AT_ONCE + 1)
        if self.scheme == CONTROL_CLASSES:
            spelling = Spelling(self.dictionary)
            classes = (control_classes(text.take(ids), spelling) for ids in chunks)
        elif path.is_dir():
            store = TreeStore(path)
            if store.has_phrases or store.header.get("lang", self.langs[0]) != self.langs[0]:
                raise InputError(
                    f"--target-syntax needs dependency trees of {self.langs[0]}, and {path} has none"
                )
            check_text(store, targets, self.dictionary, str(path))
            trees, first = store.sentences(), TreeStore(store_path(folder, self.scheme, "auto", self.train))
            classes = (syntax_classes(renumbered(trees.take(ids), store, first)) for ids in chunks)
        elif split == self.train:
            command = f"binarize-trees -s {self.langs[0]} -t {self.langs[1]} --scheme {self.scheme}"
            raise InputError(f"{path} is missing: add the target's trees with `fairseq-syntax {command}`")
        else:
            return self.completed(text)
        layers = np.concatenate([chunk.astype(np.int8) for chunk in classes], axis=1)
        return Sentences(text.sizes, {**text.layers, **dict(zip(LAYERS, layers, strict=True))})

    @staticmethod
    def completed(targets: Sentences) -> Sentences:
        """With the layers, which supervise nothing where they are new."""
        blank = np.full(len(targets.layers["tokens"]), IGNORED, np.int8)
        return Sentences(targets.sizes, {**dict.fromkeys(LAYERS, blank), **targets.layers})

    def add_to(self, targets: FirstPart, batch: dict[str, Any]) -> None:
        mask = batch["target"].numpy() != self.dictionary.pad()
        layers = [targets.rows(layer, batch["host_ids"], mask, IGNORED) for layer in LAYERS]
        batch["target_classes"] = torch.from_numpy(np.stack(layers))
