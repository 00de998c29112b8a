"""Raw lines to raw translations, around an engine that sees only subwords."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.engine import Hypothesis, Resources, Search, Subwords, score_of
from fairseq_syntax.inference.folder import SIDES
from fairseq_syntax.inference.line_splitter import LineSplitter
from fairseq_syntax.inference.loops import is_loop
from fairseq_syntax.inference.members import load_engine, load_members
from fairseq_syntax.inference.protection import Draft, Protector
from fairseq_syntax.inference.source_reader import Prepared, SourceReader
from fairseq_syntax.parsers.outside.parser import Line
from fairseq_syntax.parsers.outside.settings import ParserCommand
from fairseq_syntax.text.glossary import Glossary
from fairseq_syntax.text.moses_scripts import truecase
from fairseq_syntax.text.parallel import chunked
from fairseq_syntax.text.sentences import halves
from fairseq_syntax.text.verbatim import Span
from fairseq_syntax.trees.layers import Sentence

logger = logging.getLogger(__name__)

WINDOW = 2000  # Lines that are read, sorted by length and batched together.
_LENGTH_STEP = 8
_NO_REPEAT = 3
_MENDING_BEAM = 2  # Against a loop it does as well as a beam of 4, in half the time.
_SHORTEST_MENDED = 32
_MOST_DIVISIONS = 2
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
        folder, settings = members[0]
        self.target_subwords = settings.known_subwords(folder, "target")
        vocabularies = [settings.vocabulary(folder, side) for side in SIDES]
        is_pretrained = self.settings.source_subwords == "huggingface"
        self.splitter = LineSplitter(settings.source.lang, vocabularies[0], keeps_script=is_pretrained)
        self.protector = Protector(settings.source, self.settings.target, vocabularies)
        self.target_growth = math.prod(part.target_growth for part in self.reader.parts)
        self.langs = settings.source.lang, self.settings.target.lang
        self.space = " " if self.settings.target.is_spaced else ""
        self.engine = load_engine(members, resources)
        self.on_progress: Callable[[float], None] = lambda lines: None

    def translate(
        self, batches: Iterable[Sequence[str]], options: Options, glossary: Iterable[tuple[str, str]] = ()
    ) -> Iterator[list[Translation]]:
        """The best translations of each line. A batch is answered before the next is read."""
        terms = Glossary((self.splitter.in_own_script(term), text) for term, text in glossary)
        done = 0
        for lines in batches:
            pieces = [self.splitter.split(line, options.keep_segments, terms) for line in lines]
            numbered = enumerate(pieces, done + 1)
            sentences = [(number, piece.text) for number, own in numbered for piece in own if piece.has_words]
            found = iter(self._protected(sentences, options, terms, len(lines)))
            for own in pieces:
                parts = [next(found) if piece.has_words else [Translation(piece.text, 0)] for piece in own]
                yield _best_joined(parts, options.nbest, self.space)
            done += len(lines)

    def _protected(
        self, sentences: Sequence[Line], options: Options, terms: Glossary, lines: int
    ) -> list[list[Translation]]:
        """With all that `Protector` keeps. They count as `lines` of progress."""
        protector = self.protector

        def attempt(
            drafts: dict[int, Draft], progress: int
        ) -> dict[int, tuple[list[Translation], list[Span]]]:
            texts = [(sentences[index][0], protector.shown(draft)) for index, draft in drafts.items()]
            results = {}
            for (index, draft), beam in zip(
                drafts.items(), self._whole(texts, options, progress), strict=True
            ):
                restored = [protector.restore(draft, found.text) for found in beam]
                own = [found._replace(text=new.text) for found, new in zip(beam, restored, strict=True)]
                results[index] = own, restored[0].lost
            return results

        drafts = {index: protector.draft(text, terms) for index, (_, text) in enumerate(sentences)}
        best = attempt(drafts, lines)
        hidden = {index: protector.hiding(drafts[index], lost) for index, (_, lost) in best.items() if lost}
        again = attempt({index: draft for index, draft in hidden.items() if draft != drafts[index]}, 0)
        best |= {index: result for index, result in again.items() if len(result[1]) < len(best[index][1])}
        return [beam for beam, _ in best.values()]

    def _whole(
        self, texts: Sequence[Line], options: Options, lines: int = 0, divisions: int = _MOST_DIVISIONS
    ) -> list[list[Translation]]:
        """A translation that loops is searched for again, and a text whose translation is cut is divided."""
        if not texts:
            self.on_progress(lines)
            return []
        prepared = self.reader.prepare(texts)
        beams = self.search(prepared.sources, options, prepared.trees, lines / max(1, len(prepared.sources)))
        by_text = _grouped(self._mended(beams, prepared, options), prepared.part_counts)
        found = [self._joined(parts, options) for parts in by_text]
        if options.max_length:
            return found
        cut = [index for index, parts in enumerate(by_text) if any(beam[0].is_cut for beam in parts)]
        divided = [index for index in cut if divisions and len(texts[index][1]) > 1]
        for number in sorted({texts[index][0] for index in set(cut) - set(divided)}):
            logger.warning("line %d: a translation does not end, and is cut at the length limit", number)
        parts = [(texts[index][0], half) for index in divided for half in halves(texts[index][1])]
        for index, two in zip(
            divided, chunked(self._whole(parts, options, 0, divisions - 1), 2), strict=True
        ):
            found[index] = _best_joined(two, options.nbest, self.space)
        return found

    def _mended(
        self, beams: Sequence[list[Hypothesis]], prepared: Prepared, options: Options
    ) -> list[list[Hypothesis]]:
        """`beams`, with a second search for each source whose best translation loops."""
        if options.min_length > 1:  # That can leave a model nothing but a loop to write.
            return list(beams)
        sources = prepared.sources
        looping = [index for index, beam in enumerate(beams) if is_loop(beam[0].subwords, sources[index])]
        trees = [prepared.trees[index] for index in looping] if prepared.trees else []
        again = self.search([sources[index] for index in looping], options, trees, 0, _NO_REPEAT)
        mended = dict(zip(looping, again, strict=True))
        return [mended.get(index, beam) for index, beam in enumerate(beams)]

    def translate_prepared(
        self, prepared: Prepared, options: Options, mend_loops: bool = False
    ) -> list[list[Translation]]:
        """What the model itself writes, with nothing protected or divided."""
        return [self._joined(parts, options) for parts in self.search_lines(prepared, options, mend_loops)]

    def _joined(self, parts: Sequence[Sequence[Hypothesis]], options: Options) -> list[Translation]:
        return _best_joined([list(map(self._as_text, beam)) for beam in parts], options.nbest, self.space)

    def _as_text(self, found: Hypothesis) -> Translation:
        return Translation(
            self.settings.target.join(self.target_subwords.decode(found.subwords)), found.score
        )

    def search_lines(
        self, prepared: Prepared, options: Options, mend_loops: bool = False
    ) -> list[list[list[Hypothesis]]]:
        """For each line, for each of its parts."""
        share = len(prepared.part_counts) / max(1, len(prepared.sources))
        beams = self.search(prepared.sources, options, prepared.trees, share)
        return _grouped(self._mended(beams, prepared, options) if mend_loops else beams, prepared.part_counts)

    def search(
        self,
        sources: Sequence[Subwords],
        options: Options,
        trees: Sequence[Sentence] = (),
        share: float = 1,
        no_repeat: int = 0,
    ) -> list[list[Hypothesis]]:
        """Subwords to subwords, in order. Each source counts as `share` lines of progress."""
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
            self.on_progress(share)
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

    def score(self, batches: Iterable[Sequence[tuple[str, str]]]) -> Iterator[float]:
        """For each source and translation, the mean log2 probability of its subwords and its end."""
        if self.target_growth > 1:
            raise InputError("this model writes other symbols among its words, and cannot score plain text")
        done = 0
        for pairs in batches:
            yield from self._score(pairs, done + 1)
            done += len(pairs)
            self.on_progress(len(pairs))

    def _score(self, pairs: Sequence[tuple[str, str]], first_line: int) -> list[float]:
        sources = (self.splitter.in_own_script(source) for source, _ in pairs)
        prepared = self.reader.prepare(list(enumerate(sources, first_line)))
        words = [self.settings.target.split(text) for _, text in pairs]
        if self.settings.target.truecased:
            words = [truecase(own, self.target_subwords) for own in words]
        targets = list(map(self.target_subwords.encode, words))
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


def _grouped(beams: Iterable[list[Hypothesis]], counts: Sequence[int]) -> list[list[list[Hypothesis]]]:
    rest = iter(beams)
    return [list(islice(rest, count)) for count in counts]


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
