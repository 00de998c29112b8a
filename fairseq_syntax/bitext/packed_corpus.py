"""An aligned corpus in flat arrays, from which a pair can be put together word by word."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fairseq_syntax.bitext.pairs import AlignedPair, Link
from fairseq_syntax.errors import InputError
from fairseq_syntax.storage import read_versioned, write_versioned
from fairseq_syntax.text.parallel import load_in_worker
from fairseq_syntax.trees.tree import ROOT, Tree

FORMAT_VERSION = 1
VOCABULARY_FILE = "vocabulary.json"

# A word is named by its position in the whole corpus, in the low bits. The high bits tell its copies apart,
# for a pair that holds it more than once. Arcs and links stay within a copy.
COPY = 1 << 32
POSITION = COPY - 1

_NO_HEAD = -(1 << 31)
_NO_CONFIDENCE = -1
_MILLION = 1_000_000
_FORWARD, _REVERSE = 1, 2

# Each array's type, as the `array` module names it.
_ARRAYS = {
    "source_starts": "I",  # For each pair, and one more.
    "target_starts": "I",
    "source_words": "I",
    "target_words": "I",
    "head_distances": "i",  # For each source word: how far to the right its head is; 0 for the root.
    "labels": "I",
    "tags": "I",
    "confidences": "i",  # In millionths, which give back the number that a CoNLL-U file had.
    "link_starts": "I",  # For each source word, and one more.
    "link_targets": "I",
    "link_directions": "B",
}


def save_array(folder: Path, name: str, values: ArrayLike) -> None:
    np.save(folder / f"{name}.npy", np.asarray(values))


def map_array(folder: Path, name: str) -> Any:
    """Map an array's file as a memoryview, which gives single items several times as fast as numpy does."""
    path = folder / f"{name}.npy"
    try:
        return np.load(path, mmap_mode="r").data
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is damaged, so build the index again: {error}") from None


def pack_corpus(pairs: Iterable[AlignedPair], folder: Path) -> None:
    arrays = {name: array(code) for name, code in _ARRAYS.items()}
    ids: defaultdict[str | None, int] = defaultdict(count().__next__)
    for name in ("source_starts", "target_starts", "link_starts"):
        arrays[name].append(0)
    for pair in pairs:
        _append_links(arrays, pair)
        _append_tree(arrays, pair.tree or Tree.unparsed(pair.source), ids)
        for side, words in (("source", pair.source), ("target", pair.target)):
            arrays[f"{side}_words"].extend(ids[word] for word in words)
            arrays[f"{side}_starts"].append(len(arrays[f"{side}_words"]))
    for side in ("source", "target"):
        capitals = _truecase(np.asarray(arrays[f"{side}_words"]), np.asarray(arrays[f"{side}_starts"]), ids)
        save_array(folder, f"{side}_capitals", capitals)
    for name, values in arrays.items():
        save_array(folder, name, values)
    write_versioned(folder / VOCABULARY_FILE, FORMAT_VERSION, {"strings": list(ids)})


def _truecase(words: NDArray, starts: NDArray, ids: dict[str | None, int]) -> NDArray[np.bool_]:
    """Lower-case each sentence's first word, in place, if it is commoner in lower case inside sentences.

    A phrase can then move to or from a sentence's start. Returns which sentences began with a capital.
    """
    has_words = starts[:-1] < starts[1:]
    firsts = starts[:-1][has_words]
    inner_counts = np.bincount(words, minlength=len(ids)) - np.bincount(words[firsts], minlength=len(ids))
    inner_forms = np.arange(len(ids))
    has_capital = np.zeros(len(ids), dtype=bool)
    for word, number in ids.items():
        if word and word[0].isupper():
            has_capital[number] = True
            lower = ids.get(word.lower(), number)
            if _capitalized(word.lower()) == word and inner_counts[lower] > inner_counts[number]:
                inner_forms[number] = lower
    capitals = np.zeros(len(has_words), dtype=bool)
    capitals[has_words] = has_capital[words[firsts]]
    words[firsts] = inner_forms[words[firsts]]
    return capitals


def _capitalized(word: str) -> str:
    return word.capitalize() if word.islower() else word


def _append_links(arrays: dict[str, array], pair: AlignedPair) -> None:
    directions: list[dict[int, int]] = [{} for _ in pair.source]
    for direction, links in ((_FORWARD, pair.forward), (_REVERSE, pair.reverse)):
        for source, target in links:
            directions[source][target] = directions[source].get(target, 0) | direction
    target_start = len(arrays["target_words"])
    for of_word in directions:
        for target in sorted(of_word):
            arrays["link_targets"].append(target_start + target)
            arrays["link_directions"].append(of_word[target])
        arrays["link_starts"].append(len(arrays["link_targets"]))


