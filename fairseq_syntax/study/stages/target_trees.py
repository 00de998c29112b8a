"""A data-bin whose targets have their trees' brackets."""

import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from fairseq_syntax.bitext.target_trees import is_bracket, with_brackets, without_brackets
from fairseq_syntax.data.text_store import binarize_split
from fairseq_syntax.errors import InputError
from fairseq_syntax.runner.steps import stage
from fairseq_syntax.storage import staged
from fairseq_syntax.text.files import subword_lines
from fairseq_syntax.text.joiners import without_joiners
from fairseq_syntax.text.lines import read_lines, write_lines, zip_counted
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import load_subwords
from fairseq_syntax.trees.files import read_any_trees


@stage("target_trees.remove_joiners")
def remove_joiners(words: Path, lang: str, out: Path) -> None:
    """The target's words as a parser knows them."""
    with staged(out) as draft:
        for name in (f"train.{lang}", f"valid.{lang}"):
            write_lines(draft / name, map(without_joiners, read_lines(words / name)))


@stage("target_trees.add_brackets")
def add_brackets(
    words: Path,
    trees: Path,
    data_bin: Path,
    segmenters: tuple[Segmenter, Segmenter],
    subwords: tuple[Path, Path],
    max_positions: int,
    out: Path,
) -> None:
    """`out` has the dictionaries of `data_bin`, with the brackets after the target's subwords.

    A target that its brackets would take past `max_positions` goes without them.
    """
    source, target = segmenters
    model = load_subwords(subwords[1])
    entries = list(read_lines(data_bin / f"dict.{target.lang}.txt"))
    if taken := [entry for entry in entries if is_bracket(entry.partition(" ")[0])]:
        raise InputError(
            f"the target has the subword {taken[0].split()[0]}, which target_tree keeps for itself"
        )
    brackets: Counter[str] = Counter()

    def targets(split: str) -> Iterator[str]:
        (path,) = trees.glob(f"{split}.*")
        lines = read_lines(words / f"{split}.{target.lang}")
        for line, tree in zip_counted(lines, read_any_trees(path), "targets", "trees"):
            symbols = with_brackets(tree, model.split(line.split()))
            if len(symbols) >= max_positions:
                symbols = without_brackets(symbols)
            brackets.update(filter(is_bracket, symbols))
            yield " ".join(symbols)

    with staged(out) as draft:
        draft.mkdir()
        files = {}
        for split in ("train", "valid"):
            files[split] = draft.with_name(f"{split}.source"), draft.with_name(f"{split}.target")
            text = read_lines(words / f"{split}.{source.lang}")
            write_lines(files[split][0], subword_lines(text, subwords[0], raw=source.is_raw))
            write_lines(files[split][1], targets(split))
        shutil.copyfile(data_bin / f"dict.{source.lang}.txt", draft / f"dict.{source.lang}.txt")
        added = (f"{symbol} {count}" for symbol, count in sorted(brackets.items()))
        write_lines(draft / f"dict.{target.lang}.txt", [*entries, *added])
        for split, pair in files.items():
            binarize_split(draft, (source.lang, target.lang), split, pair)
