"""Word trees onto subwords, and into a data-bin."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import get_args

from fairseq_syntax.cli import arguments
from fairseq_syntax.cli.arguments import Commands, add_command
from fairseq_syntax.cli.output import emit
from fairseq_syntax.trees.alignment import trees_with_pieces
from fairseq_syntax.trees.brackets import format_phrases
from fairseq_syntax.trees.conll import format_tree
from fairseq_syntax.trees.files import either_layers, holds_brackets
from fairseq_syntax.trees.phrases import project_phrases, wrapped
from fairseq_syntax.trees.projection import DEFAULT_MIN_CONFIDENCE, Attach, drop_unsure_arcs, project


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
    pieces = parser.add_mutually_exclusive_group(required=True)
    pieces.add_argument("--subwords", type=Path, help="one line of subwords for each tree")
    pieces.add_argument("--subword-model", type=Path, help="the source's subword model, to split the words")
    parser.add_argument("--split", default="train", help="default: train")
    parser.add_argument("--scheme", default="ud", help="name of the annotation scheme (default: ud)")
    parser.add_argument("--gold", action="store_true", help="a treebank, not the split's source sentences")
    parser.add_argument("--simplify", action="store_true", help="with --subword-model: to Simplified script")
    parser.add_argument("--lowercase", action="store_true", help="with --subword-model: lower-case the words")
    arguments.add_languages(parser)


def _add_trees(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--trees", type=Path, required=True, help="word trees in CoNLL-U, CoNLL-X or brackets"
    )
    parser.add_argument(
        "--attach",
        choices=get_args(Attach),
        default="next",
        help="the piece that a word's other pieces depend on (default: next)",
    )
    arguments.add_encoding(parser)


def project_trees(args: Namespace) -> None:
    """Project word trees onto subwords, as CoNLL-U or brackets."""
    sentences = trees_with_pieces(args.trees, args.subwords, args.encoding)
    if holds_brackets(args.trees, args.encoding):
        emit((format_phrases(wrapped(project_phrases(*sentence))) for sentence in sentences), args.output)
        return
    trees = (
        project(drop_unsure_arcs(tree, args.min_confidence), pieces, args.attach)
        for tree, pieces in sentences
    )
    emit(map(format_tree, trees), args.output)


def binarize(args: Namespace) -> None:
    """Add word trees to a data-bin, projected onto its subwords."""
    from fairseq_syntax.data.binarize import binarize_trees
    from fairseq_syntax.text.segmenters import Segmenter
    from fairseq_syntax.text.subwords import load_subwords
    from fairseq_syntax.trees.layers import sentence_layers
    from fairseq_syntax.trees.phrase_layers import phrase_layers

    if args.subwords:
        sentences = trees_with_pieces(args.trees, args.subwords, args.encoding)
        phrases = holds_brackets(args.trees, args.encoding)
        chunks = phrase_layers(sentences) if phrases else sentence_layers(sentences, args.attach)
    else:
        segmenter = Segmenter(args.source_lang, "spaces", args.simplify, args.lowercase)
        chunks = either_layers(
            args.trees, load_subwords(args.subword_model), args.attach, segmenter, args.encoding
        )
    langs = args.source_lang, args.target_lang
    binarize_trees(args.data_bin, langs, args.scheme, "gold" if args.gold else "auto", args.split, chunks)
