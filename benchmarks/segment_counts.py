"""Keep a run's BLEU counts for each test segment, so that paired tests need neither its models nor its text.

    python -m benchmarks.segment_counts save RUN_DIR FILE.npz
    python -m benchmarks.segment_counts compare BASE.npz SYSTEM OTHER.npz SYSTEM

A file holds one array for each system: (seeds, segments, 10), with the counts that sacrebleu sums.
"""

from argparse import ArgumentParser
from pathlib import Path

import numpy as np

from fairseq_syntax.evaluation.bleu import Scorer
from fairseq_syntax.evaluation.significance import compare
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.test_sets import load_test_set


def save(run: Path, out: Path) -> None:
    """Count on the test set named `test`, with the default scoring."""
    _, references = load_test_set(run / "text/test-sets/test")
    scorer = Scorer(references)
    counts = {}
    for system in sorted((run / "systems").iterdir()):
        outputs = [list(read_lines(path)) for path in sorted(system.glob("seed*/test/test.txt"))]
        if outputs:
            # With each count in one stretch, the file compresses better.
            counts[system.name] = np.asfortranarray(scorer.counts(outputs).astype(np.uint16))
    np.savez_compressed(out, allow_pickle=False, **counts)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["save", "compare"])
    parser.add_argument("arguments", nargs="+")
    args = parser.parse_args()
    if args.action == "save":
        save(*map(Path, args.arguments))
        return
    files, systems = args.arguments[::2], args.arguments[1::2]
    base, other = ([np.load(file)[system].astype(int)] for file, system in zip(files, systems, strict=True))
    found = compare(base, other)
    print(f"{found.difference:+.2f} [{found.low:+.2f}, {found.high:+.2f}], p = {found.p_value:.3f}")


if __name__ == "__main__":
    main()
