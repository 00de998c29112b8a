"""Keeping validation and test sentences out of training."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from fairseq_syntax.study.data_plan import DataPlan
from fairseq_syntax.study.records import Findings
from fairseq_syntax.study.text_plan import Split
from fairseq_syntax.text.joiners import without_joiners
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.splits import plain_form, rows_by_sentence
from fairseq_syntax.text.test_sets import load_test_set
from fairseq_syntax.trees.files import read_any_trees

logger = logging.getLogger(__name__)


class _HeldOut(NamedTuple):
    """The plain forms of one validation or test set, each with the number of its sentence."""

    name: str
    size: int
    sources: list[tuple[str, int]]
    references: list[tuple[str, int]]


def remove_leaks(data: DataPlan, out: Path) -> list[Findings]:
    """Have `data` leave out what it would train on of any validation or test set, and return the counts."""
    translated = [
        _plain_forms(name, out / test_set.path, data) for name, test_set in data.held_out_sets.items()
    ]
    parsed = [
        _treebank_forms(data, name, "test", out)
        for name, bank in data.recipe.treebanks.items()
        if bank.has("test")
    ]
    keep = data.recipe.keep_test_sentences
    leaks = []
    if data.recipe.corpus:
        folders = {"corpus": data.all_words}
        folders |= {f"part {name}": words for name, words in data.extra_words.items()}
        folders |= {f"monolingual {side}": words for side, words in data.monolingual_words.items()}
        for place, words in folders.items():
            counts, numbers = _find_leaks(place, _pairs_in(out / words.path, data), translated, keep)
            leaks += counts
            data.leaked_pairs[words.path] = numbers
    for name, bank in data.recipe.treebanks.items():
        if bank.has("train"):
            rows = _treebank_rows(data, name, "train", out)
            counts, numbers = _find_leaks(f"treebank {name}", rows, translated + parsed, keep)
            leaks += counts
            data.leaked_trees[name, "train"] = numbers
    fate = "kept, as the recipe asks" if keep else "left out of training"
    for leak in filter(itemgetter("leaked"), leaks):
        logger.info(
            "%(test_set)s: %(leaked)d of %(sentences)d sentences are in the %(found_in)s too: " + fate, leak
        )
    given = (
        [counts for counts in translated if counts.name in data.corpus.tests] if data.recipe.corpus else []
    )
    _separate_held_out_trees(data, given + parsed, out)
    return leaks


def _pairs_in(words: Path, data: DataPlan) -> Iterator[tuple[str, str]]:
    """The training pairs in a folder of words. For monolingual text, one side is empty."""
    files = (words / f"train.{lang}" for lang in data.langs)
    sources, targets = (read_lines(file) if file.exists() else iter(()) for file in files)
    if data.segmenters[1].tool == "reversible":
        targets = map(without_joiners, targets)
    return zip_longest(sources, targets, fillvalue="")


def _separate_held_out_trees(data: DataPlan, tests: Sequence[_HeldOut], out: Path) -> None:
    """Keep the treebanks' splits apart.

    A held-out `valid` takes no test sentence, and a held-out `test` takes no sentence of a given `valid`.
    """
    for name, bank in data.recipe.treebanks.items():
        if not bank.train:
            continue
        if bank.hold_out.get("valid"):
            _leave_out_trees(data, name, "valid", tests, out)
        elif bank.hold_out.get("test") and bank.valid:
            _leave_out_trees(data, name, "test", [_treebank_forms(data, name, "valid", out)], out)


def _leave_out_trees(data: DataPlan, name: str, split: Split, sets: Sequence[_HeldOut], out: Path) -> None:
    _, numbers = _find_leaks(name, _treebank_rows(data, name, split, out), sets, keep=False)
    if numbers:
        logger.info(
            "treebank %s: left %d trees out of %s, as another set has them", name, len(numbers), split
        )
    data.leaked_trees[name, split] = numbers


def _find_leaks(
    place: str, rows: Iterable[tuple[str, str]], sets: Sequence[_HeldOut], keep: bool
) -> tuple[list[Findings], list[int]]:
    """How many sentences of each set share a source or a target with `rows`, and the rows to remove."""
    sources, references = rows_by_sentence(
        rows,
        (form for held_out in sets for form, _ in held_out.sources),
        (form for held_out in sets for form, _ in held_out.references),
    )
    leaks = []
    removed: set[int] = set()
    for held_out in sets:
        matches = [(sentence, sources[form]) for form, sentence in held_out.sources]
        matches += [(sentence, references[form]) for form, sentence in held_out.references]
        leaked = {sentence for sentence, numbers in matches if numbers}
        rows_of_set = set() if keep else {number for _, numbers in matches for number in numbers}
        removed |= rows_of_set
        counts = {"sentences": held_out.size, "leaked": len(leaked), "removed": len(rows_of_set)}
        leaks.append({"test_set": held_out.name, "found_in": place, **counts})
    return leaks, sorted(removed)


def _plain_forms(name: str, folder: Path, data: DataPlan) -> _HeldOut:
    def forms(lines: Iterable[str | None], segmenter: Segmenter) -> list[tuple[str, int]]:
        return [(plain_form(segmenter.normalize(line)), number) for number, line in enumerate(lines) if line]

    sources, references = load_test_set(folder)
    targets = [form for reference in references for form in forms(reference, data.segmenters[1])]
    return _HeldOut(name, len(sources), forms(sources, data.source_reader), targets)


def _treebank_forms(data: DataPlan, name: str, split: Split, out: Path) -> _HeldOut:
    forms = [
        (plain_form(text), number) for number, text in enumerate(treebank_sentences(data, name, split, out))
    ]
    sides = ([], forms) if data.recipe.is_of_target(data.recipe.treebanks[name].scheme) else (forms, [])
    return _HeldOut(f"treebank {name}", len(forms), *sides)


def _treebank_rows(data: DataPlan, name: str, split: Split, out: Path) -> Iterator[tuple[str, str]]:
    is_target = data.recipe.is_of_target(data.recipe.treebanks[name].scheme)
    return (("", line) if is_target else (line, "") for line in treebank_sentences(data, name, split, out))


def treebank_sentences(data: DataPlan, name: str, split: Split, out: Path) -> Iterator[str]:
    return (" ".join(tree.words) for tree in read_any_trees(out / data.treebank_file(name, split).path))
