"""What `--user-dir fairseq_syntax` loads: importing this registers every task, model and criterion."""

import importlib
import pkgutil
import sys
from types import TracebackType

from fairseq_syntax.errors import InputError

for _part in ("parsers", "models", "translation"):
    _package = importlib.import_module(f"fairseq_syntax.{_part}")
    for _module in pkgutil.walk_packages(_package.__path__, f"{_package.__name__}."):
        importlib.import_module(_module.name)

_previous_hook = sys.excepthook


def _report(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    """fairseq's commands catch nothing, and a traceback would bury what the user has to fix."""
    if isinstance(error, InputError):
        print(f"error: {error}", file=sys.stderr)
    else:
        _previous_hook(kind, error, traceback)


sys.excepthook = _report
