"""Segment scores from the user's own command."""

import re
import shlex
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.evaluation.segment_scores import parse_scores
from fairseq_syntax.runner.steps import stage
from fairseq_syntax.storage import staged
from fairseq_syntax.text.lines import different_counts, write_lines
from fairseq_syntax.text.test_sets import first_references, load_test_set

_PLACEHOLDER = re.compile(r"\{(source|hypothesis|reference)\}")


@stage("outside_scores.score")
def score(command: str, folder: str, translations: Path, test_sets: Mapping[str, Path], out: Path) -> None:
    """Write `NAME.txt` for each test set. `command` runs in `folder`, with no shell."""
    with staged(out) as draft, tempfile.TemporaryDirectory() as scratch:
        for name, test_set in test_sets.items():
            sources, references = load_test_set(test_set)
            files = {
                "source": test_set / "source",
                "hypothesis": translations / f"{name}.txt",
                "reference": Path(scratch) / "reference",
            }
            write_lines(files["reference"], first_references(references))
            scores = parse_scores(_run(command, files, folder), f"the output of {command}")
            if len(scores) != len(sources):
                raise different_counts(
                    f"{len(scores)} scores from {command}", f"{len(sources)} segments in {name}"
                )
            write_lines(draft / f"{name}.txt", map(repr, scores))


def _run(command: str, files: Mapping[str, Path], folder: str) -> list[str]:
    arguments = [
        _PLACEHOLDER.sub(lambda match: str(files[match[1]].absolute()), part) for part in shlex.split(command)
    ]
    try:
        done = subprocess.run(arguments, cwd=folder, stdout=subprocess.PIPE, encoding="utf-8", check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise InputError(f"--segment-scorer: {error}") from None
    return done.stdout.splitlines()
