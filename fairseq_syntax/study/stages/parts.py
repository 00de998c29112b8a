"""Extra pairs and monolingual text, as folders of words in the form of the user's own corpus."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from fairseq_syntax.bitext.pair_check import line_fault
from fairseq_syntax.errors import InputError
from fairseq_syntax.recipes.sections import ParallelText
from fairseq_syntax.runner.steps import stage
from fairseq_syntax.storage import staged
from fairseq_syntax.study.stages.corpus import left_out_of, read_pairs, read_part, row_writer, write_words
from fairseq_syntax.study.stages.pair_check import Entry, check_language, leaving_out
from fairseq_syntax.text.aligned import read_sentences
from fairseq_syntax.text.entities import without_entities
from fairseq_syntax.text.files import segment_lines
from fairseq_syntax.text.languages import SAMPLE_LINES
from fairseq_syntax.text.lines import read_lines, squeeze, write_lines
from fairseq_syntax.text.segmenters import Segmenter, default_segmenter
from fairseq_syntax.text.splits import TRAIN
from fairseq_syntax.text.tokenization import detokenize, form_of
from fairseq_syntax.trees.corpus import is_usable

SIDES = "source", "target"


def _in_form_of(segmenter: Segmenter, sample: Sequence[str]) -> tuple[Segmenter, bool]:
    """Return a segmenter that splits `sample` as `segmenter` would, and whether to detokenise first."""
    form = form_of(sample, segmenter.lang)
    if segmenter.tool != "spaces":
        return segmenter, form == "tokenized"
    return replace(segmenter, tool=default_segmenter(segmenter.lang)) if form == "raw" else segmenter, False


@stage("parts.prepare_extra")
def prepare_extra(
    files: ParallelText,
    segmenters: tuple[Segmenter, Segmenter],
    max_words: int,
    out: Path,
    checked: Path | None = None,
) -> None:
    """Segment an extra part, without the pairs that the check in the folder `checked` has left out."""
    langs = segmenters[0].lang, segmenters[1].lang
    sample = list(islice(read_pairs(files, langs), SAMPLE_LINES))
    source, target = (_in_form_of(segmenters[side], [pair[side] for pair in sample]) for side in (0, 1))
    if files.trees:  # They spell the source as it is written, and decide its words.
        source = segmenters[0], False
    if files.detokenize is None:
        tokenized = [
            side for side, (_, is_tokenized) in zip(SIDES, (source, target), strict=True) if is_tokenized
        ]
        files = files.model_copy(update={"detokenize": tokenized})
    with staged(out) as draft:
        raw = draft.with_name("raw")
        with row_writer(raw, TRAIN, langs, bool(files.trees)) as write:
            rows = read_part(files, segmenters[0], langs)
            for row, is_left_out in zip(rows, left_out_of(checked), strict=False):
                if not is_left_out:
                    write(row)
        write_words(raw, TRAIN, (source[0], target[0]), max_words, draft, files.files[0].name)


def read_monolingual(file: Path, encoding: str) -> Iterator[str]:
    return without_entities(map(squeeze, read_sentences(file, encoding)), file)


@stage("parts.check_monolingual")
def check_monolingual(
    files: Sequence[Path], encoding: str, side: str, lang: str, table: Path, out: Path
) -> None:
    for file in files:
        check_language(list(islice(read_monolingual(file, encoding), SAMPLE_LINES)), lang, file, side)
    lines = (
        (file, *numbered) for file in files for numbered in enumerate(read_monolingual(file, encoding), 1)
    )
    with leaving_out(table, out) as judge:
        for number, (file, line, text) in enumerate(lines):
            if text:
                pair = (text, "") if side == "source" else ("", text)
                judge(Entry(number, file, line, pair), line_fault(text, lang))


@stage("parts.prepare_monolingual")
def prepare_monolingual(
    files: Sequence[Path],
    encoding: str,
    segmenter: Segmenter,
    max_words: int,
    out: Path,
    checked: Path | None = None,
) -> None:
    """Segment monolingual text into `out/train.LANG`."""
    left_out = left_out_of(checked)

    def words(file: Path) -> Iterator[str]:
        file_segmenter, is_tokenized = _in_form_of(
            segmenter, list(islice(read_monolingual(file, encoding), SAMPLE_LINES))
        )
        lines = (line for line in read_monolingual(file, encoding) if not next(left_out))
        return segment_lines(
            (detokenize(line, file_segmenter.lang) if is_tokenized else line for line in lines),
            file_segmenter,
        )

    with staged(out) as draft:
        path = draft / f"{TRAIN}.{segmenter.lang}"
        write_lines(
            path,
            (line for file in files for line in words(file) if is_usable(line, max_words, segmenter.is_raw)),
        )
        if not path.stat().st_size:
            raise InputError(f"{files[0]}: no line has text of at most {max_words} words")


@stage("parts.remove_lines")
def remove_lines(words: Path, lang: str, numbers: Sequence[int], out: Path) -> None:
    """Like `corpus.remove_pairs`, for monolingual text."""
    removed = set(numbers)
    with staged(out) as draft:
        lines = enumerate(read_lines(words / f"{TRAIN}.{lang}"))
        write_lines(draft / f"{TRAIN}.{lang}", (line for number, line in lines if number not in removed))
        if not (draft / f"{TRAIN}.{lang}").stat().st_size:
            raise InputError(f"all monolingual text in {lang} is in a validation or test set")
