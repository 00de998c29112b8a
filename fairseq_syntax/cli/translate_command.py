"""Translating with a model folder, and scoring given translations."""

import json
import math
import sys
from argparse import Namespace
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from fairseq_syntax.cli import arguments
from fairseq_syntax.cli.arguments import Commands, add_command, finite, positive
from fairseq_syntax.cli.output import emit_lines
from fairseq_syntax.errors import InputError
from fairseq_syntax.text.glossary import read_glossary
from fairseq_syntax.text.lines import STDIN, different_counts, trim_blank_end
from fairseq_syntax.text.parallel import chunked
from fairseq_syntax.text.streams import is_pipe, source_batches
from fairseq_syntax.text.test_sets import read_side

if TYPE_CHECKING:
    from fairseq_syntax.inference.documents import DocumentTranslator
    from fairseq_syntax.inference.translator import Translation


def register(commands: Commands) -> None:
    parser = add_command(commands, "translate", translate)
    parser.add_argument("models", type=Path, nargs="+", metavar="MODEL_DIR", help="several form an ensemble")
    arguments.add_running(parser)
    parser.add_argument("--beam", type=positive, help="default: the model folder's")
    parser.add_argument("--lenpen", type=finite, help="length penalty (default: the model folder's)")
    task = parser.add_mutually_exclusive_group()
    task.add_argument(
        "--nbest", type=positive, metavar="N", help="write N lines for each: its number, a score and the text"
    )
    task.add_argument(
        "--score-reference", type=Path, metavar="FILE", help="write the scores of these translations"
    )
    parser.add_argument("--json", action="store_true", help="write JSON Lines, with scores")
    parser.add_argument("--keep-segments", action="store_true", help="do not split lines into sentences")
    parser.add_argument(
        "--glossary", type=Path, metavar="FILE", help="a table of source terms and the translations to use"
    )
    parser.add_argument(
        "--model-only", action="store_true", help="give the model each line as it is, and check nothing"
    )
    parser.add_argument("--min-length", type=positive, default=1, metavar="N", help="subwords a sentence")
    parser.add_argument(
        "--max-length", type=positive, metavar="N", help="default: about 3 times the source's"
    )
    parser.add_argument(
        "--batch-size", type=positive, metavar="N", help="sentences (default: by their length)"
    )
    parser.add_argument("--threads", type=positive, metavar="N", help="on a CPU (default: one for each core)")


def translate(args: Namespace) -> None:
    """Translate raw text: one line out for each line, or SGML or XML segment, in."""
    from fairseq_syntax.inference.documents import DocumentTranslator
    from fairseq_syntax.inference.engine import Resources
    from fairseq_syntax.inference.translator import WINDOW, Options, Translator

    options = Options(
        args.beam,
        args.lenpen,
        args.nbest or 1,
        args.min_length,
        args.max_length,
        args.keep_segments,
        args.model_only,
    )
    if args.input != STDIN and not args.input.exists():
        raise InputError(f"{args.input}: No such file or directory")
    if args.glossary and args.score_reference:
        raise InputError("--glossary changes translations, and --score-reference makes none")
    resources = Resources(args.device, args.threads, args.batch_size)
    command = arguments.parser_command_from(args)
    translator = DocumentTranslator(Translator(*args.models, resources=resources, command=command))
    batches = source_batches(args.input, args.encoding, WINDOW)
    if args.score_reference:
        given = read_side(args.score_reference, "hypothesis", args.encoding).texts
        names = f"lines in {args.input}", f"in {args.score_reference}"
        pairs = _paired(chain.from_iterable(batches), given, names)
        lines = (_score_line(score, args.json) for score in translator.score(chunked(pairs, WINDOW)))
    else:
        glossary = read_glossary(args.glossary, translator.langs, args.encoding) if args.glossary else []
        found = enumerate(translator.translate(batches, options, glossary), 1)
        lines = (line for number, best in found for line in _translation_lines(number, best, args))
    emit_lines(_with_progress(lines, translator, args), args.output, live=is_pipe(args.input))


def _paired(sources: Iterator[str], given: list[str], names: tuple[str, str]) -> Iterator[tuple[str, str]]:
    """Blank lines at the end of either file do not count, unless they have a line of the other."""
    count = 0
    for count, source in enumerate(sources, 1):
        if count > len(given) and source.strip():
            raise different_counts(
                f"{count + sum(1 for _ in sources)} {names[0]}", f"{len(given)} {names[1]}"
            )
        yield source, given[count - 1] if count <= len(given) else ""
    if len(trim_blank_end(given, count)) > count:
        raise different_counts(f"{count} {names[0]}", f"{len(given)} {names[1]}")


def _score_line(score: float, as_json: bool) -> str:
    return json.dumps({"score": score if math.isfinite(score) else None}) if as_json else f"{score:.6f}"


def _translation_lines(number: int, best: list["Translation"], args: Namespace) -> list[str]:
    if args.json:
        return [json.dumps({"translations": [found._asdict() for found in best]}, ensure_ascii=False)]
    return [f"{number}\t{found.score:.6f}\t{found.text}" for found in best] if args.nbest else [best[0].text]


def _with_progress(lines: Iterator[str], translator: "DocumentTranslator", args: Namespace) -> Iterator[str]:
    """A bar on a terminal, for a file. It is gone before standard output is written."""
    if not sys.stderr.isatty() or is_pipe(args.input):
        yield from lines
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    total = None if args.input == STDIN else sum(map(len, source_batches(args.input, args.encoding, 1000)))
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("lines", total=total)
        translator.on_progress = lambda count: bar.advance(task, count)
        yield from lines
