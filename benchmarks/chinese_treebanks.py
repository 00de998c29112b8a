"""The public Chinese treebanks as one, in Simplified script, with UD 2's relations and no subtypes.

Usage: python -m benchmarks.chinese_treebanks DEPENDENCY_DIR OUT

PatentChar is left out, as its words are characters. GSDSimp's test split is no part of GSD's training split.
"""

import sys
from dataclasses import replace
from pathlib import Path

from fairseq_syntax.text.languages import simplify
from fairseq_syntax.trees.conll import read_trees, write_trees
from fairseq_syntax.trees.tree import Tree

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


def main(folder: Path, out: Path) -> None:
    def trees(name: str) -> list[Tree]:
        return list(read_trees(folder / f"UD_Chinese-{name}.conllu.gz"))

    splits = {
        "train": list(map(from_ud1, trees("GSD-r1.4/zh-ud-train"))) + trees("GSDSimp/zh_gsdsimp-ud-dev"),
        "valid": [],
        "gsd": trees("GSDSimp/zh_gsdsimp-ud-test"),
    }
    for name in ("PUD", "Beginner"):
        whole = trees(f"{name}/zh_{name.lower()}-ud-test")
        splits["train"] += [tree for number, tree in enumerate(whole) if number % 10 < 7]
        splits["valid"] += whole[7::10]
        splits[name.lower()] = whole[8::10] + whole[9::10]
    out.mkdir(parents=True, exist_ok=True)
    for name, split in splits.items():
        write_trees(out / f"{name}.conllu", map(plain, split))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
