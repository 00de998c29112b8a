"""What a stand-alone parser can do, known from its architecture. Importing this needs no torch."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class ParserAbilities:
    """What a parser can do, as its class declares it."""

    task: str  # fairseq's --task that trains it.
    constituency: bool = False  # It gives constituency trees, not dependency trees.
    marginals: bool = False  # It scores every arc, so a tree search and marginal confidences apply.
    serves_translator: bool = False  # Without BERT, it can be the parser of sawr and --soft-heads.


class HasParserAbilities:
    abilities: ClassVar[ParserAbilities]


def parser_abilities(arch: str) -> ParserAbilities | None:
    """The abilities of `arch`, or None if it is no stand-alone parser.

    Importing `fairseq_syntax.plugin` registers those.
    """
    from fairseq.models import ARCH_MODEL_REGISTRY

    model = ARCH_MODEL_REGISTRY.get(arch, object)
    return model.abilities if issubclass(model, HasParserAbilities) else None
