"""Sequence-level distillation (Kim and Rush, 2016): a data-bin whose training targets are a teacher's."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from fairseq_syntax.data.text_store import binarize_split
from fairseq_syntax.inference.translator import WINDOW, Options, Translator
from fairseq_syntax.parsers.outside.settings import ParserCommand
from fairseq_syntax.runner.steps import stage
from fairseq_syntax.storage import staged
from fairseq_syntax.text.files import subword_lines
from fairseq_syntax.text.lines import read_lines, write_lines
from fairseq_syntax.text.parallel import chunked


@stage("distillation.distil")
def distil(
    teacher: Path,
    words: Path,
    data_bin: Path,
    langs: tuple[str, str],
    out: Path,
    command: ParserCommand | None = None,
) -> None:
    """`out` has the dictionaries and the validation pairs of `data_bin`."""
    translator = Translator(teacher, command=command)
    reader = translator.reader
    text = words / f"train.{langs[0]}"

    def targets() -> Iterator[str]:
        for lines in chunked(enumerate(read_lines(text), 1), WINDOW):
            for parts in translator.search_lines(reader.prepare(lines, segmented=True), Options()):
                yield " ".join(subword for (best,) in parts for subword in best.subwords)

    with staged(out) as draft:
        draft.mkdir()
        for path in (*data_bin.glob("dict.*.txt"), *data_bin.glob("valid.*")):
            shutil.copyfile(path, draft / path.name)
        files = draft.with_name("source"), draft.with_name("target")
        write_lines(
            files[0], subword_lines(read_lines(text), reader.subwords.path, raw=reader.segmenter.is_raw)
        )
        write_lines(files[1], targets())
        binarize_split(draft, langs, "train", files)
