"""`train`: from a corpus's files to scored models, by way of an ordinary recipe."""

from argparse import Namespace
from copy import deepcopy
from itertools import islice
from pathlib import Path
from typing import Any

from fairseq_syntax.cli.arguments import Commands, add_command, add_encoding, add_languages, finite, positive
from fairseq_syntax.cli.remedies import named_test_sets, numbered
from fairseq_syntax.cli.run_commands import add_run_options, run_document
from fairseq_syntax.errors import InputError

_STUDENT = "student"


def register(commands: Commands) -> None:
    parser = add_command(commands, "train", train)
    parser.add_argument(
        "source",
        type=Path,
        metavar="SOURCE",
        help="one sentence a line; or both sides, as TSV, TMX and so on",
    )
    parser.add_argument("target", type=Path, nargs="?", metavar="TARGET", help="their translations")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    add_languages(parser)
    parser.set_defaults(source_lang=None, target_lang=None)
    add_encoding(parser)
    files: dict[str, Any] = {"type": Path, "nargs": "+", "metavar": ("SOURCE", "REF")}
    parser.add_argument(
        "--valid", **files, help="or one file of both sides (default: pairs held out of the corpus)"
    )
    parser.add_argument("--test", **files, action="append", help="likewise; repeat it for more test sets")
    parser.add_argument(
        "--extra",
        type=Path,
        nargs="+",
        action="append",
        default=[],
        metavar=("SOURCE", "TARGET"),
        help="pairs from another domain, in one file or two; repeat it for more",
    )
    parser.add_argument(
        "--monolingual",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="text in the target language, to back-translate, or in the source language, for a student",
    )
    parser.add_argument(
        "--encoder", metavar="NAME", help="a pretrained encoder of the source: a Hugging Face name or folder"
    )
    parser.add_argument(
        "--spacy", metavar="NAME", help="parses the source (default: the one installed for it)"
    )
    parser.add_argument(
        "--treebank",
        type=Path,
        metavar="FILE",
        help="train the parser on this CoNLL-U; ud-chinese fetches the public Chinese trees, and BERT",
    )
    parser.add_argument(
        "--from",
        dest="start",
        metavar="MODEL",
        help="fine-tune this model folder, or a Hugging Face translator's folder or name",
    )
    parser.add_argument(
        "--hours", type=finite, metavar="H", help="the whole run's budget (default: to converge)"
    )
    parser.add_argument(
        "--seeds", type=positive, metavar="N", help="trainings of each system; verdicts need 3"
    )
    add_run_options(parser)


def train(args: Namespace) -> None:
    """Train and score a baseline and the joint models on your corpus. Run it again to resume."""
    from fairseq_syntax.recipes.documents import Document, Origin

    document = Document(recipe_for(args), {(): Origin("train", Path.cwd())}, [])
    run_document(document, args, offers_both_sides=True)


def recipe_for(args: Namespace) -> dict[str, Any]:
    from fairseq_syntax.recipes.checking import MAX_TRAININGS
    from fairseq_syntax.recipes.loading import DEFAULT_SYSTEMS
    from fairseq_syntax.recipes.schema import FORMAT_VERSION

    corpus: dict[str, Any] = {"train": _pairs([args.source, *filter(None, [args.target])])}
    if args.extra:
        corpus["extra"] = {
            numbered("extra", number): _pairs(files) for number, files in enumerate(args.extra, 1)
        }
    if args.monolingual:
        corpus["monolingual"] = _monolingual(args)
    if args.valid:
        corpus["valid"] = _test_set("--valid", args.valid, args.encoding)
    if args.test:
        corpus["tests"] = {
            name: _test_set("--test", files, args.encoding) for name, files in named_test_sets(args).items()
        }
    recipe = {
        "format_version": FORMAT_VERSION,
        "encoding": args.encoding,
        "corpus": corpus,
        **_parser_keys(args),
    }
    for side, given, default in (("source", args.source_lang, "zh"), ("target", args.target_lang, "en")):
        if given or not args.start:  # A model folder knows its languages.
            recipe[side] = {"lang": given or default}
    if args.encoder:
        recipe["encoder"] = args.encoder
    if args.start:
        recipe["from"] = args.start
    if "source" in corpus.get("monolingual", ()):
        teacher = next((name for name in args.systems if name != _STUDENT), "baseline")
        recipe["systems"] = deepcopy(DEFAULT_SYSTEMS) | {_STUDENT: {"distill_from": teacher}}
        args.systems = args.systems and list(dict.fromkeys([*args.systems, teacher, _STUDENT]))
    if args.hours is not None:
        recipe["hours"] = args.hours
    if args.seeds:
        if args.seeds > MAX_TRAININGS:
            raise InputError(f"--seeds: a run is limited to {MAX_TRAININGS} trainings")
        recipe["seeds"] = list(range(1, args.seeds + 1))
    return recipe


