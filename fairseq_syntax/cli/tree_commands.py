"""Word trees onto subwords, and into a data-bin."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import get_args

from fairseq_syntax.cli import arguments
from fairseq_syntax.cli.arguments import Commands, add_command
from fairseq_syntax.cli.output import emit
from fairseq_syntax.errors import InputError
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import load_subwords
from fairseq_syntax.trees.alignment import Alignment
from fairseq_syntax.trees.constituency import PhraseTree, project_phrases
from fairseq_syntax.trees.corpus import aligned_trees
from fairseq_syntax.trees.files import any_tree_layers, format_any_tree, read_any_trees
from fairseq_syntax.trees.layers import Layers, sentence_layers
from fairseq_syntax.trees.projection import DEFAULT_MIN_CONFIDENCE, Attach, drop_unsure_arcs, project
from fairseq_syntax.trees.tree import Tree, as_surface_tokens, as_syntactic_words, as_tokenized


def register(commands: Commands) -> None:
    parser = add_command(commands, "project", project_trees)
    _add_trees(parser)
    parser.add_argument("--subwords", type=Path, required=True, help="one line of subwords for each tree")
    parser.add_argument(
        "--min-confidence",
        type=arguments.probability,
        default=DEFAULT_MIN_CONFIDENCE,
        metavar="P",
        help="drop arcs with a lower HeadProb (default: %(default)s)",
    )
    arguments.add_output(parser)

    parser = add_command(commands, "binarize-trees", binarize)
    parser.add_argument("data_bin", type=Path)
    _add_trees(parser)
    subwords = parser.add_mutually_exclusive_group(required=True)
    subwords.add_argument("--subwords", type=Path, help="one line of subwords for each tree")
    subwords.add_argument("--subword-model", type=Path, help="the source's subword model, to split the words")
    parser.add_argument("--split", default="train", help="default: train")
    parser.add_argument("--scheme", default="ud", help="name of the annotation scheme (default: ud)")
    parser.add_argument("--gold", action="store_true", help="a treebank, not the split's source sentences")
    parser.add_argument(
        "--skip-bad-trees", action="store_true", help="with --gold and --subword-model: skip and count them"
    )
    parser.add_argument("--simplify", action="store_true", help="with --subword-model: to Simplified script")
    parser.add_argument("--lowercase", action="store_true", help="with --subword-model: lower-case the words")
    arguments.add_languages(parser)


def _add_trees(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--trees", type=Path, required=True, help="word trees in CoNLL-U, another CoNLL format or brackets"
    )
    parser.add_argument(
        "--attach",
        choices=get_args(Attach),
        default="next",
        help="the subword that a word's other subwords depend on (default: next)",
    )
    arguments.add_encoding(parser)


def project_trees(args: Namespace) -> None:
    """Project word trees onto subwords, as CoNLL-U or brackets."""

    def projected(alignment: Alignment) -> Tree | PhraseTree:
        tree, subwords, _ = alignment
        if isinstance(tree, PhraseTree):
            return project_phrases(tree, subwords)
        return project(drop_unsure_arcs(tree, args.min_confidence), subwords, args.attach)

    alignments = aligned_trees(args.trees, args.subwords, args.encoding)
    emit((format_any_tree(projected(found)) for found in alignments if found.subwords), args.output)


def binarize(args: Namespace) -> None:
    """Add word trees to a data-bin, projected onto its subwords."""
    if args.skip_bad_trees and not (args.gold and args.subword_model):
        raise InputError("--skip-bad-trees needs --gold and --subword-model: else later trees would shift")
    if args.subwords:
        alignments = aligned_trees(args.trees, args.subwords, args.encoding)
        # The data-bin has a sentence for a blank line, too.
        sentences = ((tree, subwords) for tree, subwords, _ in alignments if subwords or not args.gold)
        _store(args, sentence_layers(sentences, args.attach))
        return
    try:
        _store(args, _split_trees(args, as_tokenized))
    except InputError:
        if args.gold or not _has_multiwords(args.trees, args.encoding):
            raise
        # Only the data-bin's text can tell how it has the multiword tokens.
        for reading in (as_surface_tokens, as_syntactic_words):
            with suppress(InputError):
                return _store(args, _split_trees(args, reading))
        raise


def _has_multiwords(path: Path, encoding: str) -> bool:
    trees = read_any_trees(path, encoding) if path.is_file() else ()
    return any(isinstance(tree, Tree) and tree.multiwords for tree in trees)


def _split_trees(args: Namespace, reading: Callable[[Tree], Tree]) -> Iterator[Layers]:
    model = load_subwords(args.subword_model)
    segmenter = Segmenter(args.source_lang, "spaces", args.simplify, args.lowercase)
    return any_tree_layers(
        args.trees, model, args.attach, segmenter, args.encoding, args.skip_bad_trees, reading
    )


def _store(args: Namespace, chunks: Iterator[Layers]) -> None:
    from fairseq_syntax.data.binarize import binarize_trees
    from fairseq_syntax.data.left_out import left_out_of, without_sentences

    if not args.gold and (left_out := left_out_of(args.data_bin, args.split)):
        chunks = without_sentences(chunks, left_out)
    langs = args.source_lang, args.target_lang
    binarize_trees(args.data_bin, langs, args.scheme, "gold" if args.gold else "auto", args.split, chunks)
