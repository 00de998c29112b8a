"""Raw lines to raw translations, around an engine that sees only subwords."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from fairseq_syntax.bitext.target_trees import without_brackets
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.engine import Hypothesis, Resources, Search, Subwords, score_of
from fairseq_syntax.inference.members import load_engine, load_members
from fairseq_syntax.inference.source_reader import Prepared, SourceReader
from fairseq_syntax.parsers.outside.settings import ParserCommand
from fairseq_syntax.text.languages import WITHOUT_SPACES, base_language
from fairseq_syntax.trees.layers import Sentence

WINDOW = 2000  # Lines that are read, sorted by length and batched together.
_LENGTH_STEP = 8
_DEFAULT_RESOURCES = Resources()


class Translation(NamedTuple):
    text: str
    score: float  # As a Hypothesis's. For a line of several sentences, their mean.


@dataclass(frozen=True)
class Options:
    beam: int | None = None  # This and `lenpen` default to the folder's.
    lenpen: float | None = None
    nbest: int = 1
    min_length: int = 1  # In subwords, for each sentence.
    max_length: int | None = None  # By default three times the source's, and some more.
    keep_segments: bool = False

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
        self.settings = translations[0]
        self.max_target = min(own.max_target_positions for own in translations) - 1
        reading = max(range(len(members)), key=lambda index: translations[index].needs_trees)
        self.reader = SourceReader(*members[reading], resources.device, command)
        self.reader.max_subwords = min(own.max_source_positions for own in translations) - 1
        self.target_subwords = members[0][1].subwords(folders[0], "target")
        self.engine = load_engine(members, resources)
        self.on_progress: Callable[[float], None] = lambda lines: None

    def translate(self, batches: Iterable[Sequence[str]], options: Options) -> Iterator[list[Translation]]:
        """The best translations of each line. A batch is answered before the next is read."""
        done = 0
        for lines in batches:
            prepared = self.reader.prepare(list(enumerate(lines, done + 1)), options.keep_segments)
            yield from self.translate_prepared(prepared, options)
            done += len(lines)

    def translate_prepared(self, prepared: Prepared, options: Options) -> list[list[Translation]]:
        target = self.settings.target
        is_unspaced = base_language(target.lang) in WITHOUT_SPACES and target.tool != "spaces"
        return [
            _best_joined(
                [list(map(self._as_text, part)) for part in parts], options.nbest, "" if is_unspaced else " "
            )
            for parts in self.search_lines(prepared, options)
        ]

    def _as_text(self, found: Hypothesis) -> Translation:
        return Translation(
            self.settings.target.join(self.target_subwords.decode(found.subwords)), found.score
        )

    def search_lines(self, prepared: Prepared, options: Options) -> list[list[list[Hypothesis]]]:
        """For each line, for each of its parts."""
        share = len(prepared.part_counts) / max(1, len(prepared.sources))
        found = iter(self.search(prepared.sources, options, prepared.trees, share))
        return [list(islice(found, count)) for count in prepared.part_counts]

    def search(
        self, sources: Sequence[Subwords], options: Options, trees: Sequence[Sentence] = (), share: float = 1
    ) -> list[list[Hypothesis]]:
        """Subwords to subwords, in order. Each source counts as `share` lines of progress."""
        # Engines take one length limit a batch. Only sentences with the same limit share a batch,
        # so even a translation that never ends does not depend on its neighbours.
        groups: dict[Search, list[int]] = defaultdict(list)
        for index in sorted(range(len(sources)), key=lambda index: len(sources[index])):
            groups[self._search_for(len(sources[index]), options)].append(index)
        # All groups are handed over first, so that an engine with workers keeps them busy.
        searches = []
        for search, indices in groups.items():
            own_trees = [trees[index] for index in indices] if trees else []
            outputs = self.engine.search([sources[index] for index in indices], search, own_trees)
            searches.append(zip(indices, outputs, strict=True))
        found = {}
        for index, hypotheses in chain.from_iterable(searches):
            found[index] = list(map(self._plain, hypotheses))
            self.on_progress(share)
        return [found[index] for index in range(len(sources))]

    def _plain(self, found: Hypothesis) -> Hypothesis:
        return (
            Hypothesis(without_brackets(found.subwords), found.score) if self.settings.writes_trees else found
        )

    def _search_for(self, source_length: int, options: Options) -> Search:
        rounded = math.ceil(source_length / _LENGTH_STEP) * _LENGTH_STEP
        ratio = 6 if self.settings.writes_trees else 3
        longest = min(options.max_length or max(ratio * rounded + 10, options.min_length), self.max_target)
        return Search(
            options.beam or max(self.settings.beam, options.nbest),
            self.settings.lenpen if options.lenpen is None else options.lenpen,
            options.nbest,
            min(options.min_length, longest),
            longest,
        )

    def score(self, batches: Iterable[Sequence[tuple[str, str]]]) -> Iterator[float]:
        """For each source and translation, the mean log2 probability of its subwords and its end."""
        if self.settings.writes_trees:
            raise InputError("this model writes each translation with its tree, and cannot score plain text")
        done = 0
        for pairs in batches:
            yield from self._score(pairs, done + 1)
            done += len(pairs)
            self.on_progress(len(pairs))

    def _score(self, pairs: Sequence[tuple[str, str]], first_line: int) -> list[float]:
        prepared = self.reader.prepare([(number, pair[0]) for number, pair in enumerate(pairs, first_line)])
        targets = [self.target_subwords.encode(self.settings.target.split(text)) for _, text in pairs]
        for row, (count, target) in enumerate(zip(prepared.part_counts, targets, strict=True)):
            if count > 1 or len(target) > self.max_target:
                raise InputError(
                    f"line {first_line + row} is past the model's length limit, and cannot be scored"
                )
        rows = [row for row, count in enumerate(prepared.part_counts) if count]
        order = sorted(range(len(rows)), key=lambda part: len(prepared.sources[part]))
        log_probs = self.engine.log_probs(
            [prepared.sources[part] for part in order],
            [targets[rows[part]] for part in order],
            [prepared.trees[part] for part in order] if prepared.trees else [],
        )
        # A blank line has one translation, the blank one.
        scores = [-math.inf if target else 0.0 for target in targets]
        for part, own in zip(order, log_probs, strict=True):
            scores[rows[part]] = score_of(own)
        return scores


def _best_joined(parts: Sequence[Sequence[Translation]], count: int, space: str) -> list[Translation]:
    """The `count` best ways to take one translation of each part."""
    # Each has its summed score, and its last text with a link to the way before it.
    ways: list[tuple[float, tuple]] = [(0.0, ())]
    for part in parts:
        longer = [(total + found.score, (found.text, way)) for total, way in ways for found in part]
        ways = sorted(longer, key=lambda way: -way[0])[:count]
    best = []
    for total, way in ways:
        texts = []
        while way:
            text, way = way
            texts.append(text)
        best.append(Translation(space.join(filter(None, reversed(texts))), total / max(1, len(parts))))
    return best
