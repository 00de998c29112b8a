"""A model that was trained with `target_tree` writes brackets, which are taken out of its translations."""

from collections.abc import Iterable

from fairseq_syntax.inference.engine import Subwords
from fairseq_syntax.inference.folder_part import FolderPart, Training

OPENING = "<phrase:"
CLOSING = "</phrase:>"


class Brackets(FolderPart, name="writes_trees"):
    target_growth = 2

    @staticmethod
    def is_needed(training: Training) -> bool:
        return CLOSING in training.target_subwords

    def target(self, subwords: Subwords) -> Subwords:
        return without_brackets(subwords)


def is_bracket(symbol: str) -> bool:
    return symbol == CLOSING or (symbol.startswith(OPENING) and symbol.endswith(">"))


def without_brackets(symbols: Iterable[str]) -> list[str]:
    return [symbol for symbol in symbols if not is_bracket(symbol)]
