"""Word alignment, recombination and reordering, and the score of compounds that they aim at."""

import logging
import tempfile
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from importlib.util import find_spec
from itertools import chain, islice
from pathlib import Path

from fairseq_syntax.bitext.pairs import BitextFiles, read_pairs, write_pairs
from fairseq_syntax.bitext.recombination import DEPTHS, INDEX_NAMES, Recombiner, parse_index_name
from fairseq_syntax.bitext.reordered_corpus import write_reordered
from fairseq_syntax.bitext.reordering import ReorderingRules, as_reordered, learn_rules
from fairseq_syntax.bitext.span_index import build_index
from fairseq_syntax.cli import arguments
from fairseq_syntax.cli.arguments import Commands, add_command
from fairseq_syntax.cli.output import print_json, print_table
from fairseq_syntax.errors import InputError, how_to_install
from fairseq_syntax.evaluation import compounds
from fairseq_syntax.storage import refuse_leaving_stale, refuse_overwriting_inputs
from fairseq_syntax.text.corpus import read_aligned
from fairseq_syntax.text.generate_log import as_text
from fairseq_syntax.text.lines import different_counts, trim_blank_end
from fairseq_syntax.text.subwords import load_subwords
from fairseq_syntax.text.test_sets import read_side

logger = logging.getLogger(__name__)

_SAMPLE_PAIRS = 1000


def register(commands: Commands) -> None:
    parser = add_command(commands, "align", align)
    parser.add_argument("source", type=Path, help="segmented text")
    parser.add_argument("target", type=Path, help="segmented text")
    parser.add_argument("--out", required=True, metavar="PREFIX", help="writes PREFIX.fwd and PREFIX.rev")
    parser.add_argument("--seed", type=int, default=1, help="default: 1")
    arguments.add_encoding(parser)

    parser = add_command(commands, "recombine", recombine)
    _add_corpus(parser)
    _add_prefix(parser)
    parser.add_argument("--depth", choices=DEPTHS, default="deep", help="default: deep")
    parser.add_argument(
        "--pairs",
        type=arguments.positive,
        metavar="N",
        help="synthetic ones (default: two for each real one)",
    )
    parser.add_argument("--synthetic-only", action="store_true", help="do not write the real pairs first")
    parser.add_argument("--control", action="store_true", help="swap aligned spans regardless of the trees")
    parser.add_argument("--seed", type=int, default=1, help="default: 1")

    parser = add_command(commands, "index-spans", index_spans)
    parser.add_argument("data_bin", type=Path)
    _add_corpus(parser)
    parser.add_argument(
        "--subwords", type=Path, nargs=2, required=True, metavar=("SOURCE", "TARGET"), help="subword models"
    )
    parser.add_argument("--kind", choices=INDEX_NAMES, default="deep", help="default: deep")
    parser.add_argument("--scheme", default="ud", help="of these trees in the data-bin (default: ud)")

    parser = add_command(commands, "learn-reordering", learn_reordering)
    _add_corpus(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="RULES", help="a JSON file")
    parser.add_argument("--control", action="store_true", help="shuffle the trees, here and in `reorder`")

    parser = add_command(commands, "reorder", reorder)
    _add_corpus(parser, needs_links=False)
    parser.add_argument("--rules", type=Path, required=True, help="from learn-reordering")
    _add_prefix(parser)

    parser = add_command(commands, "score-compounds", score_compounds)
    parser.add_argument("hypothesis", type=Path, metavar="HYP", help="plain or fairseq-generate's log")
    parser.add_argument("--compounds", type=Path, required=True, metavar="F", help="one for each line")
    parser.add_argument("--lexicon", type=Path, required=True, metavar="F", help="accepted translations")
    chosen = parser.add_mutually_exclusive_group()
    chosen.add_argument("--part", choices=["valid", "test"], help="every fifth compound, or the others")
    chosen.add_argument("--lines", type=Path, metavar="F", help="the numbers of the lines to score, from 1")
    arguments.add_encoding(parser)
    parser.add_argument("--hyp-encoding", help="of HYP, if it is not --encoding")
    arguments.add_json(parser)


def _add_corpus(parser: ArgumentParser, needs_links: bool = True) -> None:
    parser.add_argument("source", type=Path, help="segmented text")
    parser.add_argument("target", type=Path, nargs=None if needs_links else "?", help="segmented text")
    parser.add_argument(
        "--trees", type=Path, required=True, metavar="F", help="the source's dependency trees"
    )
    parser.add_argument(
        "--links",
        type=Path,
        nargs="+",
        required=needs_links,
        default=[],
        metavar="F",
        help="Pharaoh files: one for each direction, or one symmetrised",
    )
    arguments.add_encoding(parser)


def _add_prefix(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--out", required=True, metavar="PREFIX", help="writes PREFIX.zh, .en, .conllu, .fwd and .rev"
    )
    arguments.add_languages(parser)


def _corpus(args: Namespace) -> BitextFiles:
    if len(args.links) > 2:
        raise InputError("--links takes one file for each of the two directions, or one symmetrised file")
    if args.links and not args.target:
        raise InputError("--links needs the target file too")
    return BitextFiles(args.source, args.target, *args.links)._replace(trees=args.trees)


