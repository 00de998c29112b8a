"""Making and using model folders."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import fairseq_syntax
from fairseq_syntax.cli import arguments
from fairseq_syntax.cli.arguments import Commands, add_command, finite, positive
from fairseq_syntax.cli.output import emit, is_typed
from fairseq_syntax.errors import InputError
from fairseq_syntax.modules.flags import option


def register(commands: Commands) -> None:
    parser = add_command(commands, "parse", parse)
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "model", type=Path, nargs="?", metavar="MODEL_DIR", help="or --spacy, or --parser-command"
    )
    which.add_argument("--spacy", metavar="NAME", help="an installed spaCy pipeline")
    arguments.add_running(parser)
    parser.add_argument(
        "--input-format",
        choices=["raw", "segmented", "conllu", "brackets"],
        help="default: conllu or brackets if the input starts as they do, else raw",
    )
    arguments.add_workers(parser)
    _add_parsing(parser)
    parser.add_argument(
        "--confidence",
        choices=["local", "marginal"],
        help="HeadProb from each word's softmax, or over all trees (default: the model folder's)",
    )

    parser = add_command(commands, "calibrate", calibrate)
    parser.add_argument("model", type=Path, metavar="MODEL_DIR")
    parser.add_argument("--gold", type=Path, required=True, help="trees that the model was not trained on")
    arguments.add_encoding(parser)
    arguments.add_device(parser)
    _add_parsing(parser)

    parser = add_command(commands, "export", export)
    parser.add_argument("model", type=Path, metavar="MODEL_DIR")
    parser.add_argument("--to", choices=["fairseq", "ctranslate2", "transformers"], required=True)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--quantization", choices=["float32", "int8"], default="float32", help="for ctranslate2"
    )
    parser.add_argument(
        "--shortlist",
        type=Path,
        nargs="+",
        default=[],
        metavar="F",
        help="for ctranslate2: learn one from segmented SOURCE and TARGET and one or two files of LINKS",
    )

    parser = add_command(commands, "pack", pack)
    parser.add_argument(
        "checkpoints",
        type=Path,
        nargs="+",
        metavar="MODEL",
        help="checkpoints, which are averaged, or a Hugging Face translator's folder or name",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL_DIR")
    for short, side in (("-s", "source"), ("-t", "target")):
        parser.add_argument(
            short, f"--{side}-lang", help="translation (default: the training's or the data-bin's)"
        )
    parser.add_argument("--beam", type=positive, help="translation (default: a Hugging Face model's, or 5)")
    parser.add_argument("--lenpen", type=finite, help="translation (default: a Hugging Face model's, or 1)")
    _add_checkpoint_options(parser)


def _add_checkpoint_options(parser: ArgumentParser) -> None:
    parser.add_argument("--data-bin", type=Path, help="translation: holds the dictionaries")
    parser.add_argument("--subwords", type=Path, nargs=2, help="translation: source's and target's model")
    trees = parser.add_mutually_exclusive_group()
    trees.add_argument("--parser", type=Path, metavar="MODEL_DIR", help="for a model that reads trees")
    trees.add_argument(
        "--spacy",
        metavar="NAME",
        help="this pipeline gives those trees and, with no --source-segmenter, the words",
    )
    trees.add_argument("--external-parser", action="store_true", help="translate's --parser-command does")
    parser.add_argument("--reordering", type=Path, metavar="RULES", help="that the source was reordered by")
    parser.add_argument("--projective", action="store_true", help="that parser uses Eisner's search")
    parser.add_argument("--lang", default="zh", help="a parser's language (default: zh)")
    parser.add_argument(
        "--bert", "--encoder", help="where training's --bert or --encoder is now, if it has moved"
    )
    arguments.add_segmenter(parser, "source-")
    arguments.add_segmenter(parser, "target-")


def _add_parsing(parser: ArgumentParser) -> None:
    parser.add_argument("--scheme", help="which of a joint model's annotation schemes")
    parser.add_argument("--projective", action="store_true", help="Eisner's search, for no crossing arcs")


def parse(args: Namespace) -> None:
    """Parse raw text, segmented text or the words of trees into CoNLL-U, or into bracketed trees."""
    from fairseq_syntax.inference.folder import ModelSettings
    from fairseq_syntax.inference.parse_files import describe_unparsed, parse_file, parse_file_outside
    from fairseq_syntax.inference.parser import WINDOW
    from fairseq_syntax.inference.phrase_parser import open_parser
    from fairseq_syntax.parsers.outside.settings import OutsideSettings

    command = arguments.parser_command_from(args)
    if not (args.model or args.spacy or command):
        raise InputError("name the parser: a MODEL_DIR, --spacy or --parser-command")
    settings = ModelSettings.load(args.model) if args.model else None
    outside = (
        settings.outside_parser(command)
        if settings
        else OutsideSettings(spacy=args.spacy).open(None, command)
    )
    live = is_typed(args.input)
    unparsed: list[int] = []
    if outside:
        if args.scheme or args.projective or args.confidence:
            raise InputError("--scheme, --projective and --confidence do not apply to an outside parser")
        blocks = parse_file_outside(
            outside, args.input, args.input_format, args.encoding, args.workers, unparsed
        )
    else:
        assert settings
        parser = open_parser(args.model, args.scheme, args.device, args.confidence)
        window, workers = (1, 1) if live else (WINDOW, args.workers)
        segmenter = settings.outside_segmenter(command) if args.input_format in (None, "raw") else None
        blocks = parse_file(
            parser,
            args.input,
            args.input_format,
            args.encoding,
            args.projective,
            window,
            workers,
            unparsed,
            segmenter,
        )
    emit(blocks, args.output, live)
    if unparsed:
        raise InputError(describe_unparsed(unparsed))


def calibrate(args: Namespace) -> None:
    """Fit a model folder's arc confidences to gold trees, so that they say how often an arc is right."""
    from fairseq_syntax.inference.parser import Parser
    from fairseq_syntax.inference.parser import calibrate as fit
    from fairseq_syntax.trees.conll import read_treebank

    gold = list(read_treebank(args.gold, args.encoding))
    parser = Parser(args.model, args.scheme, args.device)
    fit(parser, gold, args.projective)
    print(f"Calibrated on {len(gold)} trees. The default confidence is {parser.confidence}.")


