"""Time and memory of recombination on copies of the corpus of a `coursera` run. Needs psutil."""

import os
import random
from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

from benchmarks.material import resolved, run_quietly
from benchmarks.scale import seconds_and_memory
from fairseq_syntax.bitext.pairs import AlignedPair, BitextFiles, read_pairs, write_pairs
from fairseq_syntax.recipes.flags import command_line
from fairseq_syntax.study.stages.links import bitext_files
from fairseq_syntax.text.files import count_words

LANGS = "zh", "en"
_KEPT_WORDS = 200
_SWAPPED_AMONG = 100  # Words of neighbouring ranks, which have about as many subwords.


def swapped_words(by_rank: list[str], rng: random.Random) -> dict[str, str]:
    swaps = {word: word for word in by_rank[:_KEPT_WORDS]}
    for start in range(_KEPT_WORDS, len(by_rank), _SWAPPED_AMONG):
        words = by_rank[start : start + _SWAPPED_AMONG]
        swaps.update(zip(words, rng.sample(words, len(words)), strict=True))
    return swaps


def copies(files: BitextFiles) -> Iterator[AlignedPair]:
    """The pairs again and again. Each copy has other words, or the index would hold few distinct phrases."""
    assert files.target
    pairs = list(read_pairs(files))
    ranked = [
        [word for word, _ in count_words([path]).most_common()] for path in (files.source, files.target)
    ]
    for seed in count():
        source_swaps, target_swaps = (swapped_words(words, random.Random(seed)) for words in ranked)
        for pair in pairs:
            assert pair.tree
            source = [source_swaps[word] for word in pair.source]
            target = [target_swaps[word] for word in pair.target]
            yield pair._replace(source=source, target=target, tree=replace(pair.tree, words=source))


def make_data_bin(text: Path, work: Path, size: int) -> BitextFiles:
    """Leaves `work/data-bin`, and returns the files that it was made from."""
    words = text / "words-without-tests"
    large = bitext_files(work / "words", LANGS, "train", work, work)
    small = bitext_files(words, LANGS, "train", text / "trees", text / "links")
    write_pairs(islice(copies(small), size), large)
    for lang in LANGS:
        for split, folder in (("train", work / "words"), ("valid", words)):
            files = "--input", folder / f"{split}.{lang}", "--output", work / f"{split}.{lang}"
            run_quietly("fairseq-syntax", "apply-subwords", text / f"subwords/{lang}.codes", *files)
    splits = "--train", work / "train", "--valid", work / "valid"
    run_quietly("fairseq-syntax", "binarize", *splits, "--out", work / "data-bin")
    assert large.trees
    for split, trees in (("train", large.trees), ("valid", text / "trees/valid.conllu")):
        files = "--trees", trees, "--subwords", work / f"{split}.zh"
        run_quietly("fairseq-syntax", "binarize-trees", work / "data-bin", "--split", split, *files)
    return large


def children_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.recombination", description=__doc__)
    parser.add_argument("run", type=Path, help="--data-only will do")
    parser.add_argument("work", type=Path, help="a new folder")
    parser.add_argument("--pairs", type=int, default=1_250_000)
    args = parser.parse_args()
    text, data_bin = args.run / "text", args.work / "data-bin"
    large = make_data_bin(text, args.work, args.pairs)

    index = ["fairseq-syntax", "index-spans", data_bin, large.source, large.target, "--trees", large.trees]
    index += ["--links", large.forward, large.reverse]
    index += ["--subwords", *(text / f"subwords/{lang}.codes" for lang in LANGS)]
    flags = {"max_tokens": 1800, **resolved("coursera").systems["share-equal"].flags}
    flags |= {"max_update": 10, "no_save": True, "disable_validation": True, "concatenate": 0}
    train = ["fairseq-train", data_bin, "--user-dir", "fairseq_syntax", *command_line(flags)]
    commands = {
        "index-spans": index,
        "ten updates": train,
        "ten updates, after drawing an epoch": [*train, "--recombine", "deep", "--concatenate", "0.3"],
    }
    for name, command in commands.items():
        before = children_seconds()
        _, memory = seconds_and_memory(command)
        print(f"{name}: {children_seconds() - before:.0f} s of CPU time, at most {memory:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
