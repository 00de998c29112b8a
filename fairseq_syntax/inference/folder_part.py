"""What a transform adds to a model folder, and does there in translating."""

from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from fairseq_syntax.inference.engine import Subwords
from fairseq_syntax.models.plugins import register
from fairseq_syntax.trees.tree import Tree

PARTS: dict[str, type["FolderPart"]] = {}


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
        register(PARTS, "parts of a model folder", name, cls)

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
