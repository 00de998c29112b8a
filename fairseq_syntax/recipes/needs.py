"""What a system's flags ask of the steps before its training."""

from collections.abc import Mapping
from typing import Any, NamedTuple

JOINT_ARCHITECTURES = (
    "transformer_share_equal",
    "transformer_stack_hidden",
    "lstm_share_equal",
    "lstm_stack_hidden",
)


class Needs(NamedTuple):
    trees: bool
    reads_trees: bool  # So translating needs the parser.
    parser: bool  # Training runs it.


def needs_of(flags: Mapping[str, Any]) -> Needs:
    has_head = str(flags["arch"]).startswith(JOINT_ARCHITECTURES)
    methods = _methods(str(flags["methods"])) if flags.get("methods") else []
    return Needs(
        trees=has_head or any(method.reads_trees or method.learns_trees for method in methods),
        reads_trees=any(method.reads_trees for method in methods),
        parser=bool(has_head and flags.get("soft_heads")) or any(method.needs_parser for method in methods),
    )


def is_lstm(flags: Mapping[str, Any]) -> bool:
    return str(flags["arch"]).startswith("lstm")


def _methods(names: str) -> list[Any]:
    """Those that exist. The check of the flags names the others, with their place in the recipe."""
    from fairseq_syntax.models.method import all_methods  # It imports fairseq, which is slow.

    return [method for name, method in all_methods().items() if name in names.replace(",", " ").split()]
