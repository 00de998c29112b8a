"""Files of either kind of tree."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from fairseq_syntax.storage import text_writer
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import SubwordModel
from fairseq_syntax.trees.brackets import format_phrases, read_phrases, starts_brackets
from fairseq_syntax.trees.conll import format_tree, read_trees
from fairseq_syntax.trees.layers import Layers, file_layers
from fairseq_syntax.trees.phrase_layers import phrase_layers
from fairseq_syntax.trees.phrases import PhraseTree, plain, wrapped
from fairseq_syntax.trees.projection import Attach
from fairseq_syntax.trees.tree import Tree

BRACKETS, CONLLU = ".ptb", ".conllu"  # In a run's folder and a parser's training data.


def holds_brackets(path: Path, encoding: str = "utf-8") -> bool:
    """By its content. A pipe can be read only once, and counts as CoNLL."""
    return path.is_file() and starts_brackets(read_lines(path, encoding))


def read_plain(path: Path, encoding: str = "utf-8") -> Iterator[PhraseTree]:
    """A tree of traces alone is passed over."""
    return (tree for tree in map(plain, read_phrases(path, encoding)) if tree.words)


def read_either(path: Path, encoding: str = "utf-8") -> Iterator[Any]:
    return (read_plain if holds_brackets(path, encoding) else read_trees)(path, encoding)


def either_layers(
    path: Path,
    subwords: SubwordModel,
    attach: Attach = "next",
    segmenter: Segmenter | None = None,
    encoding: str = "utf-8",
) -> Iterator[Layers]:
    """The file's trees over the pieces that `subwords` makes of their words."""
    if not holds_brackets(path, encoding):
        return file_layers(path, subwords, attach, segmenter, encoding)
    return phrase_layers(
        (tree, subwords.split(map(segmenter.normalize, tree.words) if segmenter else tree.words))
        for tree in read_plain(path, encoding)
    )


def write_either(path: Path, trees: Iterable[Tree | PhraseTree]) -> None:
    """Phrase trees are `plain` ones."""
    with text_writer(path) as stream:
        stream.writelines(
            format_tree(tree) if isinstance(tree, Tree) else format_phrases(wrapped(tree)) for tree in trees
        )
