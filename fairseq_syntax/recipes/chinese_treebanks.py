"""The public Chinese treebanks as one, in Simplified script, with UD 2's relations and no subtypes.

PatentChar is left out, as its words are characters. GSDSimp's test split is no part of GSD's training split.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from fairseq_syntax.text.languages import simplify
from fairseq_syntax.trees.conll import read_trees, write_trees
from fairseq_syntax.trees.tree import Tree

NAME = "ud-chinese"
FILES = {split: f"{NAME}/{split}.conllu" for split in ("train", "valid", "test")}
LICENCES = (
    "UD Chinese GSD r1.4 (CC BY-NC-SA 4.0), GSDSimp (CC BY-SA 4.0), PUD (CC BY-SA 3.0) and "
    "Beginner (CC BY-NC-SA 3.0). Two of them forbid commercial use"
)
PARSER = {
    "bert": "google-bert/bert-base-chinese",
    "train": {
        "parser_lstm_layers": 2,
        "parser_lstm_dim": 200,
        "parser_arc_dim": 256,
        "parser_label_dim": 64,
        "char_embed_dim": 50,
        "char_lstm_dim": 50,
        "lr": 0.002,
        "lr_scheduler": "polynomial_decay",
        "warmup_updates": 50,
        "max_tokens": 1000,
        "max_update": 1800,
    },
}
_GSD_TRAIN = "dependency/UD_Chinese-GSD-r1.4/zh-ud-train.conllu"
_GSD_DEV, _GSD_TEST = (
    f"dependency/UD_Chinese-GSDSimp/zh_gsdsimp-ud-{split}.conllu" for split in ("dev", "test")
)
# These have a test split alone. Of every ten trees, each of our splits takes those in its range.
_DIVIDED = [f"dependency/UD_Chinese-{name}/zh_{name.lower()}-ud-test.conllu" for name in ("PUD", "Beginner")]
_TENTHS = {"train": range(7), "valid": range(7, 8), "test": range(8, 10)}
_RENAMED = {
    "dobj": "obj",
    "nsubjpass": "nsubj",
    "csubjpass": "csubj",
    "auxpass": "aux",
    "neg": "advmod",
    "foreign": "flat",
    "case:aspect": "aux",
    "case:suff": "compound",
}


def relation_in_ud2(label: str, tag: str | None, head_tag: str | None) -> str:
    if label == "det" and tag != "DET":
        return "nmod"
    if label == "nmod" and head_tag == "VERB":
        return "obl"
    if label == "acl" and head_tag == "VERB":
        return "advcl"
    return _RENAMED.get(label, label)


def from_ud1(tree: Tree) -> Tree:
    """Only the labels and tags change, so a conjunction stays under the first conjunct."""
    head_tags = [tree.tags[head - 1] if head else None for head in tree.heads]
    arcs = zip(tree.labels, tree.tags, head_tags, strict=True)
    labels = [label and relation_in_ud2(label, tag, head_tag) for label, tag, head_tag in arcs]
    return replace(tree, labels=labels, tags=["CCONJ" if tag == "CONJ" else tag for tag in tree.tags])


def plain(tree: Tree) -> Tree:
    labels = [label and label.partition(":")[0] for label in tree.labels]
    return replace(tree, words=list(map(simplify, tree.words)), labels=labels)


def write_file(name: str, folder: Path, locate: Callable[[Path], Path]) -> None:
    """One of FILES. `locate` finds or downloads a public file."""

    def trees_of(file: str) -> list[Tree]:
        return list(read_trees(locate(Path(file))))

    split = Path(name).stem
    trees = trees_of(_GSD_TEST) if split == "test" else []
    if split == "train":
        trees = [*map(from_ud1, trees_of(_GSD_TRAIN)), *trees_of(_GSD_DEV)]
    for file in _DIVIDED:
        trees += (tree for number, tree in enumerate(trees_of(file)) if number % 10 in _TENTHS[split])
    write_trees(folder / name, map(plain, trees))
