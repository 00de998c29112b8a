"""The built-in sample as a data-bin with trees, and as a parser's treebank."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from fairseq_syntax.data.binarize import binarize_trees
from fairseq_syntax.data.text_store import binarize_text
from fairseq_syntax.doctor.checks import Finding, Place
from fairseq_syntax.recipes.sample import sentences
from fairseq_syntax.text.files import count_words
from fairseq_syntax.text.lines import read_lines, write_lines
from fairseq_syntax.text.subwords import learn_subwords, load_subwords
from fairseq_syntax.trees.conll import write_trees
from fairseq_syntax.trees.layers import sentence_layers
from fairseq_syntax.trees.tree import ROOT, Tree

Pair = tuple[Tree, str]  # A source tree and its translation.

LANGS = "zh", "en"
# So few and short that a tiny model learns them by heart in one epoch of their copies.
PAIRS = list(islice((pair for pair in sentences(1) if len(pair[0]) <= 7), 8))
_COPIES = 120

_BASE_VOCABULARY = 32000
_BASE_PAIRS = 10000
_MERGES = {"zh": 20, "en": 1000}


def write_small(place: Place) -> Finding:
    _write(place.folder / "small", PAIRS * _COPIES)
    return Finding(f"{len(PAIRS)} sentence pairs with their trees are binarised")


def write_base(place: Place) -> Finding:
    """Write the corpus for the speed test.

    Its sentence lengths and vocabularies are those of news text, since the time for an update depends on
    both.
    """
    stream = sentences(2)
    pairs = [_joined(list(islice(stream, 1 + index % 3))) for index in range(_BASE_PAIRS)]
    _write(place.folder / "base", pairs, _BASE_VOCABULARY)
    return Finding(f"{len(pairs):,} pairs, with vocabularies of {_BASE_VOCABULARY:,}")


def _joined(pairs: Sequence[Pair]) -> Pair:
    """Join the pairs into one, in whose tree the later roots depend on the first."""
    words: list[str] = []
    heads: list[int | None] = []
    labels: list[str | None] = []
    for tree, _ in pairs:
        root = heads.index(ROOT) + 1 if heads else ROOT
        heads += [head + len(words) if head else root for head in tree.heads]
        words += tree.words
        labels += tree.labels
    return Tree(words, heads, labels, [None] * len(words), [None] * len(words)), " ".join(e for _, e in pairs)


def _write(folder: Path, pairs: Sequence[Pair], vocabulary: int = 0) -> None:
    """Write `data-bin`, `LANG.codes` and `SPLIT.conllu` into `folder`. `valid` is the start of `train`."""
    trees = [tree for tree, _ in pairs]
    sizes = {"train": len(pairs), "valid": len(PAIRS)}
    sides = [tree.words for tree in trees], [english.split() for _, english in pairs]
    for lang, rows in zip(LANGS, sides, strict=True):
        write_lines(words := folder / f"words.{lang}", map(" ".join, rows))
        learn_subwords(count_words([words]), _MERGES[lang], folder / f"{lang}.codes")
        subwords = load_subwords(folder / f"{lang}.codes")
        for split, size in sizes.items():
            write_lines(folder / f"{split}.{lang}", (" ".join(subwords.encode(row)) for row in rows[:size]))

    data_bin = folder / "data-bin"
    binarize_text(
        data_bin, LANGS, {split: (folder / f"{split}.zh", folder / f"{split}.en") for split in sizes}
    )
    for lang in LANGS:
        entries = list(read_lines(dictionary := data_bin / f"dict.{lang}.txt"))
        # fairseq adds four symbols of its own.
        write_lines(dictionary, entries + [f"unused{n} 0" for n in range(len(entries) + 4, vocabulary)])

    subwords = load_subwords(folder / "zh.codes")
    for split, size in sizes.items():
        write_trees(folder / f"{split}.conllu", trees[:size])
        for kind in ("auto", "gold"):
            layers = sentence_layers((tree, subwords.split(tree.words)) for tree in trees[:size])
            binarize_trees(data_bin, LANGS, "sample", kind, split, layers)
