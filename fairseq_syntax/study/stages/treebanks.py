"""Treebank files to the splits that parsers and joint models learn from."""

import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.recipes.sections import Treebank
from fairseq_syntax.runner.steps import stage
from fairseq_syntax.storage import staged
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.splits import TRAIN, draw, split_by_share
from fairseq_syntax.trees.conll import read_treebank
from fairseq_syntax.trees.constituency import PhraseTree
from fairseq_syntax.trees.files import (
    BRACKETS,
    CONLLU,
    holds_brackets,
    read_any_trees,
    read_constituency_trees,
    write_any_trees,
)
from fairseq_syntax.trees.tree import Tree

logger = logging.getLogger(__name__)


# Revision 2 reads multiword tokens, and DDParser's probabilities.
@stage("treebanks.prepare", revision=2)
def prepare(treebank: Treebank, segmenter: Segmenter, out: Path) -> None:
    """Write `SPLIT.conllu` or `.ptb`. A sentence's text decides its split, so its schemes fall alike."""
    splits: dict[str, list[Tree | PhraseTree]] = {
        split: [] for split in (TRAIN, "valid", "test") if treebank.has(split)
    }
    shares: dict[str, float] = dict(treebank.hold_out.items())
    divided = TRAIN
    if not treebank.train:
        divided = "test"
        shares = {"valid": shares.get("valid", 0)}
    for given in (TRAIN, "valid", "test"):
        for tree in _read(treebank, getattr(treebank, given), out.name):
            words = [segmenter.normalize(word) for word in tree.words]
            text = "".join(words)
            held_out = split_by_share(text, shares) if given == divided else TRAIN
            split = given if held_out == TRAIN else held_out
            if split != TRAIN or draw(text, "fraction") < treebank.fraction:
                splits[split].append(replace(tree, words=words))
    suffix = BRACKETS if treebank.format == "brackets" else CONLLU
    with staged(out) as draft:
        for split, trees in splits.items():
            if not any(map(_is_annotated, trees)):
                raise InputError(f"the {split} split of treebank {out.name} has no annotated tree")
            write_any_trees(draft / f"{split}{suffix}", trees)
    logger.info(
        "%s: %s trees", out.name, ", ".join(f"{len(trees)} {split}" for split, trees in splits.items())
    )


def _read(treebank: Treebank, paths: Sequence[Path], name: str) -> Iterator[Tree | PhraseTree]:
    encoding = str(treebank.encoding)
    for path in treebank_files(paths):
        if treebank.format == "brackets":
            yield from read_constituency_trees(path, encoding, treebank.skip_bad_trees)
        elif holds_brackets(path, encoding):
            raise InputError(f"{path} holds brackets: set treebanks.{name}.format: brackets")
        else:
            yield from read_treebank(path, encoding, treebank.skip_bad_trees)


def _is_annotated(tree: Tree | PhraseTree) -> bool:
    return bool(tree.spans) if isinstance(tree, PhraseTree) else any(head is not None for head in tree.heads)


def treebank_files(paths: Sequence[Path]) -> Iterator[Path]:
    """A folder stands for every file under it that is not hidden, in the order of their names."""
    for path in paths:
        inside = (file for file in sorted(path.rglob("*")) if file.is_file())
        shown = (file for file in inside if not any(part[0] == "." for part in file.relative_to(path).parts))
        yield from shown if path.is_dir() else [path]


@stage("treebanks.remove_trees")
def remove_trees(trees: Path, numbers: Sequence[int], out: Path) -> None:
    """Leave out the trees with these `numbers`, which count from 0."""
    removed = set(numbers)
    kept = [tree for number, tree in enumerate(read_any_trees(trees)) if number not in removed]
    if not any(map(_is_annotated, kept)):
        remedy = "keep_test_sentences: true trains on them" if trees.stem == TRAIN else "give it other files"
        raise InputError(
            f"every tree in the {trees.stem} split of treebank {trees.parent.name} is in a validation or "
            f"test set; {remedy}"
        )
    write_any_trees(out, kept)


@stage("treebanks.join")
def join(splits: Mapping[str, Sequence[Path]], out: Path) -> None:
    """Join each split's files, in the folder that the parser's task reads."""
    with staged(out) as draft:
        draft.mkdir()
        for split, paths in splits.items():
            with (draft / f"{split}{paths[0].suffix}").open("wb") as joined:
                for path in paths:
                    with path.open("rb") as part:
                        shutil.copyfileobj(part, joined)
