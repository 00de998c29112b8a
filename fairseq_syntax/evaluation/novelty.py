"""How many of a test sentence's head-dependent pairs put known words into a new combination."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.parallel import map_chunks
from fairseq_syntax.trees.conll import Block, parse_block, split_blocks
from fairseq_syntax.trees.tree import Tree, is_symbol

WordPair = tuple[str, str]  # A head and its dependent.


def word_pairs(tree: Tree) -> Iterator[WordPair]:
    """The tree's (head, dependent) pairs, in lower case and without punctuation."""
    for word, head in zip(tree.words, tree.heads, strict=True):
        if head and not is_symbol(word) and not is_symbol(tree.words[head - 1]):
            yield tree.words[head - 1].lower(), word.lower()


def new_pair_percentages(trees: Sequence[Tree], training: Path) -> list[int]:
    """For each tree, the share of its pairs that the `training` trees lack, though they have both words.

    A pair with an unknown word tests the vocabulary rather than composition, so it does not count as new.
    """
    pairs = [list(word_pairs(tree)) for tree in trees]
    wanted = {pair for tree_pairs in pairs for pair in tree_pairs}
    seen_pairs: set[WordPair] = set()
    seen_words: set[str] = set()
    blocks = split_blocks(read_lines(training), training)
    for more_pairs, more_words in map_chunks(partial(_seen, wanted, training), blocks):
        seen_pairs |= more_pairs
        seen_words |= more_words
    new = {pair for pair in wanted - seen_pairs if seen_words.issuperset(pair)}
    return [
        round(100 * sum(pair in new for pair in tree_pairs) / max(1, len(tree_pairs))) for tree_pairs in pairs
    ]


def _seen(wanted: set[WordPair], path: Path, blocks: list[Block]) -> tuple[set[WordPair], set[str]]:
    trees = [parse_block(block, path) for block in blocks]
    pairs = wanted.intersection(pair for tree in trees for pair in word_pairs(tree))
    return pairs, {word.lower() for tree in trees for word in tree.words}
