"""Raw parallel text and test sets to clean, segmented splits.

A folder of words holds `SPLIT.LANG` for train and valid, and `SPLIT.conllu` where the user gave trees.
"""

import logging
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import repeat
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.recipes.schema import Corpus, ParallelText, TestSet
from fairseq_syntax.storage import staged, text_writer
from fairseq_syntax.text.corpus import read_aligned, read_jsonl, read_tsv
from fairseq_syntax.text.files import segment_lines
from fairseq_syntax.text.lines import read_lines, write_lines
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.splits import TRAIN, draw, fingerprint, hold_out
from fairseq_syntax.text.test_sets import (
    References,
    first_references,
    load_test_set,
    read_references,
    read_side,
    save_test_set,
)
from fairseq_syntax.trees.cleaning import CorpusFiles, clean_corpus, with_trees
from fairseq_syntax.trees.conll import format_tree, read_trees
from fairseq_syntax.trees.tree import Tree

logger = logging.getLogger(__name__)


def split_files(folder: Path, split: str, langs: tuple[str, str]) -> CorpusFiles:
    trees = folder / f"{split}.conllu"
    return CorpusFiles(
        folder / f"{split}.{langs[0]}", folder / f"{split}.{langs[1]}", trees if trees.exists() else None
    )


def prepare(corpus: Corpus, segmenters: tuple[Segmenter, Segmenter], out: Path) -> None:
    """Write the words to `out`, and each held-out split, raw, as a test set in `out/held-out`."""
    langs = segmenters[0].lang, segmenters[1].lang
    with staged(out) as draft, tempfile.TemporaryDirectory(dir=draft.parent) as scratch:
        raw, words = Path(scratch) / "raw", Path(scratch) / "words"
        if corpus.valid:
            sources, references = _read_test_set(corpus.valid)
            save_test_set(draft / "held-out" / "valid", sources, references)
            write_lines(raw / f"valid.{langs[0]}", sources)
            write_lines(raw / f"valid.{langs[1]}", first_references(references))
        _write_splits(corpus, segmenters[0], langs, raw)
        for name in corpus.hold_out:
            source, target, _ = split_files(raw, name, langs)
            save_test_set(draft / "held-out" / name, list(read_lines(source)), [list(read_lines(target))])
        for split in (TRAIN, "valid"):
            given, segmented = split_files(raw, split, langs), split_files(words, split, langs)
            write_lines(segmented.source, _source_words(given, segmenters[0]))
            write_lines(segmented.target, segment_lines(read_lines(given.target), segmenters[1]))
            kept = split_files(draft, split, langs)._replace(trees=given.trees and draft / given.trees.name)
            clean_corpus(segmented._replace(trees=given.trees), kept, corpus.max_words, name=split)


def _rows(part: ParallelText) -> Iterator[tuple[str, str, Tree | None]]:
    encoding, text = str(part.encoding), part.tsv or part.jsonl or part.source
    assert text
    if part.target:
        pairs = read_aligned(text, part.target, encoding)
    else:
        pairs = (
            read_jsonl(text, *part.keys, encoding) if part.keys else read_tsv(text, *part.columns, encoding)
        )
    return with_trees(pairs, text, part.trees, encoding)


def _write_splits(corpus: Corpus, segmenter: Segmenter, langs: tuple[str, str], out: Path) -> None:
    def rows() -> Iterator[tuple[str, str, Tree | None]]:
        return (row for part in corpus.train for row in _rows(part))

    sizes: dict[str, int] = dict(sorted(corpus.hold_out.items()))
    pairs = ((segmenter.normalize(source), target) for source, target, _ in rows())
    splits = hold_out(pairs, sizes) if sizes else repeat(TRAIN)
    suffixes = [*langs, *["conllu"] * bool(corpus.train[0].trees)]
    with ExitStack() as stack:
        streams = {
            split: [stack.enter_context(text_writer(out / f"{split}.{suffix}")) for suffix in suffixes]
            for split in (TRAIN, *sizes)
        }
        repeats = 0
        for (source, target, tree), split in zip(rows(), splits, strict=False):
            if split is None:
                repeats += 1
                continue
            streams[split][0].write(f"{source}\n")
            streams[split][1].write(f"{target}\n")
            if tree:
                words = [segmenter.normalize(word).replace(" ", "") for word in tree.words]
                streams[split][2].write(format_tree(replace(tree, words=words)))
    if repeats:
        logger.info("held-out splits: dropped %d repeated pairs", repeats)


def _source_words(files: CorpusFiles, segmenter: Segmenter) -> Iterator[str]:
    """Given trees decide the word boundaries."""
    if not files.trees:
        return segment_lines(read_lines(files.source), segmenter)
    trees = read_trees(files.trees)
    return (" ".join(next(trees).words) if line else "" for line in read_lines(files.source))


def take_fraction(words: Path, langs: tuple[str, str], fraction: float, out: Path) -> None:
    """A random share of the training pairs. A smaller share lies within every larger one."""
    files = split_files(words, TRAIN, langs)
    with staged(out) as draft, ExitStack() as stack:
        streams = [stack.enter_context(text_writer(draft / path.name)) for path in files if path]
        trees = read_trees(files.trees) if files.trees else repeat(None)
        kept = 0
        for source, target, tree in zip(
            read_lines(files.source), read_lines(files.target), trees, strict=False
        ):
            if draw(source + target, "fraction") < fraction:
                kept += 1
                streams[0].write(f"{source}\n")
                streams[1].write(f"{target}\n")
                if tree:
                    streams[2].write(format_tree(tree))
        if not kept:
            raise InputError(f"a fraction of {fraction:g} leaves no training pair")
        for path in filter(None, split_files(words, "valid", langs)):
            shutil.copyfile(path, draft / path.name)
    logger.info("train: a fraction of %g is %d pairs", fraction, kept)


def _read_test_set(files: TestSet) -> tuple[list[str], References]:
    source = read_side(files.source, "source", str(files.encoding))
    references = read_references(files.references, source, str(files.encoding), files.references_per_segment)
    if not any(map(any, references)):
        raise InputError(f"every reference of {files.source} is empty")
    return source.texts, references


def copy_test_set(files: TestSet, out: Path) -> None:
    save_test_set(out, *_read_test_set(files))


def count_overlap(test_sets: dict[str, Path], training_source: Path, segmenter: Segmenter, out: Path) -> None:
    """Warn of test sentences that are in the training text, since they raise every score."""
    sentences = {name: load_test_set(folder)[0] for name, folder in test_sets.items()}
    prints = {
        name: [fingerprint(segmenter.normalize(s)) for s in texts if s] for name, texts in sentences.items()
    }
    seen = set().union(*prints.values()).intersection(map(fingerprint, read_lines(training_source)))
    counts = {name: sum(mark in seen for mark in marks) for name, marks in prints.items()}
    for name, count in counts.items():
        if count:
            logger.warning(
                "%s: %d of %d sentences are in the training text too", name, count, len(prints[name])
            )
    write_lines(out, (f"{name}\t{count}" for name, count in counts.items()))
