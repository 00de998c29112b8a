"""CoGnition's compound translation error (Li et al., 2021)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from fairseq_syntax.errors import InputError, excerpt
from fairseq_syntax.text.lines import read_lines, trim_blank_end
from fairseq_syntax.text.parallel import chunked

COMPOUND_ERROR = "compound_error"  # The metric's name in recipes and results.
LINES_PER_COMPOUND = 5
VALIDATION_INTERVAL = 5

_DETERMINERS = {"the", "every", "any", "another", "each"}
_PREPOSITIONS = {
    *("about", "around", "before", "behind", "except", "for", "from", "inside", "like"),
    *("near", "on", "to", "toward", "towards", "under", "with", "without"),
}
_MODIFIERS = {"he liked": "mod0", "at the store": "mod1", "on the floor": "mod2"}
_NEEDS_NO_TRANSLATION = "/"

Lexicon = dict[str, list[str]]  # Each word's accepted translations; none if it needs none.


@dataclass(frozen=True)
class Compound:
    """An optional verb or preposition, a determiner, an optional adjective, a noun, an optional modifier."""

    words: tuple[str, ...]  # As the lexicon names them.
    noun: str
    before_noun: tuple[str, ...]  # Those whose translation must precede the noun's.


@dataclass(frozen=True)
class CompoundScores:
    instance_error: float  # The percentage of wrong lines.
    aggregate_error: float  # The percentage of compounds with a wrong line.
    instances: int
    compounds: int


def read_lexicon(path: Path, encoding: str = "utf-8") -> Lexicon:
    """Read each word's accepted translations. Of two entries for a word, the later counts."""
    lexicon = {}
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not (cells := line.split()):
            continue
        if len(cells) != 2:
            cause = f"expected a word, a tab and its translations with / between them, not {excerpt(line)}"
            raise InputError.at(path, number, cause)
        word, translations = cells
        lexicon[word] = [] if translations == _NEEDS_NO_TRANSLATION else translations.split("/")
    return lexicon


def read_compounds(path: Path, lexicon: Lexicon, encoding: str = "utf-8") -> list[Compound]:
    """The compound of each line of the test set."""
    compounds = []
    for number, line in enumerate(trim_blank_end(list(read_lines(path, encoding))), 1):
        if (compound := _parse_compound(line)) is None:
            pattern = "[verb or preposition] determiner [adjective] noun [modifier]"
            raise InputError.at(path, number, f"expected {pattern}, not {excerpt(line)}")
        if unknown := [word for word in compound.words if word not in lexicon]:
            raise InputError.at(path, number, f"the lexicon lacks {excerpt(unknown[0])}")
        compounds.append(compound)
    if not compounds:
        raise InputError(f"{path} holds no compound")
    return compounds


def _parse_compound(line: str) -> Compound | None:
    text = " ".join(line.split())
    for phrase, name in _MODIFIERS.items():
        text = text.replace(phrase, name)
    words = text.split()
    if not words:
        return None
    governor = None if words[0] in _DETERMINERS else words[0]
    modifier = words[-1] if words[-1] in _MODIFIERS.values() else None
    phrase_words = words[1 if governor else 0 : -1 if modifier else None]
    if len(phrase_words) not in (2, 3) or phrase_words[0] not in _DETERMINERS:
        return None
    *before_noun, noun = phrase_words
    # After a verb the modifier may belong to the verb, so it may stand anywhere.
    if modifier and (governor is None or governor in _PREPOSITIONS):
        before_noun.append(modifier)
    return Compound(tuple(words), noun, tuple(before_noun))


def is_right(translation: str, compound: Compound, lexicon: Lexicon) -> bool:
    text = "".join(translation.replace("@@ ", "").split())
    matches = {word: [match for match in lexicon[word] if match in text] for word in compound.words}
    if any(lexicon[word] and not match for word, match in matches.items()):
        return False
    if not matches[compound.noun]:
        return True
    noun_start = max(map(text.rfind, matches[compound.noun]))
    return all(
        min(map(text.find, matches[word])) < noun_start for word in compound.before_noun if matches[word]
    )


def compound_lines(compounds: Sequence[Compound]) -> list[list[int]]:
    """The lines of each compound, counted from 0: up to five consecutive ones that share it."""
    runs = groupby(range(len(compounds)), key=compounds.__getitem__)
    return [lines for _, run in runs for lines in chunked(run, LINES_PER_COMPOUND)]


def error_counts(
    translations: Sequence[str], compounds: Sequence[Compound], lexicon: Lexicon
) -> list[list[int]]:
    """For each compound, 100 times the number of its wrong lines, and the number of its lines.

    Compounds are the unit of resampling, because the lines of one tend to fail together.
    """
    return [
        [100 * sum(not is_right(translations[line], compounds[line], lexicon) for line in lines), len(lines)]
        for lines in compound_lines(compounds)
    ]


def split_lines(compounds: Sequence[Compound]) -> tuple[list[int], list[int]]:
    """The lines of every fifth compound, for validation, and those of the others."""
    validation: list[int] = []
    test: list[int] = []
    for number, lines in enumerate(compound_lines(compounds), 1):
        (test if number % VALIDATION_INTERVAL else validation).extend(lines)
    return validation, test


def read_line_numbers(path: Path, size: int, encoding: str = "utf-8") -> list[int]:
    """Read ascending numbers from 1 to `size`, one on each line, and return them counted from 0."""
    chosen: list[int] = []
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not (text := line.strip()):
            continue
        lowest = chosen[-1] + 2 if chosen else 1
        if not (text.isdecimal() and len(text) < 10 and lowest <= int(text) <= size):
            cause = f"expected a line number from {lowest} to {size}, as they ascend, not {excerpt(text)}"
            raise InputError.at(path, number, cause)
        chosen.append(int(text) - 1)
    return chosen


def score_compounds(
    translations: Iterable[str],
    compounds: Sequence[Compound],
    lexicon: Lexicon,
    lines: Sequence[int] | None = None,
) -> CompoundScores:
    """Score one translation for each of `lines`, which count from 0. The default is all lines."""
    if lines is None:
        lines = range(len(compounds))
    if not lines:
        raise InputError("no line is chosen to be scored")
    wrong = {
        line
        for line, translation in zip(lines, translations, strict=True)
        if not is_right(translation, compounds[line], lexicon)
    }
    chosen = set(lines)
    groups = [group for group in compound_lines(compounds) if not chosen.isdisjoint(group)]
    wrong_groups = [group for group in groups if not wrong.isdisjoint(group)]
    return CompoundScores(
        100 * len(wrong) / len(lines), 100 * len(wrong_groups) / len(groups), len(lines), len(groups)
    )
