"""The check of a part's pairs: what it leaves out, and the faults of a whole corpus that stop the run.

It writes a table of the left-out pairs for users, and a folder with their numbers and counts for the run.
"""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from fairseq_syntax.bitext.pair_check import PairCheck, Reason
from fairseq_syntax.bitext.shifts import are_unrelated, shifted_stretch
from fairseq_syntax.errors import InputError, excerpt
from fairseq_syntax.recipes.sections import ParallelText
from fairseq_syntax.runner.steps import stage
from fairseq_syntax.storage import staged, text_writer
from fairseq_syntax.study.records import LEFT_OUT_COUNTS, LEFT_OUT_NUMBERS, write_record
from fairseq_syntax.study.stages.corpus import read_pairs
from fairseq_syntax.study.test_parts import within_lines
from fairseq_syntax.text.aligned import Pair
from fairseq_syntax.text.identification import other_language_of
from fairseq_syntax.text.languages import SAMPLE_LINES, base_language, script_mismatch, variant_of_line
from fairseq_syntax.text.parallel import chunked
from fairseq_syntax.text.tokenization import UNSPACED, count_matches

TURN_OFF = "If the text is as you want it, set corpus.check: false"

_SAMPLE_PAIRS = 100_000
_CHUNK = 2000
_LONGEST_CHARS = 3000  # Cleaning drops what is longer, so its time here would be wasted.
_MOST_SHIFTED = 0.1
_MOST_LEFT_OUT = 0.5
_MOST_MIXED = 0.1
_TELLING_CHARS = 8
_LONGEST_MEAN_WORD = 3.5
_CAUSES: dict[Reason, str] = {
    "damaged encoding": "is garbled, as if it was once read in the wrong encoding. Get the original file",
    "copy of the source": "has the source as its target. See which file or column is the target",
    "wrong language": "is in the wrong language. See source.lang and target.lang, and which side is which",
    "length ratio": "has sides of very different lengths",
    "no translation": "has sides that do not translate each other",
}


class Entry(NamedTuple):
    number: int  # Over all files of the part, from 0.
    file: Path
    line: int
    pair: Pair


def _entries(files: Sequence[ParallelText], langs: tuple[str, str]) -> Iterator[Entry]:
    """The pairs that have text on both sides, and are short enough to check."""
    lines = (
        (part.files[0], line, pair)
        for part in files
        for line, pair in within_lines(enumerate(read_pairs(part, langs), 1), part.lines, part.files[0])
    )
    for number, (file, line, pair) in enumerate(lines):
        if 0 < len(pair[0]) <= _LONGEST_CHARS and 0 < len(pair[1]) <= _LONGEST_CHARS:
            yield Entry(number, file, line, pair)


@stage("corpus.check")
def check(
    files: Sequence[ParallelText],
    langs: tuple[str, str],
    table: Path,
    out: Path,
    is_simplified: bool | None = None,
) -> None:
    """Check the pairs of `files`.

    `is_simplified` says that the run converts the target to Simplified script.
    """
    sample = _sample_of_sound_corpus(_entries(files, langs))
    for side, lang in enumerate(langs):
        file = files[0].files[-side]
        check_language([pair[side] for pair in sample[:SAMPLE_LINES]], lang, file, ("source", "target")[side])
    if base_language(langs[1]) == "zh":
        _check_chinese_target(
            [target for _, target in sample[:SAMPLE_LINES]], files[0].files[-1], bool(is_simplified)
        )
    # Its products are small, and idle threads would spin.
    with threadpool_limits(1), leaving_out(table, out) as judge:
        checker = PairCheck(sample, langs)
        for chunk in chunked(_entries(files, langs), _CHUNK):
            for entry, reason in zip(chunk, checker.faults([entry.pair for entry in chunk]), strict=True):
                judge(entry, reason)


def check_language(lines: Sequence[str], lang: str, file: Path, side: str) -> None:
    remedy = f"See {side}.lang, and which file or column is the {side}"
    if cause := script_mismatch(lines, lang):
        raise InputError(f"{file}, the {side}: {cause}. {remedy}")
    if other := other_language_of(lines, lang):
        raise InputError(f"{file}: the {side} is in the language {other}, not {lang}. {remedy}. {TURN_OFF}")


