"""A large Chinese-English corpus from raw text to a data-bin, by `train` and by the stock tools.

    python -m benchmarks.large_corpus SOURCE TARGET WORK [--pairs N]

Neither parses. It needs psutil. Run nothing else meanwhile.
"""

from argparse import ArgumentParser
from itertools import islice
from pathlib import Path

import loky

from benchmarks.preprocessing import STOCK_TOOLS
from benchmarks.scale import seconds_and_memory
from fairseq_syntax.text.lines import read_lines, write_lines
from fairseq_syntax.text.subwords import Bpe


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.large_corpus", description=__doc__)
    for name in ("source", "target", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--pairs", type=int, default=1_250_000, help="the first ones (default: %(default)s)")
    args = parser.parse_args()
    if args.work.exists():
        parser.error(f"{args.work} exists already")
    for lang, path in (("zh", args.source), ("en", args.target)):
        write_lines(args.work / f"train.{lang}", islice(read_lines(path), args.pairs))
        write_lines(args.work / f"valid.{lang}", islice(read_lines(path), 1000))

    options = ["--out", args.work / "ours", "--data-only", "--set", "systems={baseline: }"]
    # The stock tools are given their held-out files too.
    for flag in ("--valid", "--test"):
        options += [flag, args.work / "valid.zh", args.work / "valid.en"]
    ours, memory = seconds_and_memory(
        ["fairseq-syntax", "train", args.work / "train.zh", args.work / "train.en", *options]
    )
    print(f"ours: {ours:.0f} s, at most {memory:.2f} GB", flush=True)
    merges = len(Bpe(args.work / "ours/text/subwords/en.codes").ranks)
    stock, memory = seconds_and_memory(
        [STOCK_TOOLS, args.work, args.work / "stock", merges, loky.cpu_count()]
    )
    print(f"stock tools: {stock:.0f} s ({stock / ours:.2f}x), at most {memory:.2f} GB")


if __name__ == "__main__":
    main()
