"""Raw parallel text and test sets to clean, segmented splits.

A folder of words holds `SPLIT.LANG` for train and valid, and `SPLIT.conllu` where the user gave trees.
That of a further part has no valid.
"""

import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from fairseq_syntax.errors import InputError
from fairseq_syntax.recipes.sections import Corpus, Pairs, ParallelText, TestSet
from fairseq_syntax.runner.steps import stage
from fairseq_syntax.storage import staged, text_writer
from fairseq_syntax.study.records import LEFT_OUT_NUMBERS
from fairseq_syntax.study.test_parts import chosen_lines, copy_annotations, within_lines
from fairseq_syntax.text.aligned import Pair
from fairseq_syntax.text.corpus import read_corpus
from fairseq_syntax.text.entities import without_entities
from fairseq_syntax.text.files import segment_lines
from fairseq_syntax.text.forms import CorpusFormat
from fairseq_syntax.text.joiners import without_joiners
from fairseq_syntax.text.languages import simplify
from fairseq_syntax.text.lines import read_lines, write_lines
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.splits import TRAIN, draw, hold_out
from fairseq_syntax.text.test_sets import (
    References,
    first_references,
    read_references,
    read_source,
    save_test_set,
)
from fairseq_syntax.text.tokenization import detokenize
from fairseq_syntax.trees.conll import format_tree, read_trees
from fairseq_syntax.trees.corpus import CorpusFiles, clean_corpus, longest_word, with_trees
from fairseq_syntax.trees.tree import Tree

logger = logging.getLogger(__name__)


class Row(NamedTuple):
    source: str
    target: str
    tree: Tree | None


def split_files(folder: Path, split: str, langs: tuple[str, str]) -> CorpusFiles:
    trees = folder / f"{split}.conllu"
    return CorpusFiles(
        folder / f"{split}.{langs[0]}", folder / f"{split}.{langs[1]}", trees if trees.exists() else None
    )


def splits_in(folder: Path, lang: str) -> list[str]:
    return [split for split in (TRAIN, "valid") if (folder / f"{split}.{lang}").exists()]


def left_out_of(checked: Path | None) -> Iterator[bool]:
    """For each line in turn, without end: whether the check in that folder has left it out."""
    done = 0
    for number in map(int, read_lines(checked / LEFT_OUT_NUMBERS) if checked else ()):
        yield from repeat(False, number - done)
        yield True
        done = number + 1
    yield from repeat(False)


# Revision 2 reads headers, ids, entities, escapes, XLIFF and JSON rightly, and simplifies drawn references.
@stage("corpus.prepare", revision=2)
def prepare(
    corpus: Corpus,
    segmenters: tuple[Segmenter, Segmenter],
    out: Path,
    avoided: Sequence[int] | None = None,
    checked: Path | None = None,
) -> None:
    """Write the words to `out`, and each held-out split, raw, as a test set in `out/held-out`.

    No pair is held out that is linked to a sentence with an `avoided` fingerprint.
    What the check in the folder `checked` has left out is in no split.
    """
    source = segmenters[0]
    langs = source.lang, segmenters[1].lang
    with staged(out) as draft:
        raw = draft.with_name("raw")
        if corpus.valid:
            write_valid_set(corpus.valid, source, langs, raw, draft)
        _write_splits(corpus, source, langs, avoided or (), checked, raw)
        for name in corpus.hold_out:
            rows = list(stored_rows(split_files(raw, name, langs)))
            if not rows:
                raise InputError(f"the check left out every pair that was drawn for {name}: hold out more")
            references = [simplify(row.target) if segmenters[1].simplify else row.target for row in rows]
            save_test_set(draft / "held-out" / name, _test_sources(rows, source), [list(references)])
        for split in (TRAIN, "valid"):
            write_words(raw, split, segmenters, corpus.max_words, draft)


def write_valid_set(
    files: TestSet, segmenter: Segmenter, langs: tuple[str, str], raw: Path, out: Path
) -> None:
    """As a test set under `out`, and as a split in the folder `raw`."""
    rows, references = read_test_set(files, langs, segmenter)
    save_test_set(out / "held-out/valid", _test_sources(rows, segmenter), references)
    with row_writer(raw, "valid", langs, bool(files.trees)) as write:
        for row in rows:
            write(row)