def export(args: Namespace) -> None:
    """Strip a model of its syntax for plain fairseq, or convert it for CTranslate2 or transformers."""
    fairseq_syntax.load(args.model).export(args.to, args.out, args.quantization, args.shortlist)


def pack(args: Namespace) -> None:
    """Make a model folder from a Hugging Face translator, or from checkpoints and their text settings."""
    from fairseq_syntax.inference.huggingface.library import is_huggingface

    if len(args.checkpoints) == 1 and is_huggingface(str(args.checkpoints[0])):
        _pack_huggingface(args)
    else:
        _pack_checkpoints(args)


def _pack_huggingface(args: Namespace) -> None:
    from fairseq_syntax.inference.huggingface.importing import import_translator

    (model,) = args.checkpoints
    plain = ArgumentParser()
    _add_checkpoint_options(plain)
    given = [flag for flag, default in vars(plain.parse_args([])).items() if getattr(args, flag) != default]
    if not model.exists() and (given or not (args.source_lang or args.target_lang)):
        raise InputError(f"{model}: no such checkpoint. If it is a Hugging Face name, give -s and -t alone")
    if given:
        raise InputError(
            f"a Hugging Face translator brings its own text settings, and takes no {option(given[0])}"
        )
    if not (args.source_lang and args.target_lang):
        raise InputError("a Hugging Face translator needs -s and -t")
    import_translator(
        str(model), (args.source_lang, args.target_lang), args.out, beam=args.beam, lenpen=args.lenpen
    )


def _pack_checkpoints(args: Namespace) -> None:
    from fairseq_syntax.data.checkpoint_files import model_flags, read_state
    from fairseq_syntax.inference.pack import (
        DEFAULT_BEAM,
        DEFAULT_LENPEN,
        language_pair,
        pack_bert,
        pack_parser,
        pack_translator,
    )
    from fairseq_syntax.models.abilities import model_class
    from fairseq_syntax.parsers.abilities import parser_abilities
    from fairseq_syntax.parsers.bert.tuning import MaskedBert
    from fairseq_syntax.parsers.outside.settings import OutsideSettings
    from fairseq_syntax.text.moses_scripts import as_in_dictionary

    arch = model_flags(read_state(args.checkpoints[-1]))["_name"]
    if model_class(arch) is MaskedBert:
        pack_bert(args.checkpoints, args.out, args.bert)
        return
    if parser_abilities(arch):
        pack_parser(
            args.checkpoints, arguments.segmenter_from(args, args.lang, "source_"), args.out, args.bert
        )
        return
    if not (args.data_bin and args.subwords):
        raise InputError("a translation model needs --data-bin and --subwords")
    langs = language_pair(args.checkpoints[-1], args.data_bin, (args.source_lang, args.target_lang))
    outside = None
    if args.spacy or args.external_parser:
        outside = OutsideSettings(spacy=args.spacy, segments=not args.source_segmenter)
        args.source_segmenter = args.source_segmenter or "spaces"
    source, target = (
        as_in_dictionary(arguments.segmenter_from(args, lang, prefix), args.data_bin / f"dict.{lang}.txt")
        for lang, prefix in zip(langs, ("source_", "target_"), strict=True)
    )
    pack_translator(
        args.checkpoints,
        args.data_bin,
        (source, target),
        args.subwords,
        args.out,
        args.beam or DEFAULT_BEAM,
        DEFAULT_LENPEN if args.lenpen is None else args.lenpen,
        args.parser,
        args.projective,
        outside,
        {"reordering": args.reordering},
        args.bert,
    )
