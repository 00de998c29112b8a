"""Words to subword models and a data-bin."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from fairseq_syntax.data.text_store import binarize_split, binarize_text, dictionary_subwords
from fairseq_syntax.runner.steps import stage
from fairseq_syntax.storage import staged
from fairseq_syntax.study.stages.corpus import Row, words_of_tree
from fairseq_syntax.text.escapes import PLACEHOLDERS
from fairseq_syntax.text.files import count_words, segment_lines
from fairseq_syntax.text.lines import write_lines
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import add_vocabulary, learn_subwords, load_subwords, vocabulary_for
from fairseq_syntax.text.test_sets import first_references, load_test_set
from fairseq_syntax.trees.conll import read_trees

_MOST_OWN_FACTOR = 10


@stage("data_bin.learn")
def learn(
    words: Path,
    size: int,
    out: Path,
    other_side: Path | None = None,
    any_text: bool | None = None,
    single_digits: bool | None = None,
    further: list[Path] | None = None,
) -> None:
    """Learn a subword model.

    The words of `further` files count too, but must not crowd out the user's corpus.
    """
    with staged(out) as draft:
        counts = count_words([words, other_side] if other_side else [words])
        if further:
            others = count_words(further)
            factor = min(max(1, others.total() // counts.total()), _MOST_OWN_FACTOR)
            counts = others + Counter({word: factor * count for word, count in counts.items()})
        learn_subwords(counts, size, draft, bool(any_text), bool(single_digits))


@stage("data_bin.copy_model")
def copy_model(model: Path, out: Path, dictionary: Path | None = None, words: Path | None = None) -> None:
    """Copy the user's subword model.

    BPE codes are made to keep to the `dictionary`, or to the one that the training `words` will make.
    """
    is_bpe = load_subwords(model).tool == "bpe"  # Its messages name the user's file.
    with staged(out) as draft:
        shutil.copyfile(model, draft)
        if is_bpe and dictionary:
            add_vocabulary(draft, dictionary_subwords(dictionary))
        elif is_bpe and words:
            add_vocabulary(draft, vocabulary_for(count_words([words]), draft))


@stage("data_bin.binarize")
def binarize(
    words: Path,
    langs: tuple[str, str],
    subwords: tuple[Path, Path],
    out: Path,
    raw_langs: list[str] | None = None,
    joined: bool | None = None,
    dictionaries: tuple[Path, Path] | None = None,
    placeholders: bool | None = None,
    further: list[list[Path]] | None = None,
) -> None:
    """Make the data-bin. The subword models of `raw_langs` take whole lines.

    `further` has each side's other files of words.
    """
    splits = {
        split: (words / f"{split}.{langs[0]}", words / f"{split}.{langs[1]}") for split in ("train", "valid")
    }
    models = [
        load_subwords(path, lang in (raw_langs or ())) for path, lang in zip(subwords, langs, strict=True)
    ]
    required = [
        [*model.all_subwords(), *model.encode(PLACEHOLDERS if placeholders else ())] for model in models
    ]
    for model, files, needed in zip(models, further or (), required, strict=False):
        if not model.all_subwords():
            needed += set(model.encode(list(count_words(files)))) - {"<unk>"}
    with staged(out) as draft:
        binarize_text(draft, langs, splits, bool(joined), dictionaries, required, models)


@stage("data_bin.add_part")
def add_part(
    words: Path,
    split: str,
    segmenters: tuple[Segmenter, Segmenter],
    subwords: tuple[Path, Path],
    data_bin: Path,
) -> None:
    source, target = (words / f"train.{side.lang}" for side in segmenters)
    _binarize_split(data_bin, split, (source, target), segmenters, subwords)


@stage("data_bin.add_test_set")
def add_test_set(
    test_set: Path,
    split: str,
    segmenters: tuple[Segmenter, Segmenter],
    subwords: tuple[Path, Path],
    data_bin: Path,
    trees: Path | None = None,
) -> None:
    """Add a test set for `fairseq-generate`, with its first reference as the target.

    Any `trees` give the source's words.
    """
    sources, references = load_test_set(test_set)
    if trees:
        parsed = read_trees(trees)
        sources = [words_of_tree(Row(line, "", next(parsed) if line else None)) for line in sources]
    words = segment_lines(sources, segmenters[0]), segment_lines(first_references(references), segmenters[1])
    add_split(data_bin, split, words, segmenters, subwords)


def add_split(
    data_bin: Path,
    split: str,
    words: tuple[Iterable[str], Iterable[str]],
    segmenters: tuple[Segmenter, Segmenter],
    subwords: tuple[Path, Path],
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        files = Path(scratch) / "source", Path(scratch) / "target"
        for path, lines in zip(files, words, strict=True):
            write_lines(path, lines)
        _binarize_split(data_bin, split, files, segmenters, subwords)


def _binarize_split(
    data_bin: Path,
    split: str,
    files: tuple[Path, Path],
    segmenters: tuple[Segmenter, Segmenter],
    subwords: tuple[Path, Path],
) -> None:
    models = [load_subwords(path, side.is_raw) for path, side in zip(subwords, segmenters, strict=True)]
    binarize_split(data_bin, (segmenters[0].lang, segmenters[1].lang), split, files, models)
