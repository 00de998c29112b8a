"""A system's output as fairseq-generate prints it."""

import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.escapes import SUBWORD_MARKS, unescape
from fairseq_syntax.text.fallback import spell_word
from fairseq_syntax.text.joiners import JOINED_WORD
from fairseq_syntax.text.languages import script_of
from fairseq_syntax.text.segmenters import Segmenter

# S- is the source, T- the reference, H- the output and D- that detokenised.
_LOG_LINE = re.compile(r"[STHD]-[0-9]+\t")
_LOG_OUTPUT = re.compile(r"([HD])-([0-9]{1,9})\t(?:[-+0-9.e]+|-?inf|nan)(?:\t(.*))?")
_BYTE = "<0x[0-9A-F]{2}>"
_BYTES = re.compile(f"(?:{_BYTE}){{2,}}")
_STRAY = 0.01  # In a smaller share of a plain file's lines, the joiner is taken for part of the text.


def is_log(lines: Sequence[str]) -> bool:
    return any(map(_LOG_LINE.match, lines))


def refusal(path: Path, lines: Sequence[str]) -> InputError:
    first = next(number for number, line in enumerate(lines, 1) if _LOG_LINE.match(line))
    cause = "this is fairseq-generate's log, and only its D- or H- lines can be read, as a system's output"
    return InputError.at(path, first, cause)


def logged_outputs(path: Path, lines: Sequence[str]) -> list[str]:
    """Each sentence's best translation, in the order of the test set. The log has that of its batches."""
    matches = [
        (number, match) for number, line in enumerate(lines, 1) if (match := _LOG_OUTPUT.fullmatch(line))
    ]
    if not matches:
        raise refusal(path, lines)
    kind = "D" if any(match[1] == "D" for _, match in matches) else "H"
    matches = [(number, match) for number, match in matches if match[1] == kind]
    outputs: dict[int, str] = {}
    for index, nbest in groupby(matches, key=lambda item: int(item[1][2])):
        number, best = next(nbest)
        if index in outputs:
            raise InputError.at(path, number, f"{kind}-{index} appears twice: give the log of one decoding")
        outputs[index] = best[3] or ""
    if missing := set(range(len(outputs))) - outputs.keys():
        raise InputError(f"{path} lacks {kind}-{min(missing)}: that sentence was not translated")
    return as_text([outputs[index] for index in range(len(outputs))], stray=0)


def as_text(lines: Sequence[str], stray: float = _STRAY) -> list[str]:
    """`lines` as `translate` writes them, if they are the words of one of our models.

    fairseq joins subwords, but knows nothing of our joiners, bytes and escapes.
    """
    marked = sum(bool(re.search(JOINED_WORD, line) or _BYTES.search(line)) for line in lines)
    if marked <= stray * len(lines):
        return list(lines)
    is_chinese = sum(script_of(line) == "Han" for line in lines) > len(lines) / 2
    segmenter = Segmenter("zh" if is_chinese else "en", "reversible")
    # Joining Chinese words would hide subword marks from the check that refuses them.
    return [
        line if re.search(SUBWORD_MARKS, line) else segmenter.join(list(map(_spelt, line.split())))
        for line in lines
    ]


def _spelt(word: str) -> str:
    return unescape(_BYTES.sub(lambda run: spell_word(re.findall(_BYTE, run[0])), word))
