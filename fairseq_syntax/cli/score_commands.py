"""Scores for translations."""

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
from fairseq_syntax.text.test_sets import read_outputs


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
