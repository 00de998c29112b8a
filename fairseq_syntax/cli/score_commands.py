"""Scores for translations."""

from argparse import ArgumentParser, Namespace, _ActionsContainer
from collections.abc import Sequence
from dataclasses import asdict
from itertools import chain, islice
from pathlib import Path
from statistics import fmean
from typing import Any, get_args

from fairseq_syntax.cli import arguments
from fairseq_syntax.cli.arguments import Commands, add_command
from fairseq_syntax.cli.output import print_json, print_table
from fairseq_syntax.errors import InputError
from fairseq_syntax.evaluation.bleu import Scorer
from fairseq_syntax.evaluation.checks import Text, check_output
from fairseq_syntax.evaluation.segment_scores import compare_scores, parse_scores
from fairseq_syntax.evaluation.significance import Test, compare_outputs
from fairseq_syntax.report.tables import outputs_table
from fairseq_syntax.text.entities import without_entities
from fairseq_syntax.text.generate_log import as_text
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.test_sets import read_outputs
from fairseq_syntax.text.tokenization import Metric, Tokenizer


def register(commands: Commands) -> None:
    parser = add_command(commands, "score", score)
    parser.add_argument(
        "hypotheses",
        type=Path,
        nargs="+",
        metavar="HYP",
        help="plain, SGML, XML or fairseq-generate's log; one for each test set",
    )
    _add_scoring(parser, parser)

    parser = add_command(commands, "compare", compare)
    parser.add_argument("base", type=_seed_files, metavar="BASE", help="the baseline's output")
    parser.add_argument(
        "others", type=_seed_files, nargs="+", metavar="HYP", help="each other system's output"
    )
    parser.add_argument("--test", choices=get_args(Test), default="randomization", help="for single files")
    against = parser.add_mutually_exclusive_group(required=True)
    against.add_argument(
        "--scores", action="store_true", help="the files hold another tool's score for each segment"
    )
    _add_scoring(parser, against)


def _add_scoring(parser: ArgumentParser, references: _ActionsContainer) -> None:
    references.add_argument(
        "--ref",
        type=Path,
        nargs="+",
        action="append",
        required=references is parser,
        metavar="F",
        help="plain, SGML or XML; or both sides, as TSV, JSON and so on, in the languages -s and -t",
    )
    parser.add_argument(
        "--refs-per-segment",
        type=arguments.positive,
        default=1,
        metavar="N",
        help="a plain file has N references for each segment, between tabs or on consecutive lines",
    )
    parser.add_argument(
        "--source", type=Path, action="append", help="SGML or XML source that gives the order of HYP's lines"
    )
    parser.add_argument(
        "--system",
        action="append",
        default=[],
        metavar="NAME",
        help="which system of a file that holds several; once for each output in SGML or XML",
    )
    parser.add_argument(
        "--metric", choices=get_args(Metric), default="sacrebleu", help="which BLEU (default: sacrebleu)"
    )
    parser.add_argument(
        "--lowercase", action="store_true", help="ignore case, as the mteval scripts do unless given -c"
    )
    parser.add_argument(
        "--tokenize",
        choices=get_args(Tokenizer),
        help="default: 13a; for sacrebleu, zh on Chinese and char on Japanese or Korean; none for multi-bleu",
    )
    parser.add_argument(
        "--force", action="store_true", help="score text that has subword marks or is tokenised differently"
    )
    arguments.add_languages(parser)
    arguments.add_encoding(parser)
    parser.add_argument("--hyp-encoding", help="of HYP, if it is not --encoding")
    arguments.add_json(parser)


def _seed_files(text: str) -> list[Path]:
    return [Path(text)] if Path(text).exists() else [Path(part) for part in text.split(",")]