def _pairs(files: list[Path]) -> dict[str, str]:
    if len(files) > 2:
        raise InputError("--extra takes one file of both sides, or a source and a target: repeat it for more")
    keys = ["source", "target"] if len(files) == 2 else ["file"]
    return dict(zip(keys, map(str, files), strict=True))


def _monolingual(args: Namespace) -> dict[str, list[str]]:
    """Each file under the side whose language it is in."""
    from fairseq_syntax.text.aligned import read_sentences
    from fairseq_syntax.text.identification import side_of
    from fairseq_syntax.text.languages import SAMPLE_LINES

    langs = args.source_lang or "zh", args.target_lang or "en"
    sides: dict[str, list[str]] = {}
    for file in args.monolingual:
        if not file.is_file():
            raise InputError(f"--monolingual: there is no file {file}")
        side = side_of(
            list(islice(filter(str.strip, read_sentences(file, args.encoding)), SAMPLE_LINES)), langs
        )
        if side is None:
            raise InputError(
                f"{file} is not clearly in {langs[0]} or in {langs[1]}. See -s and -t, or name its side, "
                "as in --set corpus.monolingual.target=FILE"
            )
        sides.setdefault(("source", "target")[side], []).append(str(file))
    return sides


def _test_set(option: str, files: list[Path], encoding: str) -> dict[str, Any]:
    """One file must hold both sides, as a corpus in one file or WMT's XML does."""
    from fairseq_syntax.text.forms import holds_both_sides
    from fairseq_syntax.text.test_sets import holds_markup

    source, *references = files
    is_alone = not references and source.is_file()
    if is_alone and not (holds_markup(source, encoding) or holds_both_sides(source, encoding, True)):
        raise InputError(
            f"{option} takes the source and then each reference, but has only {source}. "
            "If that holds both, `fairseq-syntax extract` with --format writes them as two files"
        )
    return {"source": str(source), "references": [str(path) for path in references or [source]]}


def _parser_keys(args: Namespace) -> dict[str, Any]:
    from fairseq_syntax.recipes import chinese_treebanks
    from fairseq_syntax.text.languages import base_language

    if sum(value is not None for value in (args.spacy, args.treebank, args.parser_command)) > 1:
        raise InputError("give one of --spacy, --treebank and --parser-command")
    if args.spacy:
        return {"parser": {"spacy": args.spacy}}
    if str(args.treebank) == chinese_treebanks.NAME and not args.treebank.exists():
        if base_language(args.source_lang or "zh") != "zh":
            raise InputError(f"--treebank {args.treebank} is for a Chinese source, not {args.source_lang}")
        files = {**chinese_treebanks.FILES, "encoding": "utf-8"}
        return {"treebanks": {chinese_treebanks.NAME: files}, "parser": deepcopy(chinese_treebanks.PARSER)}
    if args.treebank:
        treebank = {"train": str(args.treebank), "hold_out": {"valid": 0.05, "test": 0.1}}
        return {"treebanks": {"treebank": treebank}, "parser": {}}
    return {"parser": {"external": True}} if args.parser_command else {}
