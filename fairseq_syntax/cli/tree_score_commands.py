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
from fairseq_syntax.trees.attachment_scores import attachment_scores, paired_trees, relation_scores, word_f1
from fairseq_syntax.trees.bracket_scores import (
    DEFAULT_RULES,
    bracket_scores,
    paired_brackets,
    read_parameters,
)
from fairseq_syntax.trees.confidence import arc_outcomes, reliability
from fairseq_syntax.trees.files import holds_brackets

_DEPENDENCY_FLAGS = ("no_punctuation", "no_subtypes", "relations", "calibration")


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
    counted = {"punctuation": not args.no_punctuation, "subtypes": not args.no_subtypes}
    result = asdict(attachment_scores(pairs, **counted))
    result["words_f1"] = word_f1(pairs, counted["punctuation"])
    if args.relations:
        result["relations"] = [asdict(scores) for scores in relation_scores(pairs, **counted)]
    if args.calibration:
        confidences, right = arc_outcomes(pairs)
        if not len(right):
            raise InputError(f"{args.predicted} has no HeadProb to score")
        result["calibration"] = asdict(reliability(confidences, right))
    if args.json:
        print_json(result)
        return
    print(f"UAS {result['uas']:.2f}  LAS {result['las']:.2f}  on {result['words']} words")
    if result["words_f1"] < 100:
        print(f"Words F1 {result['words_f1']:.2f}: the words differ, so UAS and LAS are F1 on aligned words")
    if args.relations:
        print_table(RELATION_HEADER, map(relation_cells, result["relations"]))
    if args.calibration:
        print_table(RELIABILITY_HEADER, [reliability_cells(result["calibration"])])


def _score_brackets(args: Namespace) -> None:
    if given := [flag for flag in _DEPENDENCY_FLAGS if getattr(args, flag)]:
        raise InputError(
            f"--{given[0].replace('_', '-')} is for dependency trees; brackets take --evalb-params"
        )
    rules = read_parameters(args.evalb_params, args.encoding) if args.evalb_params else DEFAULT_RULES
    result = bracket_scores(paired_brackets(args.predicted, args.gold, args.encoding), rules, args.predicted)
    if args.json:
        print_json(result)
        return
    short = result.pop("short")
    rows = [[key.replace("_", " "), _cell(value), _cell(short[key])] for key, value in result.items()]
    print_table(["", "All", f"Up to {short['length']} words"], rows)
    if unscored := result["errors"] + result["skipped"]:
        fate = "are left out, as EVALB does" if rules.as_evalb else "count as wholly wrong"
        print(f"{unscored} sentences with other words (errors) or no tree (skipped) {fate}.")


def _cell(value: float) -> str:
    return f"{value:.2f}" if isinstance(value, float) else str(value)