def _append_tree(arrays: dict[str, array], tree: Tree, ids: defaultdict[str | None, int]) -> None:
    for word, head in enumerate(tree.heads, 1):
        if head is None:
            arrays["head_distances"].append(_NO_HEAD)
        else:
            arrays["head_distances"].append(0 if head == ROOT else head - word)
    arrays["labels"].extend(ids[label] for label in tree.labels)
    arrays["tags"].extend(ids[tag] for tag in tree.tags)
    arrays["confidences"].extend(
        _NO_CONFIDENCE if confidence is None else round(confidence * _MILLION)
        for confidence in tree.confidences
    )


class PackedCorpus:
    """What `pack_corpus` wrote, memory-mapped."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.strings = read_versioned(folder / VOCABULARY_FILE, FORMAT_VERSION)["strings"]
        self.source_starts = map_array(folder, "source_starts")
        self.target_starts = map_array(folder, "target_starts")
        self.source_words = map_array(folder, "source_words")
        self.target_words = map_array(folder, "target_words")
        self.source_capitals = map_array(folder, "source_capitals")
        self.target_capitals = map_array(folder, "target_capitals")
        self.head_distances = map_array(folder, "head_distances")
        self.labels = map_array(folder, "labels")
        self.tags = map_array(folder, "tags")
        self.confidences = map_array(folder, "confidences")
        self.link_starts = map_array(folder, "link_starts")
        self.link_targets = map_array(folder, "link_targets")
        self.link_directions = map_array(folder, "link_directions")

    def __reduce__(self) -> tuple[object, ...]:
        return load_in_worker(PackedCorpus, self.folder)

    def __len__(self) -> int:
        return len(self.source_starts) - 1

    def positions(self, number: int) -> tuple[range, range]:
        """The positions of the source words and of the target words of pair `number`."""
        return (
            range(self.source_starts[number], self.source_starts[number + 1]),
            range(self.target_starts[number], self.target_starts[number + 1]),
        )

    def pair(self, number: int) -> AlignedPair:
        source, target = self.positions(number)
        words = self.words(number, source, target)
        return AlignedPair(*words, *self.links(source, target), self.tree(words[0], source))

    def words(self, number: int, source: Sequence[int], target: Sequence[int]) -> tuple[list[str], list[str]]:
        """The words at these positions.

        Each side begins with a capital if that side of pair `number` does.
        """
        source_words = [self.strings[self.source_words[word & POSITION]] for word in source]
        target_words = [self.strings[self.target_words[word & POSITION]] for word in target]
        if self.source_capitals[number]:
            source_words[0] = _capitalized(source_words[0])
        if self.target_capitals[number]:
            target_words[0] = _capitalized(target_words[0])
        return source_words, target_words

    def links(self, source: Sequence[int], target: Sequence[int]) -> tuple[list[Link], list[Link]]:
        """The forward and reverse links among these positions.

        `target` must have every word that a word of `source` is linked to.
        """
        index_of = {word: index for index, word in enumerate(target)}
        forward = []
        reverse = []
        for index, word in enumerate(source):
            position = word & POSITION
            for stored in range(self.link_starts[position], self.link_starts[position + 1]):
                link = index, index_of[word - position + self.link_targets[stored]]
                if self.link_directions[stored] & _FORWARD:
                    forward.append(link)
                if self.link_directions[stored] & _REVERSE:
                    reverse.append(link)
        return forward, reverse

    def tree(
        self, words: list[str], source: Sequence[int], replacements: Sequence[tuple[int, int]] = ()
    ) -> Tree:
        """The tree over the words at the positions `source`.

        In each of `replacements`, the second word has taken over the arc and the dependents of the first. A
        later replacement may replace the second word of an earlier one.
        """
        number_of = {word: number for number, word in enumerate(source, 1)}
        arc_words = list(source)  # For each word, the one whose arc it has.
        for old, new in reversed(replacements):
            number_of[old] = number_of[new]
            arc_words[number_of[new] - 1] = old
        heads: list[int | None] = []
        labels = []
        confidences = []
        for word in arc_words:
            position = word & POSITION
            if (distance := self.head_distances[position]) == _NO_HEAD:
                heads.append(None)
            else:
                heads.append(number_of[word + distance] if distance else ROOT)
            labels.append(self.strings[self.labels[position]])
            confidence = self.confidences[position]
            confidences.append(None if confidence == _NO_CONFIDENCE else confidence / _MILLION)
        tags = [self.strings[self.tags[word & POSITION]] for word in source]
        return Tree(words, heads, labels, confidences, tags)
