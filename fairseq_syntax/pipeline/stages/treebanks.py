"""Treebank files to the splits that parsers and joint models learn from."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.pipeline.recipe import Treebank
from fairseq_syntax.storage import staged
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.splits import TRAIN, draw, split_by_share
from fairseq_syntax.trees.conll import read_trees, write_trees
from fairseq_syntax.trees.tree import Tree

logger = logging.getLogger(__name__)


def prepare(treebank: Treebank, segmenter: Segmenter, out: Path) -> None:
    """Write `SPLIT.conllu`. A sentence's text decides its split, so two schemes of it fall alike."""
    splits: dict[str, list[Tree]] = {split: [] for split in (TRAIN, "valid", "test") if treebank.has(split)}
    shares: dict[str, float] = dict(treebank.hold_out.items())
    pool = TRAIN
    if not treebank.train:
        pool, shares = "test", {"valid": shares.get("valid", 0)}
    for given in (TRAIN, "valid", "test"):
        for path in getattr(treebank, given):
            for tree in read_trees(path, str(treebank.encoding)):
                words = [segmenter.normalize(word) for word in tree.words]
                split = split_by_share("".join(words), shares) if given == pool else TRAIN
                split = given if split == TRAIN else split
                if split != TRAIN or draw("".join(words), "fraction") < treebank.fraction:
                    splits[split].append(replace(tree, words=words))
    with staged(out) as draft:
        for split, trees in splits.items():
            if not any(head is not None for tree in trees for head in tree.heads):
                raise InputError(f"the {split} split of treebank {out.name} has no annotated tree")
            write_trees(draft / f"{split}.conllu", trees)
    logger.info(
        "%s: %s trees", out.name, ", ".join(f"{len(trees)} {split}" for split, trees in splits.items())
    )


def join(splits: Mapping[str, Sequence[Path]], out: Path) -> None:
    """The folder that the parser's task reads."""
    with staged(out) as draft:
        draft.mkdir()
        for split, paths in splits.items():
            with (draft / f"{split}.conllu").open("wb") as joined:
                for path in paths:
                    with path.open("rb") as part:
                        shutil.copyfileobj(part, joined)
