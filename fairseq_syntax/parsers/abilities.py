"""What a stand-alone parser can do, known from its architecture. Importing this needs no torch."""

import importlib
import pkgutil
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

from fairseq_syntax import parsers


@dataclass(frozen=True)
class ParserAbilities:
    """A parser's class declares these."""

    task: str  # fairseq's --task that trains it.
    constituency: bool = False  # It gives constituency trees, not dependency trees.
    marginals: bool = False  # It scores every arc, so a tree search and marginal confidences apply.
    serves_translator: bool = False  # Without BERT, it can be the parser of sawr and --soft-heads.


class HasParserAbilities:
    abilities: ClassVar[ParserAbilities]


def parser_abilities(arch: str) -> ParserAbilities | None:
    """None if `arch` is no stand-alone parser. Calling this imports torch."""
    from fairseq.models import ARCH_MODEL_REGISTRY

    register_parsers()
    model = ARCH_MODEL_REGISTRY.get(arch, object)
    return model.abilities if issubclass(model, HasParserAbilities) else None


@cache
def register_parsers() -> None:
    for module in pkgutil.walk_packages(parsers.__path__, f"{parsers.__name__}."):
        importlib.import_module(module.name)