def write_words(
    raw: Path, split: str, segmenters: tuple[Segmenter, Segmenter], max_words: int, out: Path, name: str = ""
) -> None:
    """Segment and clean one split of the folder `raw`. Given trees decide the source's words."""
    source, target = segmenters
    langs = source.lang, target.lang
    given = split_files(raw, split, langs)
    words = split_files(raw / "words", split, langs)._replace(trees=given.trees)
    if given.trees and not source.is_raw:
        write_lines(words.source, map(words_of_tree, stored_rows(given)))
    else:
        write_lines(words.source, segment_lines(read_lines(given.source), source))
    write_lines(words.target, segment_lines(read_lines(given.target), target))
    clean_words(words, out, split, langs, max_words, source.is_raw or target.is_raw, name)


def clean_words(
    words: CorpusFiles,
    out: Path,
    split: str,
    langs: tuple[str, str],
    max_words: int,
    is_raw: bool = False,
    name: str = "",
) -> None:
    """Copy a split's usable pairs to `out`. The log calls them by their `name`, or else by their split."""
    kept = split_files(out, split, langs)._replace(trees=words.trees and out / f"{split}.conllu")
    clean_corpus(words, kept, max_words, name=name or split, max_word_chars=longest_word(max_words, is_raw))


def read_part(part: ParallelText, segmenter: Segmenter, langs: tuple[str, str]) -> Iterator[Row]:
    """One part of the training data, raw."""
    rows = _with_trees(read_pairs(part, langs), part.files[0], part.trees, str(part.encoding), segmenter)
    return within_lines(rows, part.lines, part.files[0])


def pairs_to_draw(corpus: Corpus, segmenter: Segmenter, langs: tuple[str, str]) -> Iterator[Pair]:
    """The training data as `hold_out` compares it."""
    for part in corpus.train:
        for source, target in within_lines(read_pairs(part, langs), part.lines, part.files[0]):
            yield segmenter.normalize(source), target


def read_pairs(part: ParallelText, langs: tuple[str, str]) -> Iterator[Pair]:
    form: CorpusFormat | None = part.format
    if part.jsonl:
        form = "jsonl"
    elif part.tsv:
        form = "csv" if ".csv" in map(str.lower, part.tsv.suffixes) else "tsv"
    pairs = read_corpus(
        part.files,
        langs,
        format=form,
        # Unless the recipe gives them, a header row may name the columns.
        columns=part.columns if "columns" in part.model_fields_set else None,
        keys=part.keys,
        skip_rows=part.skip_rows,
        quoted=part.quoted,
        delimiter=part.delimiter,
        encoding=str(part.encoding),
        source_has_trees=bool(part.trees),
    )
    if not part.detokenize:
        return pairs
    return (
        (_plain(source, "source", part, langs), _plain(target, "target", part, langs))
        for source, target in pairs
    )


def _plain(line: str, side: str, files: Pairs, langs: tuple[str, str] | None) -> str:
    return detokenize(line, langs[side == "target"]) if langs and side in (files.detokenize or ()) else line


def read_test_set(
    files: TestSet, langs: tuple[str, str] | None, segmenter: Segmenter | None = None
) -> tuple[list[Row], References]:
    """Read a test set as rows with the first reference, and as all its references.

    `detokenize` and a file with both sides need `langs`. Trees need `segmenter`.
    """
    encoding = str(files.encoding)
    source = read_source(files.source, files.references, encoding, langs)
    references = read_references(files.references, source, encoding, files.references_per_segment, langs)
    if not any(map(any, references)):
        raise InputError(f"every reference of {files.source} is empty")
    sources = source.texts if files.trees else without_entities(source.texts, files.source)
    name = f"a reference of {files.source}"
    references = [
        [
            _plain(text, "target", files, langs) or None
            for text in without_entities((text or "" for text in texts), name)
        ]
        for texts in references
    ]
    sources = (_plain(text, "source", files, langs) for text in sources)
    pairs = zip(sources, first_references(references), strict=True)
    rows = list(_with_trees(pairs, files.source, files.trees, encoding, segmenter))
    lines = chosen_lines(files, len(rows))
    return [rows[line] for line in lines], [[texts[line] for line in lines] for texts in references]


def _with_trees(
    pairs: Iterator[tuple[str, str]],
    text: Path,
    trees: Path | None,
    encoding: str,
    segmenter: Segmenter | None,
) -> Iterator[Row]:
    """Add any trees to the pairs, with their words in the script and case that the model sees."""
    split = segmenter.split if segmenter else str.split
    for source, target, tree in with_trees(pairs, text, trees, encoding, split):
        if tree and segmenter:
            tree = replace(tree, words=[segmenter.normalize(word).replace(" ", "") for word in tree.words])
        yield Row(source, target, tree)


def words_of_tree(row: Row) -> str:
    return " ".join(row.tree.words) if row.tree else ""


