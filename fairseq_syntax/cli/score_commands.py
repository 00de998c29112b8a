"""Scores for translations and for trees."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

from fairseq_syntax.cli import arguments
from fairseq_syntax.cli.arguments import Commands, add_command
from fairseq_syntax.cli.output import print_json, print_table
from fairseq_syntax.errors import InputError
from fairseq_syntax.evaluation.bleu import TOKENIZERS, Scorer
from fairseq_syntax.report.parser_tables import (
    RELATION_HEADER,
    RELIABILITY_HEADER,
    relation_cells,
    reliability_cells,
)
from fairseq_syntax.text.test_sets import read_outputs
from fairseq_syntax.trees.calibration import outcomes, reliability
from fairseq_syntax.trees.evalb import USUAL, bracket_scores, paired_phrases, read_parameters
from fairseq_syntax.trees.files import holds_brackets
from fairseq_syntax.trees.scores import attachment_scores, paired_trees, relation_scores


def register(commands: Commands) -> None:
    parser = add_command(commands, "score", score)
    parser.add_argument("hypotheses", type=Path, nargs="+", metavar="HYP", help="one for each test set")
    _add_references(parser)

    parser = add_command(commands, "compare", compare)
    parser.add_argument("base", type=_seed_files, metavar="BASE", help="the baseline's output")
    parser.add_argument(
        "others", type=_seed_files, nargs="+", metavar="HYP", help="each other system's output"
    )
    parser.add_argument(
        "--test", choices=["randomization", "bootstrap"], default="randomization", help="for single files"
    )
    _add_references(parser)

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


def _add_references(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--ref", type=Path, nargs="+", action="append", required=True, metavar="F", help="plain, SGML or XML"
    )
    parser.add_argument(
        "--refs-per-segment",
        type=arguments.positive,
        default=1,
        metavar="N",
        help="a plain file has N references for each segment, on consecutive lines",
    )
    parser.add_argument(
        "--source", type=Path, action="append", help="SGML or XML source that gives the order of HYP's lines"
    )
    parser.add_argument("--lowercase", action="store_true", help="ignore case")
    parser.add_argument("--tokenize", choices=TOKENIZERS, help="default: zh for Chinese references, else 13a")
    arguments.add_encoding(parser)
    parser.add_argument("--hyp-encoding", help="of HYP, if it is not --encoding")
    arguments.add_json(parser)


def _read(
    args: Namespace, outputs: Sequence[Path], references: Sequence[Path], source: Path | None
) -> tuple[list[list[str]], Scorer]:
    encodings = args.hyp_encoding or args.encoding, args.encoding
    texts, matched = read_outputs(outputs, references, source, encodings, args.refs_per_segment)
    return texts, Scorer(matched, args.lowercase, args.tokenize)


def score(args: Namespace) -> None:
    """BLEU and chrF against one or more references.

    For several test sets and their mean, name each HYP, then give one --ref for each, in the same order.
    """
    count = len(args.hypotheses)
    groups = args.ref if count > 1 else [[path for group in args.ref for path in group]]
    sources = args.source or [None] * count
    if len(groups) != count or len(sources) != count:
        raise InputError(
            f"each of the {count} test sets needs its own --ref, and its own --source if any has"
        )
    sets = []
    for path, references, source in zip(args.hypotheses, groups, sources, strict=True):
        (texts,), scorer = _read(args, [path], references, source)
        sets.append({"file": str(path), **asdict(scorer.score(texts))})
    result = sets[0]
    if count > 1:
        result = {key: fmean(scores[key] for scores in sets) for key in ("bleu", "chrf")}
        signatures = " ".join(dict.fromkeys(scores["signature"] for scores in sets))
        result |= {"file": "mean", "signature": signatures, "test_sets": sets}
    if args.json:
        print_json(result)
        return
    rows = [
        [row["file"], f"{row['bleu']:.2f}", f"{row['chrf']:.2f}"] for row in sets + [result] * (count > 1)
    ]
    print_table(["", "BLEU", "chrF"], rows)
    print(f"signature: {result['signature']}")


def _seed_files(text: str) -> list[Path]:
    return [Path(text)] if Path(text).exists() else [Path(part) for part in text.split(",")]


def compare(args: Namespace) -> None:
    """Test whether systems differ from a baseline in BLEU by more than noise.

    Join the outputs of a system's seeds with commas (a1.txt,a2.txt,a3.txt) to cover their noise too.
    """
    from fairseq_syntax.evaluation.comparison import compare_outputs
    from fairseq_syntax.report.tables import outputs_table

    if len(args.source or ()) > 1:
        raise InputError("compare takes one test set, and so one --source")
    systems = [args.base, *args.others]
    files, references = (
        [path for paths in systems for path in paths],
        [path for group in args.ref for path in group],
    )
    texts, scorer = _read(args, files, references, args.source and args.source[0])
    outputs = [(",".join(map(str, paths)), [texts.pop(0) for _ in paths]) for paths in systems]
    result = compare_outputs(outputs, scorer, args.test)
    if args.json:
        print_json(result)
        return
    table = outputs_table(result)
    print_table(table.header, table.rows)
    print(table.note)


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
