"""Words to subword models and a data-bin."""

import tempfile
from pathlib import Path

from fairseq_syntax.data.text_store import binarize_split, binarize_text
from fairseq_syntax.storage import staged
from fairseq_syntax.study.stages.corpus import split_files
from fairseq_syntax.text.files import count_words, segment_lines, subword_lines
from fairseq_syntax.text.lines import read_lines, write_lines
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import learn_subwords
from fairseq_syntax.text.test_sets import first_references, load_test_set


def learn(words: Path, size: int, out: Path) -> None:
    learn_subwords(count_words([words]), size, out)


def binarize(words: Path, langs: tuple[str, str], subwords: tuple[Path, Path], out: Path) -> None:
    with staged(out) as draft, tempfile.TemporaryDirectory(dir=draft.parent) as scratch:
        splits = {split: split_files(Path(scratch), split, langs)[:2] for split in ("train", "valid")}
        for files in splits.values():
            for path, model in zip(files, subwords, strict=True):
                write_lines(path, subword_lines(read_lines(words / path.name), model))
        binarize_text(draft, langs, splits)


def add_test_set(
    test_set: Path,
    split: str,
    segmenters: tuple[Segmenter, Segmenter],
    subwords: tuple[Path, Path],
    data_bin: Path,
) -> None:
    """For `fairseq-generate`, with the first reference as the target."""
    sources, references = load_test_set(test_set)
    langs = segmenters[0].lang, segmenters[1].lang
    with tempfile.TemporaryDirectory() as scratch:
        files = split_files(Path(scratch), split, langs)[:2]
        sides = zip(files, (sources, first_references(references)), segmenters, subwords, strict=True)
        for path, lines, segmenter, model in sides:
            write_lines(path, subword_lines(segment_lines(lines, segmenter), model))
        binarize_split(data_bin, langs, split, files)