def _test_sources(rows: Sequence[Row], segmenter: Segmenter | None) -> list[str]:
    """What a model is given to translate. One that takes segmented text gets the words of the trees."""
    takes_words = segmenter is not None and segmenter.tool == "spaces"
    return [words_of_tree(row) if row.tree and takes_words else row.source for row in rows]


def stored_rows(files: CorpusFiles) -> Iterator[Row]:
    """Read a split back as rows. An empty source has no tree."""
    trees = read_trees(files.trees) if files.trees else iter(())
    for source, target in zip(read_lines(files.source), read_lines(files.target), strict=True):
        yield Row(source, target, next(trees, None) if source else None)


@contextmanager
def row_writer(
    folder: Path, split: str, langs: tuple[str, str], has_trees: bool
) -> Iterator[Callable[[Row], None]]:
    with ExitStack() as stack:
        sources, targets = (stack.enter_context(text_writer(folder / f"{split}.{lang}")) for lang in langs)
        if has_trees:
            trees = stack.enter_context(text_writer(folder / f"{split}.conllu"))

        def write(row: Row) -> None:
            sources.write(f"{row.source}\n")
            targets.write(f"{row.target}\n")
            if row.tree:
                trees.write(format_tree(row.tree))

        yield write


def _write_splits(
    corpus: Corpus,
    segmenter: Segmenter,
    langs: tuple[str, str],
    avoided: Sequence[int],
    checked: Path | None,
    out: Path,
) -> None:
    rows = (row for part in corpus.train for row in read_part(part, segmenter, langs))
    sizes: dict[str, int] = dict(sorted(corpus.hold_out.items()))
    splits = hold_out(pairs_to_draw(corpus, segmenter, langs), sizes, avoided) if sizes else repeat(TRAIN)
    repeats = 0
    with ExitStack() as stack:
        writers = {
            split: stack.enter_context(row_writer(out, split, langs, corpus.has_trees))
            for split in (TRAIN, *sizes)
        }
        for row, split, is_left_out in zip(rows, splits, left_out_of(checked), strict=False):
            if split is None:
                repeats += 1
            elif not is_left_out:
                writers[split](row)
    if repeats:
        logger.info("held-out splits: dropped %d repeated pairs", repeats)


# Revision 2 reads references in JSON or between tabs, and leaves out the test suites of WMT's XML.
@stage("corpus.copy_test_set", revision=2)
def copy_test_set(
    files: TestSet, out: Path, segmenter: Segmenter | None = None, langs: tuple[str, str] | None = None
) -> None:
    rows, references = read_test_set(files, langs, segmenter)
    with staged(out) as draft:
        save_test_set(draft, _test_sources(rows, segmenter), references)
        copy_annotations(files, langs, draft)


@stage("corpus.take_fraction")
def take_fraction(words: Path, langs: tuple[str, str], fraction: float, out: Path) -> None:
    """Keep a random share of the training pairs. A smaller share lies within every larger one."""
    rows = stored_rows(split_files(words, TRAIN, langs))
    drawn = (row for row in rows if draw(row.source + row.target, "fraction") < fraction)
    kept = _replace_training(words, langs, drawn, out, f"a fraction of {fraction:g} leaves no training pair")
    logger.info("train: a fraction of %g is %d pairs", fraction, kept)


@stage("corpus.remove_joiners")
def remove_joiners(words: Path, lang: str, out: Path) -> None:
    """Write the target's words without joiners, as a parser knows them."""
    with staged(out) as draft:
        for name in (f"train.{lang}", f"valid.{lang}"):
            write_lines(draft / name, map(without_joiners, read_lines(words / name)))


@stage("corpus.remove_pairs")
def remove_pairs(words: Path, langs: tuple[str, str], numbers: Sequence[int], out: Path) -> None:
    """Leave out the training pairs with these `numbers`, which count from 0."""
    removed = set(numbers)
    rows = stored_rows(split_files(words, TRAIN, langs))
    others = (row for number, row in enumerate(rows) if number not in removed)
    cause = "every training pair is in a validation or test set; keep_test_sentences: true trains on them"
    _replace_training(words, langs, others, out, cause)


def _replace_training(
    words: Path, langs: tuple[str, str], rows: Iterator[Row], out: Path, if_empty: str
) -> int:
    """Copy the folder `words` with `rows` as its training pairs, and count those."""
    count = 0
    with (
        staged(out) as draft,
        row_writer(draft, TRAIN, langs, bool(split_files(words, TRAIN, langs).trees)) as write,
    ):
        for row in rows:
            write(row)
            count += 1
        if not count:
            raise InputError(if_empty)
        for path in words.glob("valid.*"):
            shutil.copyfile(path, draft / path.name)
    return count
