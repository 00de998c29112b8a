"""What `--user-dir fairseq_syntax` loads: importing this registers every task, model and criterion."""

import importlib
import pkgutil
import sys
from argparse import Namespace
from contextlib import suppress
from types import TracebackType

from fairseq.models import MODEL_DATACLASS_REGISTRY
from fairseq.tasks import TASK_REGISTRY

import fairseq_syntax.learning.late_decay
import fairseq_syntax.translation.criterion  # noqa: F401
from fairseq_syntax import models, parsers
from fairseq_syntax.errors import InputError
from fairseq_syntax.models.abilities import model_class
from fairseq_syntax.models.plugins import load_plugins
from fairseq_syntax.modules.flags import FlagError, check_ranges
from fairseq_syntax.parsers.encoders import WordParser
from fairseq_syntax.parsers.task import TreebankTask
from fairseq_syntax.translation.checks import check_translation_args
from fairseq_syntax.translation.task import TASK


def check_args(args: Namespace) -> None:
    """Raise a FlagError for a training's flag that is out of range or does not go with another.

    `args` is what fairseq's `parse_args_and_arch` returns. Nothing is read or built.
    """
    model = model_class(args.arch)
    check_ranges(args)
    if issubclass(model, WordParser):
        if args.task != model.abilities.task:
            raise FlagError("arch", f"--arch {args.arch} needs --task {model.abilities.task}")
        model.check_args(MODEL_DATACLASS_REGISTRY[args.arch].from_namespace(args))
    elif args.task == TASK:
        check_translation_args(args)
    elif issubclass(TASK_REGISTRY[args.task], TreebankTask):
        raise FlagError("arch", f"--arch {args.arch} is no stand-alone parser")


def _runs_fairseq_command() -> bool:
    """Whether the program is `fairseq-train` or a sibling, started by its script or with `python -m`."""
    main = vars(sys.modules["__main__"])
    names = getattr(main.get("cli_main"), "__module__", ""), getattr(main.get("__spec__"), "name", "")
    return any(name.startswith("fairseq_cli.") for name in names)


def _report(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    """fairseq's commands catch nothing, and a traceback would bury what the user has to fix."""
    if isinstance(error, InputError):
        print(f"error: {error}", file=sys.stderr)
    else:
        _previous_hook(kind, error, traceback)


# So a new model, method or parser is one file.
for _package in (parsers, models):
    for _module in pkgutil.walk_packages(_package.__path__, f"{_package.__name__}."):
        importlib.import_module(_module.name)
_previous_hook = sys.excepthook
if _runs_fairseq_command():
    sys.excepthook = _report
    load_plugins()
else:
    with suppress(InputError):  # An import has no one to tell. The first use of a model raises it again.
        load_plugins()
