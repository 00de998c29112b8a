"""Arguments that several subcommands share."""

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from fairseq_syntax.cli.remedies import for_command
from fairseq_syntax.errors import InputError
from fairseq_syntax.text.lines import STDIN
from fairseq_syntax.text.segmenters import FullWidth, Segmenter, SegmenterName, default_segmenter

if TYPE_CHECKING:
    from fairseq_syntax.parsers.outside.settings import ParserCommand

Commands = Any  # What `add_subparsers` returns, which has no public type.


def add_command(commands: Commands, name: str, run: Callable[[Namespace], None]) -> ArgumentParser:
    """The docstring of `run` is the help; its first line stands in the list of commands."""
    parser = commands.add_parser(name, description=run.__doc__)

    def command(args: Namespace) -> None:
        try:
            run(args)
        except InputError as error:
            raise InputError(for_command(name, str(error), args)) from None

    parser.set_defaults(command=command)
    return parser


def positive(text: str) -> int:
    if (value := int(text)) < 1:
        raise ArgumentTypeError(f"must be 1 or more, not {text}")
    return value


def finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ArgumentTypeError(f"must be a finite number, not {text}")
    return value


def probability(text: str) -> float:
    if not 0 <= (value := float(text)) <= 1:
        raise ArgumentTypeError(f"must be from 0 to 1, not {text}")
    return value


def add_encoding(parser: ArgumentParser) -> None:
    parser.add_argument("--encoding", default="utf-8", help="of the input, such as gb18030 (default: utf-8)")


def add_output(parser: ArgumentParser) -> None:
    parser.add_argument("--output", type=Path, metavar="FILE", help="default: standard output")


def add_streams(parser: ArgumentParser) -> None:
    parser.add_argument("--input", type=Path, default=STDIN, metavar="FILE", help="default: standard input")
    add_output(parser)
    add_encoding(parser)


def add_workers(parser: ArgumentParser) -> None:
    parser.add_argument("--workers", type=positive, help="processes (default: one for each core)")


def add_parser_command(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--parser-command", metavar="CMD", help="an external parser: reads lines, and writes CoNLL-U for each"
    )
    parser.add_argument(
        "--parser-timeout",
        type=positive,
        default=300,
        metavar="SECONDS",
        help="how long it may be silent (default: 300)",
    )


def parser_command_from(args: Namespace) -> "ParserCommand | None":
    from fairseq_syntax.parsers.outside.settings import ParserCommand

    return None if args.parser_command is None else ParserCommand(args.parser_command, args.parser_timeout)


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument("--cpu", action="store_const", const="cpu", dest="device", help="use no GPU")


def add_running(parser: ArgumentParser) -> None:
    add_streams(parser)
    add_parser_command(parser)
    add_device(parser)


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_languages(parser: ArgumentParser) -> None:
    parser.add_argument("-s", "--source-lang", default="zh", help="default: zh")
    parser.add_argument("-t", "--target-lang", default="en", help="default: en")


def add_segmenter(parser: ArgumentParser, prefix: str = "") -> None:
    parser.add_argument(
        f"--{prefix}segmenter",
        choices=get_args(SegmenterName),
        help="default: jieba for zh, else moses; spaces is for text that is segmented already",
    )
    parser.add_argument(f"--{prefix}simplify", action="store_true", help="Traditional to Simplified script")
    parser.add_argument(f"--{prefix}lowercase", action="store_true", help="lower-case the text")
    parser.add_argument(
        f"--{prefix}full-width",
        choices=get_args(FullWidth),
        default="words",
        help="full-width letters and digits split as ASCII ones do (words, the default), become ASCII, "
        "or fall apart into characters",
    )


def segmenter_from(args: Namespace, lang: str, prefix: str = "") -> Segmenter:
    tool, *settings = (
        getattr(args, prefix + name) for name in ("segmenter", "simplify", "lowercase", "full_width")
    )
    return Segmenter(lang, tool or default_segmenter(lang), *settings)
