"""A Chinese-English corpus with noise of known kinds put among its pairs, and what the check makes of it.

    python -m benchmarks.noisy_corpus make CHINESE ENGLISH --out DIR [--share 0.3]
    python -m benchmarks.noisy_corpus count DIR RUN_DIR

`make` writes `train.zh`, `train.en` and each line's kind in `kinds`. The kinds follow Khayrallah and Koehn
(2018). `count` tells which share of each kind a run on those files has left out.
"""

import random
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from fairseq_syntax.text.aligned import Pair
from fairseq_syntax.text.lines import read_lines, write_lines

_BOILERPLATE = (
    "Click here to subscribe to our channel for more videos .",
    "Subtitles by the community . All rights reserved .",
    "This page has not been translated yet .",
    "Please enable cookies in your browser , and try again .",
)
_SHARES = {"copied": 4, "misaligned": 5, "neighbour": 2, "junk": 3, "swapped": 2, "garbled": 2, "cut": 2}


def noisy_pair(kind: str, pairs: Sequence[Pair], rng: random.Random) -> Pair:
    number = rng.randrange(len(pairs) - 1)
    source, target = pairs[number]
    words = target.split()
    return {
        "copied": (source, source),
        "misaligned": (source, rng.choice(pairs)[1]),
        "neighbour": (source, pairs[number + 1][1]),
        "junk": (source, rng.choice(_BOILERPLATE)),
        "swapped": (target, source),
        "garbled": (source.encode().decode("gbk", "replace"), target),
        "cut": (source, " ".join(words[: max(1, len(words) // 4)])),
    }[kind]


def make(chinese: Path, english: Path, share: float, out: Path) -> None:
    rng = random.Random(1)
    pairs = list(zip(read_lines(chinese), read_lines(english), strict=True))
    kinds = rng.choices(list(_SHARES), list(_SHARES.values()), k=round(len(pairs) * share / (1 - share)))
    placed = [(float(number), "clean", pair) for number, pair in enumerate(pairs)]
    placed += [(rng.uniform(0, len(pairs)), kind, noisy_pair(kind, pairs, rng)) for kind in kinds]
    placed.sort()
    write_lines(out / "kinds", (kind for _, kind, _ in placed))
    for side, lang in enumerate(("zh", "en")):
        write_lines(out / f"train.{lang}", (pair[side] for _, _, pair in placed))


def count(corpus: Path, run: Path) -> None:
    kinds = list(read_lines(corpus / "kinds"))
    _, *rows = read_lines(run / "left-out/train.tsv")
    left_out = Counter(kinds[int(row.split("\t")[1]) - 1] for row in rows)
    for kind, total in Counter(kinds).most_common():
        print(f"{kind}: {left_out[kind]} of {total} left out ({left_out[kind] / total:.1%})")


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.noisy_corpus", description=__doc__)
    parser.add_argument("action", choices=["make", "count"])
    parser.add_argument("paths", type=Path, nargs=2)
    parser.add_argument("--out", type=Path, default=Path("noisy"))
    parser.add_argument("--share", type=float, default=0.3)
    args = parser.parse_args()
    if args.action == "make":
        make(args.paths[0], args.paths[1], args.share, args.out)
    else:
        count(*args.paths)


if __name__ == "__main__":
    main()
