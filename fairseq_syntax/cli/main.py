"""The `fairseq-syntax` command. Each subcommand imports what it needs only when it runs."""

import logging
import os
import sys
import textwrap
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Mapping, Sequence

from fairseq_syntax.errors import InputError, describe_os_error
from fairseq_syntax.runner.signals import cleaning_up_on_sigterm

_GROUPS = {
    "Daily use": "train translate score compare export status",
    "Recipes and checks": "demo run recipes doctor",
    "Model folders and parsers": "pack parse calibrate score-trees",
    "Text to a data-bin, step by step": "extract segment clean learn-subwords apply-subwords binarize",
    "Trees on subwords": "project binarize-trees",
    "Augmentation": "align recombine index-spans learn-reordering reorder score-compounds",
}
_NAME_WIDTH, _HELP_WIDTH = 20, 100


def build_parser() -> ArgumentParser:
    # These take long enough for a Ctrl-C to fall into them, and only `main` stops quietly.
    from importlib.metadata import version

    from fairseq_syntax.cli import (
        bitext_commands,
        doctor_command,
        model_commands,
        run_commands,
        score_commands,
        text_commands,
        train_command,
        translate_command,
        tree_commands,
        tree_score_commands,
    )

    parser = ArgumentParser(
        prog="fairseq-syntax",
        description="Train a Transformer together with a dependency parser of its source language.",
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=version("fairseq-syntax"))
    commands = parser.add_subparsers(
        required=True, metavar="COMMAND", help="one of those below; each has a --help"
    )
    for module in (
        train_command,
        run_commands,
        translate_command,
        model_commands,
        score_commands,
        tree_score_commands,
        text_commands,
        tree_commands,
        bitext_commands,
        doctor_command,
    ):
        module.register(commands)
    parser.epilog = _command_list(commands.choices)
    return parser


def _command_list(commands: Mapping[str, ArgumentParser]) -> str:
    """argparse itself cannot list commands in groups."""
    lines = []
    for title, names in _GROUPS.items():
        lines += ["", f"{title}:"]
        for name in names.split():
            summary = (commands[name].description or "").partition("\n")[0]
            first, rest = f"  {name}".ljust(_NAME_WIDTH), " " * _NAME_WIDTH
            lines += textwrap.wrap(summary, _HELP_WIDTH, initial_indent=first, subsequent_indent=rest)
    return "\n".join(lines[1:])


class _Messages(logging.Handler):
    """Our notes and everyone's warnings, on whatever is standard error at the time."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            print(f"warning: {record.getMessage()}", file=sys.stderr)
        elif record.name.startswith("fairseq_syntax"):
            print(record.getMessage(), file=sys.stderr)


def _shorten_spinning() -> None:
    """OpenMP's threads spin as they wait, which stalls training when another program has a core.

    A short spin is as fast on idle cores. OpenMP reads this once, as torch loads.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")


def main(argv: Sequence[str] | None = None) -> int:
    _shorten_spinning()
    # With a handler in place, importing fairseq does not set up its own talkative one.
    handler = _Messages()
    logging.getLogger().addHandler(handler)
    logging.getLogger("fairseq_syntax").setLevel(logging.INFO)
    try:
        from fairseq_syntax.cli.output import protect_inputs

        args = build_parser().parse_args(argv)
        protect_inputs(args)
        with cleaning_up_on_sigterm():
            args.command(args)
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants. Python would complain again as it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        print(f"error: {describe_os_error(error) if isinstance(error, OSError) else error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        logging.getLogger().removeHandler(handler)
    return 0
