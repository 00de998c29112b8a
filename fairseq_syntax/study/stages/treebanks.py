"""Treebank files to the splits that parsers and joint models learn from."""

import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fairseq_syntax.errors import InputError
from fairseq_syntax.recipes.schema import Treebank
from fairseq_syntax.storage import staged
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.splits import TRAIN, draw, split_by_share
from fairseq_syntax.trees.conll import read_trees
from fairseq_syntax.trees.files import BRACKETS, CONLLU, holds_brackets, read_plain, write_either

logger = logging.getLogger(__name__)


def prepare(treebank: Treebank, segmenter: Segmenter, out: Path) -> None:
    """Write `SPLIT.conllu` or `.ptb`. A sentence's text decides its split, so its schemes fall alike."""
    splits: dict[str, list[Any]] = {split: [] for split in (TRAIN, "valid", "test") if treebank.has(split)}
    shares: dict[str, float] = dict(treebank.hold_out.items())
    pool, encoding, phrases = TRAIN, str(treebank.encoding), treebank.format == "brackets"
    if not treebank.train:
        pool, shares = "test", {"valid": shares.get("valid", 0)}
    for given in (TRAIN, "valid", "test"):
        for path in _files(getattr(treebank, given)):
            if holds_brackets(path, encoding) and not phrases:
                raise InputError(f"{path} holds brackets: give treebank {out.name} the key format: brackets")
            for tree in (read_plain if phrases else read_trees)(path, encoding):
                words = [segmenter.normalize(word) for word in tree.words]
                split = split_by_share("".join(words), shares) if given == pool else TRAIN
                split = given if split == TRAIN else split
                if split != TRAIN or draw("".join(words), "fraction") < treebank.fraction:
                    splits[split].append(replace(tree, words=words))
    with staged(out) as draft:
        for split, trees in splits.items():
            if not any(
                part is not None for tree in trees for part in (tree.spans if phrases else tree.heads)
            ):
                raise InputError(f"the {split} split of treebank {out.name} has no annotated tree")
            write_either(draft / f"{split}{BRACKETS if phrases else CONLLU}", trees)
    logger.info(
        "%s: %s trees", out.name, ", ".join(f"{len(trees)} {split}" for split, trees in splits.items())
    )


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    """A folder stands for every file under it that is not hidden, in the order of their names."""
    for path in paths:
        inside = (file for file in sorted(path.rglob("*")) if file.is_file())
        shown = (file for file in inside if not any(part[0] == "." for part in file.relative_to(path).parts))
        yield from shown if path.is_dir() else [path]


def join(splits: Mapping[str, Sequence[Path]], out: Path) -> None:
    """The folder that the parser's task reads."""
    with staged(out) as draft:
        draft.mkdir()
        for split, paths in splits.items():
            with (draft / f"{split}{paths[0].suffix}").open("wb") as joined:
                for path in paths:
                    with path.open("rb") as part:
                        shutil.copyfileobj(part, joined)