def _check_chinese_target(lines: Sequence[str], file: Path, is_simplified: bool) -> None:
    """Refuse a target that mixes two scripts or spacings. A model would learn to write either at random."""
    telling = [line for line in lines if count_matches(f"[{UNSPACED}]", [line]) >= _TELLING_CHARS]

    def check_forms(forms: Counter[str | None], remedy: str) -> None:
        del forms[None]
        if len(forms) > 1 and min(forms.values()) >= _MOST_MIXED * forms.total():
            shares = " and ".join(
                f"{count / forms.total():.0%} {form}" for form, count in forms.most_common()
            )
            raise InputError(
                f"{file}: the target's lines are {shares}, so a model would write both: {remedy}. {TURN_OFF}"
            )

    if not is_simplified:
        check_forms(Counter(map(variant_of_line, telling)), "set target.simplify: true")
    spacings = ("segmented" if _is_segmented(line) else "unsegmented" for line in telling)
    check_forms(Counter(spacings), "give these files the key detokenize: [target]")


def _is_segmented(line: str) -> bool:
    """Whether spaces stand between the line's words. Subtitles have spaces too, but between clauses."""
    spaces = count_matches(f"[{UNSPACED}] (?=[{UNSPACED}])", [line])
    return spaces > 1 and _LONGEST_MEAN_WORD * (spaces + 1) >= count_matches(f"[{UNSPACED}]", [line])


def _sample_of_sound_corpus(entries: Iterable[Entry]) -> list[Pair]:
    """Draw an even sample, in a random order. Refuse a corpus whose sides are shifted or unrelated."""
    rng = random.Random(1)
    sample: list[Pair] = []
    total = shifted = 0
    first_shift: tuple[Entry, int] | None = None
    for chunk in chunked(entries, _CHUNK):
        if shift := shifted_stretch([entry.pair for entry in chunk]):
            shifted += shift.end - shift.start
            first_shift = first_shift or (chunk[shift.start], shift.lines)
        for entry in chunk:
            total += 1
            if total <= _SAMPLE_PAIRS:
                sample.append(entry.pair)
            elif (place := int(rng.random() * total)) < _SAMPLE_PAIRS:
                sample[place] = entry.pair
    if first_shift and shifted > _MOST_SHIFTED * total:
        entry, lines = first_shift
        distance = f"{abs(lines)} line{'s' if abs(lines) > 1 else ''} {'below' if lines > 0 else 'above'}"
        raise InputError(
            f"{entry.file}: from about line {entry.line}, each target belongs to the source {distance} it. "
            f"That holds for {shifted:,} of {total:,} pairs. "
            f"Look there for a line that one side lacks. {TURN_OFF}"
        )
    if are_unrelated(sample):
        raise InputError(
            f"{entry.file}: the lengths of its sources and targets are unrelated, so their lines do not seem "
            f"to belong together. Put both sides in one order. {TURN_OFF}"
        )
    rng.shuffle(sample)
    return sample


@contextmanager
def leaving_out(table: Path, out: Path) -> Iterator[Callable[[Entry, Reason | None], None]]:
    """Yield a function to call with every entry and its fault. Refuse the corpus if most entries have one."""
    counts: Counter[Reason | None] = Counter()
    first: dict[Reason, Entry] = {}
    with staged(out) as draft, text_writer(draft / LEFT_OUT_NUMBERS) as numbers, text_writer(table) as rows:
        rows.write("file\tline\treason\tsource\ttarget\n")

        def judge(entry: Entry, reason: Reason | None) -> None:
            counts[reason] += 1
            if reason:
                first.setdefault(reason, entry)
                numbers.write(f"{entry.number}\n")
                rows.write("\t".join([entry.file.name, str(entry.line), reason, *entry.pair]) + "\n")

        yield judge
        total = counts.total()
        left_out = {reason: count for reason, count in counts.most_common() if reason}
        if sum(left_out.values()) > _MOST_LEFT_OUT * total:
            reason, count = next(iter(left_out.items()))
            entry = first[reason]
            cause = (
                f"this line {_CAUSES[reason]}. So it is with {count:,} of {total:,} lines, such as "
                f"{excerpt(' | '.join(filter(None, entry.pair)))}. {TURN_OFF}"
            )
            raise InputError.at(entry.file, entry.line, cause)
        write_record(draft / LEFT_OUT_COUNTS, {"checked": total, "left_out": left_out})
