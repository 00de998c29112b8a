"""What a transform adds to a model folder, and does there in translating."""

from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.engine import Subwords
from fairseq_syntax.inference.folder import TranslationSettings
from fairseq_syntax.models.plugins import HOW_TO_SUPPLY, load_transforms, register
from fairseq_syntax.trees.tree import Tree

_PARTS: dict[str, type["FolderPart"]] = {}


class Training(NamedTuple):
    """What `pack` knows of how a checkpoint was made."""

    data_bins: Sequence[Path]  # The one that it names, which may be gone, and the one that the user names.
    task_state: Mapping[str, object]
    target_subwords: Container[str]


class FolderPart:
    """`class Mine(FolderPart, name="mine")` is in each folder whose `model.json` has `"mine": true`."""

    name: ClassVar[str]
    file: ClassVar[str] = ""  # Which the folder carries.
    needs_trees: ClassVar[bool] = False  # It changes the source along its tree, so no head can parse.
    target_growth: ClassVar[int] = 1  # Above 1, the decoder writes this many times the translation's symbols.

    def __init_subclass__(cls, name: str) -> None:
        cls.name = name
        register(_PARTS, "parts of a model folder", name, cls)

    def __init__(self, folder: Path) -> None:
        """This reads its file."""

    @staticmethod
    def check(file: Path) -> None:
        """Refuse a wrong one, before it is packed."""

    @staticmethod
    def is_needed(training: Training) -> bool:
        return False

    def source(self, tree: Tree) -> Tree:
        return tree

    def target(self, subwords: Subwords) -> Subwords:
        return subwords

    def findings(self, lines: Sequence[Sequence[Tree]]) -> dict[str, list[str]]:
        """For the sentences of each line of a test set: files for the report, by their suffix."""
        return {}


def all_parts() -> dict[str, type[FolderPart]]:
    load_transforms()
    return _PARTS


def parts_in(settings: TranslationSettings) -> list[type[FolderPart]]:
    names = [name for name, is_there in (settings.model_extra or {}).items() if is_there is True]
    if unknown := [name for name in names if name not in all_parts()]:
        raise InputError(f"this model needs the transform part {unknown[0]}. {HOW_TO_SUPPLY}")
    return [_PARTS[name] for name in names]


def files_in(settings: TranslationSettings) -> list[str]:
    return [part.file for part in parts_in(settings) if part.file]
