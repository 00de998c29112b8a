"""Print a setting that `fairseq-syntax train` would choose, so that the shell scripts repeat none of them."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from fairseq_syntax.errors import InputError, describe_os_error
from fairseq_syntax.recipes import sizing
from fairseq_syntax.recipes.flags import PARSING, command_line
from fairseq_syntax.text.lines import read_lines


def subword_size(args: Namespace) -> None:
    """The number of merges follows from the target's size, for both languages."""
    from fairseq_syntax.study.survey import estimated_subwords

    subwords = sum(map(estimated_subwords, read_lines(args.target)))
    corpus = _statistics(target_subwords=subwords)
    # The scripts train Transformer base, which the rule allows only on a GPU.
    size = sizing.merges(corpus, sizing.sizes_for(corpus, on_gpu=True)[0])
    if args.tool == "sentencepiece":  # Its size counts the characters too.
        size += len({character for line in read_lines(args.words) for character in line})
    print(size)


def parser_flags(args: Namespace) -> None:
    """Arguments of fairseq-train, none with a space in it. A CoNLL file has about one line for each word."""
    corpus = _statistics(treebank_words=sum(1 for _ in read_lines(args.treebank)))
    flags = PARSING | sizing.parser_flags(corpus)
    if args.updates:
        warmup = int(str(flags["warmup_updates"])) * args.updates // int(str(flags["max_update"]))
        flags |= {"max_update": args.updates, "warmup_updates": max(1, warmup)}
    print(*command_line(flags))


def _statistics(target_subwords: int = 0, treebank_words: int = 0) -> sizing.CorpusStatistics:
    """The two settings above read no other statistic."""
    return sizing.CorpusStatistics(
        pairs=0,
        source_subwords=0,
        target_subwords=target_subwords,
        mean_length=0,
        treebank_words=treebank_words,
    )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    settings = parser.add_subparsers(required=True)
    size = settings.add_parser("subword-size")
    size.add_argument("tool", choices=["bpe", "sentencepiece"])
    size.add_argument("words", type=Path, help="the training text of the language to split")
    size.add_argument("target", type=Path, help="the training text of the target language")
    size.set_defaults(show=subword_size)
    flags = settings.add_parser("parser-flags")
    flags.add_argument("treebank", type=Path, help="the training trees")
    flags.add_argument("--updates", type=int, help="another length, to which the warm-up is scaled")
    flags.set_defaults(show=parser_flags)
    args = parser.parse_args()
    try:
        args.show(args)
    except InputError as error:
        parser.exit(1, f"error: {error}\n")
    except OSError as error:
        parser.exit(1, f"error: {describe_os_error(error)}\n")


if __name__ == "__main__":
    main()
