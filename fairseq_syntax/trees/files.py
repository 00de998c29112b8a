"""Files that hold dependency trees or constituency trees."""

from collections.abc import Callable, Iterable, Iterator
from itertools import tee
from pathlib import Path

from fairseq_syntax.storage import text_writer
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import SubwordModel
from fairseq_syntax.trees.brackets import format_brackets, parse_brackets, starts_brackets
from fairseq_syntax.trees.conll import format_tree, parse_blocks
from fairseq_syntax.trees.constituency import PhraseTree, strip_annotations, under_top
from fairseq_syntax.trees.layers import Layers, file_layers, sentence_layers, split_words
from fairseq_syntax.trees.projection import Attach
from fairseq_syntax.trees.tree import Tree, as_tokenized

# The suffixes of tree files in a run's folder and in a parser's training data.
BRACKETS = ".ptb"
CONLLU = ".conllu"


def holds_brackets(path: Path, encoding: str = "utf-8") -> bool:
    """Whether the file holds constituency trees. A pipe can be read only once, so it counts as CoNLL."""
    return path.is_file() and starts_brackets(read_lines(path, encoding))


def read_constituency_trees(
    path: Path, encoding: str = "utf-8", skip_bad: bool = False
) -> Iterator[PhraseTree]:
    """Constituency trees as parsers learn them. A tree of traces alone is passed over."""
    return _plain_trees(read_lines(path, encoding), path, skip_bad)


def _plain_trees(lines: Iterable[str], path: Path, skip_bad: bool = False) -> Iterator[PhraseTree]:
    trees = (strip_annotations(tree) for tree, _ in parse_brackets(lines, path, skip_bad))
    return (tree for tree in trees if tree.words)


def read_any_trees(path: Path, encoding: str = "utf-8") -> Iterator[Tree | PhraseTree]:
    lines, ahead = tee(read_lines(path, encoding))
    if starts_brackets(ahead):
        return _plain_trees(lines, path)
    return (tree for tree, _ in parse_blocks(lines, path))


def format_any_tree(tree: Tree | PhraseTree) -> str:
    return format_tree(tree) if isinstance(tree, Tree) else format_brackets(under_top(tree))


def write_any_trees(path: Path, trees: Iterable[Tree | PhraseTree]) -> None:
    with text_writer(path) as stream:
        stream.writelines(map(format_any_tree, trees))


def any_tree_layers(
    path: Path,
    model: SubwordModel,
    attach: Attach = "next",
    segmenter: Segmenter | None = None,
    encoding: str = "utf-8",
    skip_bad: bool = False,
    reading: Callable[[Tree], Tree] = as_tokenized,
) -> Iterator[Layers]:
    """The file's trees over the subwords that `model` makes of their words."""
    if not holds_brackets(path, encoding):
        return file_layers(path, model, attach, segmenter, encoding, skip_bad, reading)
    trees = read_constituency_trees(path, encoding, skip_bad)
    return sentence_layers((tree, split_words(tree.words, model, segmenter)) for tree in trees)
