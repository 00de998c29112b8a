"""Raw text to a data-bin, one step a command."""

from argparse import ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Iterable, Iterator, Mapping
from itertools import zip_longest
from pathlib import Path
from typing import get_args

from fairseq_syntax.cli import arguments
from fairseq_syntax.cli.arguments import Commands, add_command, positive
from fairseq_syntax.cli.output import emit_lines
from fairseq_syntax.errors import InputError
from fairseq_syntax.storage import (
    refuse_filled_folder,
    refuse_leaving_stale,
    refuse_overwriting_inputs,
    staged,
    text_writers,
)
from fairseq_syntax.text.aligned import read_sentences
from fairseq_syntax.text.corpus import read_aligned, read_corpus
from fairseq_syntax.text.entities import without_entities
from fairseq_syntax.text.escapes import BPE_MARK, WORD_MARK
from fairseq_syntax.text.forms import CorpusFormat
from fairseq_syntax.text.lines import STDIN, read_lines
from fairseq_syntax.text.splits import plain_form, rows_by_sentence
from fairseq_syntax.trees.corpus import DEFAULT_MAX_WORDS, CorpusFiles, clean_corpus


def register(commands: Commands) -> None:
    parser = add_command(commands, "extract", extract)
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE", help="source and target, or one file")
    parser.add_argument(
        "--format", choices=get_args(CorpusFormat), help="of one file (default: by its suffix or first lines)"
    )
    fields = parser.add_mutually_exclusive_group()
    fields.add_argument(
        "--columns",
        type=positive,
        nargs=2,
        metavar="N",
        help="the source's and the target's (default: by the header row, else 1 2)",
    )
    fields.add_argument(
        "--keys", nargs=2, metavar="KEY", help="JSON or Parquet: the source's and the target's"
    )
    parser.add_argument(
        "--skip-rows",
        type=_count,
        metavar="N",
        help="title and header rows (default: those that clearly are)",
    )
    parser.add_argument(
        "--quoted", action=BooleanOptionalAction, help="whether quotation marks wrap cells, or are text"
    )
    parser.add_argument("--delimiter", metavar="CHAR", help="between the columns, such as ;")
    parser.add_argument("--out", required=True, metavar="PREFIX", help="writes PREFIX.zh and PREFIX.en")
    arguments.add_languages(parser)
    arguments.add_encoding(parser)

    parser = add_command(commands, "segment", segment)
    parser.add_argument("--lang", required=True, help="language code, such as zh or en")
    arguments.add_segmenter(parser)
    arguments.add_streams(parser)
    arguments.add_workers(parser)

    parser = add_command(commands, "clean", clean)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--trees", type=Path, help="the source's trees; the kept ones go to PREFIX.conllu")
    parser.add_argument("--out", required=True, metavar="PREFIX", help="writes PREFIX.zh and PREFIX.en")
    parser.add_argument("--max-words", type=positive, default=DEFAULT_MAX_WORDS, help="default: %(default)s")
    arguments.add_languages(parser)
    arguments.add_encoding(parser)

    parser = add_command(commands, "learn-subwords", learn)
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE", help="segmented text")
    parser.add_argument("--size", type=positive, default=32000, help="merges or subwords (default: 32000)")
    parser.add_argument(
        "--out", type=Path, required=True, help="NAME.codes (BPE) or NAME.model (SentencePiece)"
    )
    arguments.add_encoding(parser)

    parser = add_command(commands, "apply-subwords", apply)
    parser.add_argument(
        "model", type=Path, help="subword-nmt's or fastBPE's codes, or a SentencePiece .model"
    )
    parser.add_argument("--raw", action="store_true", help="the text is not segmented: do as spm_encode does")
    arguments.add_streams(parser)
    arguments.add_workers(parser)

    parser = add_command(commands, "binarize", binarize)
    parser.add_argument("--train", required=True, metavar="PREFIX", help="reads PREFIX.zh and PREFIX.en")
    parser.add_argument("--valid", required=True, metavar="PREFIX")
    parser.add_argument("--test", metavar="PREFIX")
    parser.add_argument("--out", type=Path, required=True, metavar="DATA_BIN")
    parser.add_argument("--joined-dictionary", action="store_true", help="one dictionary for both sides")
    parser.add_argument(
        "--keep-test-sentences", action="store_true", help="train on pairs that valid or test has too"
    )
    arguments.add_languages(parser)


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"must be 0 or more, not {text}")
    return int(text)


def _sides(prefix: str, args: Namespace) -> tuple[Path, Path]:
    if args.source_lang == args.target_lang:
        raise InputError("the source and target language codes name the files, so they must differ")
    return Path(f"{prefix}.{args.source_lang}"), Path(f"{prefix}.{args.target_lang}")


