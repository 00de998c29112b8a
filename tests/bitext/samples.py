"""Invented aligned pairs."""

from hypothesis import strategies as st

from fairseq_syntax.bitext.pairs import AlignedPair, BitextFiles, parse_links, write_pairs
from fairseq_syntax.trees.tree import Tree
from tests.support import trees


def pair_of(source, target, forward, reverse=None):
    """`source` is written as `word/head/relation/tag ...`, and links as in a Pharaoh file."""
    words, heads, labels, tags = map(list, zip(*(token.split("/") for token in source.split()), strict=True))
    tree = Tree(words, list(map(int, heads)), labels, [None] * len(words), tags)
    sizes = len(words), len(target.split())
    return AlignedPair(
        words, target.split(), parse_links(forward, *sizes), parse_links(reverse or forward, *sizes), tree
    )


def verb_final(subject, verb, thing):
    """A pair whose target is in capitals, and has the verb last."""
    source = f"{subject}/2/nsubj/NOUN {verb}/0/root/VERB {thing}/2/obj/NOUN"
    return pair_of(source, f"{subject} {thing} {verb}".upper(), "0-0 1-2 2-1")


def write_corpus(pairs, folder):
    """The files, as the commands' arguments."""
    files = BitextFiles(*(folder / f"real.{suffix}" for suffix in ("zh", "en", "fwd", "rev", "conllu")))
    write_pairs(pairs, files)
    return [files.source, files.target, "--trees", files.trees, "--links", files.forward, files.reverse]


@st.composite
def partial_trees(draw):
    """Not always projective, and now and then with a word that has no head."""
    tree = draw(trees(words=st.sampled_from("abcd,")))
    for word in draw(st.sets(st.sampled_from(range(len(tree))), max_size=1)) if draw(st.booleans()) else ():
        tree.heads[word] = tree.labels[word] = tree.confidences[word] = None
    return tree


@st.composite
def aligned_pairs(draw):
    """The target has the source's words in capitals, in any order, and others. Some links are noise."""
    tree = draw(partial_trees())
    origins = draw(st.permutations([*range(len(tree)), *[None] * draw(st.integers(0, 2))]))
    target = ["-" if origin is None else tree.words[origin].upper() for origin in origins]
    true = {(origin, position) for position, origin in enumerate(origins) if origin is not None}
    noise = st.sets(st.tuples(st.integers(0, len(tree) - 1), st.integers(0, len(target) - 1)), max_size=2)
    return AlignedPair(tree.words, target, sorted(true ^ draw(noise)), sorted(true ^ draw(noise)), tree)


def descendants(heads, word):
    """With `word` itself. All count from 0."""
    below = [descendants(heads, other) for other, head in enumerate(heads) if head == word + 1]
    return {word}.union(*below)
