"""Scores for trees."""

from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from fairseq_syntax.cli import arguments
from fairseq_syntax.cli.arguments import Commands, add_command
from fairseq_syntax.cli.output import print_json, print_table
from fairseq_syntax.errors import InputError
from fairseq_syntax.report.parser_tables import (
    RELATION_HEADER,
    RELIABILITY_HEADER,
    relation_cells,
    reliability_cells,
)
from fairseq_syntax.trees.calibration import outcomes, reliability
from fairseq_syntax.trees.evalb import USUAL, bracket_scores, paired_phrases, read_parameters
from fairseq_syntax.trees.files import holds_brackets
from fairseq_syntax.trees.scores import attachment_scores, paired_trees, relation_scores


def register(commands: Commands) -> None:
    parser = add_command(commands, "score-trees", score_trees)
    parser.add_argument("predicted", type=Path, metavar="PRED")
    parser.add_argument("--gold", type=Path, required=True)
    parser.add_argument("--no-punctuation", action="store_true", help="leave punctuation out")
    parser.add_argument("--no-subtypes", action="store_true", help="count acl:relcl as acl")
    parser.add_argument("--relations", action="store_true", help="also score each relation")
    parser.add_argument("--calibration", action="store_true", help="also score HeadProb, over all words")
    parser.add_argument(
        "--evalb-params", type=Path, metavar="F", help="for brackets: a parameter file of EVALB"
    )
    arguments.add_encoding(parser)
    arguments.add_json(parser)


def score_trees(args: Namespace) -> None:
    """UAS and LAS of dependency trees, or EVALB's scores of brackets, against gold trees."""
    if args.evalb_params or any(holds_brackets(path, args.encoding) for path in (args.gold, args.predicted)):
        _score_brackets(args)
        return
    pairs = list(paired_trees(args.predicted, args.gold, args.encoding))
    counted = not args.no_punctuation, not args.no_subtypes
    result = asdict(attachment_scores(pairs, *counted))
    if args.relations:
        result["relations"] = [asdict(scores) for scores in relation_scores(pairs, *counted)]
    if args.calibration:
        confidences, right = outcomes(pairs)
        if not len(right):
            raise InputError(f"{args.predicted} has no HeadProb to score")
        result["calibration"] = asdict(reliability(confidences, right))
    if args.json:
        print_json(result)
        return
    print(f"UAS {result['uas']:.2f}  LAS {result['las']:.2f}  on {result['words']} words")
    if args.relations:
        print_table(RELATION_HEADER, map(relation_cells, result["relations"]))
    if args.calibration:
        print_table(RELIABILITY_HEADER, [reliability_cells(result["calibration"])])


def _score_brackets(args: Namespace) -> None:
    for flag in filter(vars(args).get, ("no_punctuation", "no_subtypes", "relations", "calibration")):
        raise InputError(f"--{flag.replace('_', '-')} is for dependency trees; brackets take --evalb-params")
    rules = read_parameters(args.evalb_params, args.encoding) if args.evalb_params else USUAL
    result = bracket_scores(paired_phrases(args.predicted, args.gold, args.encoding), rules, args.predicted)
    if args.json:
        print_json(result)
        return
    short = result.pop("short")
    rows = [
        [
            key.replace("_", " "),
            *(f"{value:.2f}" if isinstance(value, float) else str(value) for value in (found, short[key])),
        ]
        for key, found in result.items()
    ]
    print_table(["", "All", f"Up to {short['length']} words"], rows)