def extract(args: Namespace) -> None:
    """Write a corpus in any format as two aligned UTF-8 files."""
    pairs = read_corpus(
        args.files,
        (args.source_lang, args.target_lang),
        format=args.format,
        columns=args.columns and tuple(args.columns),
        keys=args.keys and tuple(args.keys),
        skip_rows=args.skip_rows,
        quoted=args.quoted,
        delimiter=args.delimiter,
        encoding=args.encoding,
    )
    paths = _sides(args.out, args)
    refuse_overwriting_inputs(paths, args.files)
    _write_pairs(pairs, paths, f"{args.files[0]} holds no pair with text on both sides")


def _write_pairs(pairs: Iterable[tuple[str, str]], paths: tuple[Path, Path], if_empty: str) -> None:
    has_text = False
    with text_writers(paths) as (sources, targets):
        for source, target in pairs:
            print(source, file=sources)
            print(target, file=targets)
            has_text = has_text or bool(source and target)
        if not has_text:
            raise InputError(if_empty)


def segment(args: Namespace) -> None:
    """Split raw lines into words."""
    from fairseq_syntax.text.files import segment_lines

    segmenter = arguments.segmenter_from(args, args.lang)
    lines = read_sentences(args.input, args.encoding)
    if segmenter.tool != "spaces":
        lines = without_entities(lines, "standard input" if args.input == STDIN else args.input)
    emit_lines(segment_lines(lines, segmenter, args.workers), args.output)


def clean(args: Namespace) -> None:
    """Drop empty and over-long pairs from segmented text, with their trees."""
    corpus = CorpusFiles(args.source, args.target, args.trees)
    kept = CorpusFiles(*_sides(args.out, args), Path(f"{args.out}.conllu") if args.trees else None)
    refuse_overwriting_inputs(filter(None, kept), filter(None, corpus))
    refuse_leaving_stale(args.out, kept)
    clean_corpus(corpus, kept, args.max_words, args.encoding)


def learn(args: Namespace) -> None:
    """Learn a subword model from segmented text; from both sides' files, a joint one."""
    from fairseq_syntax.text.files import count_words
    from fairseq_syntax.text.subwords import learn_subwords

    refuse_overwriting_inputs([args.out], args.files)
    learn_subwords(count_words(args.files, args.encoding), args.size, args.out)


def apply(args: Namespace) -> None:
    """Split segmented lines into subwords."""
    from fairseq_syntax.text.files import subword_lines

    lines = read_lines(args.input, args.encoding)
    emit_lines(subword_lines(lines, args.model, args.workers, args.raw), args.output)


def binarize(args: Namespace) -> None:
    """Make a fairseq data-bin from subword text."""
    from fairseq_syntax.data.left_out import save_left_out
    from fairseq_syntax.data.text_store import binarize_text

    prefixes = {"train": args.train, "valid": args.valid, "test": args.test}
    splits = {split: _sides(prefix, args) for split, prefix in prefixes.items() if prefix}
    langs = args.source_lang, args.target_lang
    leaked = set() if args.keep_test_sentences else _leaked_lines(splits)
    if not leaked:
        binarize_text(args.out, langs, splits, args.joined_dictionary)
        return
    refuse_filled_folder(args.out)
    with staged(args.out) as draft:
        kept = _sides(f"{draft}-train", args)
        pairs = (pair for number, pair in enumerate(read_aligned(*splits["train"])) if number not in leaked)
        _write_pairs(pairs, kept, "every training pair is in valid or test: see --keep-test-sentences")
        try:
            binarize_text(draft, langs, splits | {"train": kept}, args.joined_dictionary)
        except InputError as error:
            message = str(error)
            for copy, path in zip(kept, splits["train"], strict=True):
                message = message.replace(str(copy), f"{path} without its {len(leaked)} test sentences")
            raise InputError(message) from None
        save_left_out(draft, leaked)


def _leaked_lines(splits: Mapping[str, tuple[Path, Path]]) -> set[int]:
    """The lines of `train`, counted from 0, whose source or target is in another split.

    A split that names the training files is there to see whether a model can learn at all, so it is ignored.
    """

    def sentences(path: Path) -> Iterator[str]:
        return (line.replace(f"{BPE_MARK} ", "").replace(WORD_MARK, "") for line in read_lines(path))

    held_out = [files for files in splits.values() if files != splits["train"]]
    sources = [plain_form(text) for source, _ in held_out for text in sentences(source)]
    targets = [plain_form(text) for _, target in held_out for text in sentences(target)]
    # Sides of unequal length are refused later, with a message that names them.
    pairs = zip_longest(sentences(splits["train"][0]), sentences(splits["train"][1]), fillvalue="")
    by_source, by_target = rows_by_sentence(pairs, sources, targets)
    return {number for numbers in (*by_source.values(), *by_target.values()) for number in numbers}