def _read(
    args: Namespace,
    paths: Sequence[Path],
    references: Sequence[Path],
    source: Path | None,
    systems: Sequence[str],
) -> tuple[list[Text], Scorer]:
    encodings = args.hyp_encoding or args.encoding, args.encoding
    langs = args.source_lang, args.target_lang
    sides, matched = read_outputs(paths, references, source, encodings, args.refs_per_segment, systems, langs)
    outputs = [
        Text(f"{side.path}:{side.name}" if systems and side.name else str(side.path), side.texts)
        for side in sides
    ]
    if args.force:
        return outputs, Scorer(matched, args.lowercase, args.tokenize, args.metric)
    name = " or ".join(map(str, references))
    outputs = [Text(output.name, _plain(output.lines, output.name)) for output in outputs]
    matched = [[text or None for text in _plain(texts, name)] for texts in matched]
    scorer = Scorer(matched, args.lowercase, args.tokenize, args.metric)
    for output in outputs:
        check_output(output, name, scorer)
    return outputs, scorer


def _plain(lines: Sequence[str | None], name: str) -> list[str]:
    """Lines that were cut out of fairseq-generate's log have a model's joiners too."""
    return list(without_entities(as_text([line or "" for line in lines]), name))


def score(args: Namespace) -> None:
    """BLEU and chrF against one or more references.

    For several test sets and their mean, name each HYP, then give one --ref for each, in the same order.
    """
    count = len(args.hypotheses)
    references = args.ref if count > 1 else [list(chain.from_iterable(args.ref))]
    sources = args.source or [None] * count
    systems = [[name] for name in args.system] or [[]] * count
    if not len(references) == len(sources) == len(systems) == count:
        raise InputError(
            f"each of the {count} test sets needs its own --ref, and its own --source or --system if any has"
        )
    sets = []
    for path, paths, source, system in zip(args.hypotheses, references, sources, systems, strict=True):
        (output,), scorer = _read(args, [path], paths, source, system)
        sets.append(
            {"file": output.name, **asdict(scorer.score(output.lines)), "segments": len(scorer.scored)}
        )
    rows = [*sets, _mean_of(sets)] if count > 1 else sets
    if args.json:
        print_json(rows[-1])
        return
    print_table(["", "BLEU", "chrF"], [[r["file"], f"{r['bleu']:.2f}", f"{r['chrf']:.2f}"] for r in rows])
    print(f"signature: {rows[-1]['signature']}")


def _mean_of(sets: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "bleu": fmean(scores["bleu"] for scores in sets),
        "chrf": fmean(scores["chrf"] for scores in sets),
        "file": "mean",
        "signature": " ".join(dict.fromkeys(scores["signature"] for scores in sets)),
        "test_sets": sets,
    }


def compare(args: Namespace) -> None:
    """Test whether systems differ from a baseline in BLEU by more than noise.

    Join the outputs of a system's seeds with commas (a1.txt,a2.txt,a3.txt) to cover their noise too.
    """
    result = _compare_scores(args) if args.scores else _compare_outputs(args)
    if args.json:
        print_json(result)
        return
    table = outputs_table(result)
    print_table(table.header, table.rows)
    print(table.note)


def _compare_scores(args: Namespace) -> dict[str, Any]:
    encoding = args.hyp_encoding or args.encoding
    systems = [
        {str(path): parse_scores(read_lines(path, encoding), path) for path in files}
        for files in (args.base, *args.others)
    ]
    return compare_scores(systems, args.test)


def _compare_outputs(args: Namespace) -> dict[str, Any]:
    source, *more_sources = args.source or [None]
    if more_sources:
        raise InputError("compare takes one test set, and so one --source")
    seed_files = [args.base, *args.others]
    paths = list(chain.from_iterable(seed_files))
    outputs, scorer = _read(args, paths, list(chain.from_iterable(args.ref)), source, args.system)
    remaining = iter(outputs)
    systems = []
    for files in seed_files:
        seeds = list(islice(remaining, len(files)))
        systems.append((",".join(seed.name for seed in seeds), [seed.lines for seed in seeds]))
    return compare_outputs(systems, scorer, args.test)