def _outputs(args: Namespace, corpus: BitextFiles, trees: bool = True) -> BitextFiles:
    """Named by their suffixes, and only those for which the corpus has content."""
    suffixes = [args.source_lang, args.target_lang, "fwd", "rev", "conllu"]
    if len({*suffixes, "order"}) <= len(suffixes):
        raise InputError("the language codes name the files, so they must differ from all other suffixes")
    source, target, forward, reverse, conllu = (Path(f"{args.out}.{suffix}") for suffix in suffixes)
    # With the languages the wrong way round, PREFIX.zh would hold English.
    if f".{args.target_lang}" in corpus.source.suffixes[-2:]:
        raise InputError(f"the source {corpus.source} is named as the target language: set -s and -t")
    outputs = BitextFiles(
        source,
        target if corpus.target else None,
        forward if corpus.forward else None,
        reverse if corpus.forward else None,
        conllu if trees else None,
    )
    refuse_overwriting_inputs(filter(None, outputs), filter(None, corpus))
    refuse_leaving_stale(args.out, outputs)
    return outputs


def align(args: Namespace) -> None:
    """Link the words of a corpus in both directions, as Pharaoh files."""
    if not find_spec("thot"):
        raise InputError(f"this needs the extra `align`: {how_to_install('sil-thot')}")
    from fairseq_syntax.bitext.aligner import align_pairs

    links = Path(f"{args.out}.fwd"), Path(f"{args.out}.rev")
    refuse_overwriting_inputs(links, [args.source, args.target])
    pairs = align_pairs(read_aligned(args.source, args.target, args.encoding), args.seed)
    write_pairs(pairs, (None, None, *links, None))


def recombine(args: Namespace) -> None:
    """Add synthetic pairs to a corpus, by swapping aligned subtrees between its pairs."""
    corpus = _corpus(args)
    outputs = _outputs(args, corpus, trees=not args.control)
    with tempfile.TemporaryDirectory() as scratch:
        index = Path(scratch) / "index"
        pairs = read_pairs(corpus, args.encoding)
        opening = list(islice(pairs, _SAMPLE_PAIRS))
        build_index(chain(opening, pairs), index, DEPTHS[args.depth], args.control)
        recombiner = Recombiner(index)
        real_count = 0 if args.synthetic_only else len(recombiner.corpus)
        synthetic_count = args.pairs or 2 * len(recombiner.corpus)
        real = map(recombiner.corpus.pair, range(real_count))
        synthetic = (recombiner.draw(args.seed, 1, number) for number in range(synthetic_count))
        pairs = chain(real, synthetic)
        if any(pair.tree and pair.tree.is_reordered for pair in opening):
            pairs = map(as_reordered, pairs)
        write_pairs(pairs, outputs)
    logger.info("wrote %d real and %d synthetic pairs", real_count, synthetic_count)


def index_spans(args: Namespace) -> None:
    """Index a data-bin's training text, so that `--recombine KIND` draws synthetic pairs in each epoch."""
    from fairseq_syntax.data.left_out import left_out_of
    from fairseq_syntax.data.span_store import span_store_path, write_span_store

    if not any(args.data_bin.glob("dict.*.txt")):
        raise InputError(f"{args.data_bin} has no dictionary: binarise the text first")
    for model in args.subwords:
        load_subwords(model)  # For its messages, before the long work.
    left_out = left_out_of(args.data_bin, "train")
    pairs = (
        pair for number, pair in enumerate(read_pairs(_corpus(args), args.encoding)) if number not in left_out
    )
    path = span_store_path(args.data_bin, args.kind)
    write_span_store(pairs, path, *parse_index_name(args.kind), args.subwords, args.scheme)


def learn_reordering(args: Namespace) -> None:
    """Learn rules that put the source into the target's word order, from trees and links."""
    corpus = _corpus(args)
    refuse_overwriting_inputs([args.out], filter(None, corpus))
    rules = learn_rules(read_pairs(corpus, args.encoding), args.control)
    rules.save(args.out)
    logger.info("%s: %d rules", args.out, len(rules.weights))


def reorder(args: Namespace) -> None:
    """Reorder segmented source text along its trees, with its trees and links.

    PREFIX.order has, for each new position, the word's old one, counted from 0.
    """
    corpus = _corpus(args)
    outputs = _outputs(args, corpus)
    order_path = Path(f"{args.out}.order")
    refuse_overwriting_inputs(filter(None, [*outputs, order_path]), filter(None, [*corpus, args.rules]))
    write_reordered(read_pairs(corpus, args.encoding), ReorderingRules.load(args.rules), outputs, order_path)


def score_compounds(args: Namespace) -> None:
    """CoGnition's compound error, in percent of lines and of compounds.

    With --part or --lines, HYP may have all lines of the test set or only the chosen ones.
    """
    lexicon = compounds.read_lexicon(args.lexicon, args.encoding)
    all_compounds = compounds.read_compounds(args.compounds, lexicon, args.encoding)
    lines = list(range(len(all_compounds)))
    if args.lines:
        lines = compounds.read_line_numbers(args.lines, len(all_compounds), args.encoding)
    elif args.part:
        validation, test = compounds.split_lines(all_compounds)
        lines = validation if args.part == "valid" else test
    written = as_text(read_side(args.hypothesis, "hypothesis", args.hyp_encoding or args.encoding).texts)
    if len(trim_blank_end(written, len(all_compounds))) == len(all_compounds):
        translations = [written[line] for line in lines]
    elif len(translations := trim_blank_end(written, len(lines))) != len(lines):
        expected = f"{len(all_compounds)} in {args.compounds}"
        if len(lines) < len(all_compounds):
            expected += f", of which {len(lines)} are chosen"
        raise different_counts(f"{len(translations)} lines in {args.hypothesis}", expected)
    scores = compounds.score_compounds(translations, all_compounds, lexicon, lines)
    if args.json:
        print_json(asdict(scores))
        return
    rows = [
        ["lines (instance)", f"{scores.instance_error:.3f}", str(scores.instances)],
        ["compounds (aggregate)", f"{scores.aggregate_error:.3f}", str(scores.compounds)],
    ]
    print_table(["", "error %", "of"], rows)
