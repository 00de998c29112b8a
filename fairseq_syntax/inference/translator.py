"""Sentences to a model's own translations of them, around an engine that sees only subwords."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.engine import Hypothesis, Resources, Search, Subwords, score_of
from fairseq_syntax.inference.loops import is_loop
from fairseq_syntax.inference.members import load_engine, load_members
from fairseq_syntax.inference.source_reader import Prepared, SourceReader
from fairseq_syntax.parsers.outside.parser import Line
from fairseq_syntax.parsers.outside.settings import ParserCommand
from fairseq_syntax.text.moses_scripts import truecase
from fairseq_syntax.text.parallel import chunked
from fairseq_syntax.text.sentences import halves
from fairseq_syntax.trees.layers import Sentence

WINDOW = 2000  # Lines that are read, sorted by length and batched together.
_LENGTH_STEP = 8
_NO_REPEAT = 3
_MENDING_BEAM = 2  # Against a loop it does as well as a beam of 4, in half the time.
_SHORTEST_MENDED = 32
_MOST_DIVISIONS = 2
_DEFAULT_RESOURCES = Resources()
_CUT = "the translation does not end, and is cut at the length limit"


class Translation(NamedTuple):
    text: str
    score: float  # As a Hypothesis's. For a line of several sentences, their mean.
    warnings: tuple[str, ...] = ()


Item = TypeVar("Item")
Beams = list[list[Hypothesis]]  # One for each part of a sentence.
Written = Callable[[int], list[Translation]]  # It gives that many of a sentence's best translations.


@dataclass(frozen=True)
class Options:
    beam: int | None = None  # This and `lenpen` default to the folder's.
    lenpen: float | None = None
    nbest: int = 1
    min_length: int = 1  # In subwords, for each sentence.
    max_length: int | None = None  # By default three times the source's, and some more.
    keep_segments: bool = False
    model_only: bool = False

    def __post_init__(self) -> None:
        for name in ("beam", "nbest", "min_length", "max_length"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise InputError(f"{name} must be 1 or more, not {value}")
        if self.beam and self.beam < self.nbest:
            raise InputError(f"a beam of {self.beam} cannot give the {self.nbest} best translations")
        if self.max_length and self.max_length < self.min_length:
            raise InputError("the minimum length is above the maximum")


class Translator:
    """Several `folders` form an ensemble, with the first one's beam and length penalty."""

    def __init__(
        self, *folders: Path, resources: Resources = _DEFAULT_RESOURCES, command: ParserCommand | None = None
    ) -> None:
        members = load_members(folders)
        translations = [settings.translation for _, settings in members if settings.translation]
        has_placeholders = all(own.placeholders for own in translations)
        self.settings = translations[0].model_copy(update={"placeholders": has_placeholders})
        self.max_target = min(own.max_target_positions for own in translations) - 1
        reading = max(range(len(members)), key=lambda index: translations[index].needs_trees)
        self.reader = SourceReader(*members[reading], resources.device, command)
        self.reader.max_subwords = min(own.max_source_positions for own in translations) - 1
        self.first_member = folder, settings = members[0]
        self.target_subwords = settings.known_subwords(folder, "target")
        self.target_growth = math.prod(part.target_growth for part in self.reader.parts)
        self.engine = load_engine(members, resources)

    def beam(self, options: Options) -> int:
        return options.beam or max(self.settings.beam, options.nbest)

    def write(
        self, texts: Sequence[Line], options: Options, on_progress: Callable[[], None]
    ) -> list[Written]:
        """Each text's whole beam. Most need only its first hypothesis, so text is made on demand."""
        return [partial(self._joined, parts, options) for parts in self._whole(texts, options, on_progress)]

    def _whole(
        self,
        texts: Sequence[Line],
        options: Options,
        on_progress: Callable[[], None] = lambda: None,
        divisions: int = _MOST_DIVISIONS,
    ) -> list[Beams]:
        """A translation that loops is searched for again, and a text whose translation is cut is divided."""
        if not texts:
            return []
        prepared = self.reader.prepare(texts)
        whole_beam = replace(options, nbest=self.beam(options))
        beams = self.search(prepared.sources, whole_beam, prepared.trees, on_progress=on_progress)
        found = _grouped(self._mended(beams, prepared, options), prepared.part_counts)
        if options.max_length or not divisions:
            return found
        cut = [row for row, parts in enumerate(found) if _is_cut(parts) and len(texts[row][1]) > 1]
        shorter = [(texts[row][0], half) for row in cut for half in halves(texts[row][1])]
        for row, two in zip(
            cut, chunked(self._whole(shorter, options, divisions=divisions - 1), 2), strict=True
        ):
            found[row] = list(chain(*two))
        return found

    def _mended(self, beams: Beams, prepared: Prepared, options: Options) -> Beams:
        """`beams`, with a second search for each source whose best translation loops."""
        if options.min_length > 1:  # That can leave a model nothing but a loop to write.
            return beams
        sources = prepared.sources
        looping = [index for index, beam in enumerate(beams) if is_loop(beam[0].subwords, sources[index])]
        trees = [prepared.trees[index] for index in looping] if prepared.trees else []
        again = self.search([sources[index] for index in looping], options, trees, _NO_REPEAT)
        mended = dict(zip(looping, again, strict=True))
        return [mended.get(index, beam) for index, beam in enumerate(beams)]

    def translate_prepared(
        self, prepared: Prepared, options: Options, mend_loops: bool = False
    ) -> list[list[Translation]]:
        """What the model itself writes, with nothing protected or divided."""
        return [
            self._joined(parts, options, options.nbest)
            for parts in self.search_lines(prepared, options, mend_loops)
        ]

    def _joined(self, parts: Beams, options: Options, count: int) -> list[Translation]:
        texts = [[self._as_text(found, options) for found in beam[:count]] for beam in parts]
        return best_joined(texts, count, " " if self.settings.target.is_spaced else "", max(1, len(parts)))

    def _as_text(self, found: Hypothesis, options: Options) -> Translation:
        text = self.settings.target.join(self.target_subwords.decode(found.subwords))
        return Translation(text, found.score, (_CUT,) if found.is_cut and not options.max_length else ())

    def search_lines(self, prepared: Prepared, options: Options, mend_loops: bool = False) -> list[Beams]:
        beams = self.search(prepared.sources, options, prepared.trees)
        return _grouped(self._mended(beams, prepared, options) if mend_loops else beams, prepared.part_counts)

    def search(
        self,
        sources: Sequence[Subwords],
        options: Options,
        trees: Sequence[Sentence] = (),
        no_repeat: int = 0,
        on_progress: Callable[[], None] = lambda: None,
    ) -> Beams:
        """Subwords to subwords, in order."""
        order = sorted(range(len(sources)), key=lambda index: len(sources[index]))
        limits = [self._length_limit(len(sources[index]), options, no_repeat) for index in order]
        beam = min(self.settings.beam, _MENDING_BEAM) if no_repeat else self.settings.beam
        search = Search(
            options.beam or max(beam, options.nbest),
            self.settings.lenpen if options.lenpen is None else options.lenpen,
            options.nbest,
            min(options.min_length, self.max_target),
            limits,
            no_repeat,
        )
        own_trees = [trees[index] for index in order] if trees else []
        outputs = self.engine.search([sources[index] for index in order], search, own_trees) if order else []
        found = {}
        for index, limit, hypotheses in zip(order, limits, outputs, strict=True):
            found[index] = [self._plain(hypothesis, limit) for hypothesis in hypotheses]
            on_progress()
        return [found[index] for index in range(len(sources))]

    def _plain(self, found: Hypothesis, limit: int) -> Hypothesis:
        subwords = found.subwords
        for part in self.reader.parts:
            subwords = part.target(subwords)
        return Hypothesis(subwords, found.score, len(found.subwords) >= limit)

    def _length_limit(self, source_length: int, options: Options, no_repeat: int) -> int:
        """It rises in steps, since CTranslate2 takes one limit a batch."""
        rounded = math.ceil(source_length / _LENGTH_STEP) * _LENGTH_STEP
        if no_repeat:  # These sources are few, and would each be a batch of their own.
            rounded = max(_SHORTEST_MENDED, 2 ** math.ceil(math.log2(rounded)))
        ratio = 3 * self.target_growth
        return min(options.max_length or max(ratio * rounded + 10, options.min_length), self.max_target)

    def target_of(self, text: str) -> Subwords:
        words = self.settings.target.split(text)
        return self.target_subwords.encode(
            truecase(words, self.target_subwords) if self.settings.target.truecased else words
        )

    def log_probs(self, pairs: Sequence[tuple[Line, str]]) -> list[list[float]]:
        """For each subword of each translation, and its end. Empty for a blank source, or past the limit."""
        sources = list(dict.fromkeys(source for source, _ in pairs))
        prepared = self.reader.prepare(sources)
        parts = _grouped(range(len(prepared.sources)), prepared.part_counts)
        part_of = {source: own[0] for source, own in zip(sources, parts, strict=True) if len(own) == 1}
        targets = [self.target_of(text) for _, text in pairs]
        rows = {
            row: part_of[source]
            for row, (source, _) in enumerate(pairs)
            if source in part_of and len(targets[row]) <= self.max_target
        }
        order = sorted(rows, key=lambda row: len(prepared.sources[rows[row]]))
        log_probs = (
            self.engine.log_probs(
                [prepared.sources[rows[row]] for row in order],
                [targets[row] for row in order],
                [prepared.trees[rows[row]] for row in order] if prepared.trees else [],
            )
            if order
            else []
        )
        found = dict(zip(order, log_probs, strict=True))
        return [found.get(row, []) for row in range(len(pairs))]

    def score(self, pairs: Sequence[tuple[Line, str]]) -> list[float]:
        """For each source and translation, the mean log2 probability of its subwords and its end."""
        if self.target_growth > 1:
            raise InputError("this model writes other symbols among its words, and cannot score plain text")
        scores = []
        for (source, text), log_probs in zip(pairs, self.log_probs(pairs), strict=True):
            if log_probs:
                scores.append(score_of(log_probs))
            elif self.reader.prepare([source]).sources:
                raise InputError(f"line {source[0]} is past the model's length limit, and cannot be scored")
            else:  # A blank line has one translation, the blank one.
                scores.append(-math.inf if self.target_of(text) else 0.0)
        return scores


def _is_cut(parts: Beams) -> bool:
    return any(beam[0].is_cut for beam in parts)


def _grouped(items: Iterable[Item], counts: Sequence[int]) -> list[list[Item]]:
    rest = iter(items)
    return [list(islice(rest, count)) for count in counts]


def best_joined(
    parts: Sequence[Sequence[Translation]], count: int, space: str, sentences: int
) -> list[Translation]:
    """The `count` best ways to take one translation of each part, with the mean score of the `sentences`.

    The first takes each part's first, which may have been put before one with a higher score.
    """
    # Each has its summed score, and its last translation with a link to the way before it.
    ways: list[tuple[float, tuple]] = [(0.0, ())]
    for part in parts:
        first, *longer = [(total + found.score, (found, way)) for total, way in ways for found in part]
        ways = [first, *sorted(longer, key=lambda way: -way[0])][:count]
    best = []
    for total, way in ways:
        taken: list[Translation] = []
        while way:
            found, way = way
            taken.append(found)
        taken.reverse()
        warnings = tuple(dict.fromkeys(warning for found in taken for warning in found.warnings))
        best.append(
            Translation(space.join(found.text for found in taken if found.text), total / sentences, warnings)
        )
    return best
