"""Pairs that teach a model to copy: placeholders in place of aligned words, and numbers that vary.

A placeholder takes the place of a source word of one subword, so it inherits that word's arcs and phrases.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from fairseq.data import Dictionary
from numpy.typing import NDArray

from fairseq_syntax.bitext.subword_aligner import Batch, SubwordAligner
from fairseq_syntax.data.sentences import Sentences
from fairseq_syntax.text.escapes import BPE_MARK, PLACEHOLDERS, WORD_MARK, count_marks
from fairseq_syntax.text.parallel import batch_slices

LEARNT_PLACEHOLDERS = "placeholders"  # A key of a checkpoint's task state.
_BATCH_TOKENS = 2500
_SURE_LINK, _STRAY_LINK = 0.6, 0.2
_ONE_MORE = 0.45  # The chance of each further placeholder in a pair.
_DIGIT_SHARE = 0.25
_VARIED_SHARE = 0.8  # Of the pairs that have a number.
_LONGER_SHARE = 0.5
_ROUND_SHARE = 0.3  # Real numbers often end in zeros, which are hard to count.
_NUMBER = re.compile("[0-9]++(?:[.,:][0-9]++)*+")
# Each # becomes a digit.
_SHAPES = "## ### #### ##### ###### ######## #.# ##.# #.## ###.## #,### ##,### #:##".split()  # noqa: SIM905


class Change(NamedTuple):
    """Each token of one side becomes `counts` of the new `tokens`, as `Sentences.split` takes them."""

    counts: NDArray
    tokens: NDArray


class Spelling:
    """What each subword of a dictionary is to a word."""

    def __init__(self, dictionary: Dictionary) -> None:
        self.dictionary = dictionary
        symbols = dictionary.symbols
        bpe_marks, word_marks = count_marks(symbols)
        self.marks_starts = word_marks > bpe_marks
        self.texts = [symbol.removesuffix(BPE_MARK).removeprefix(WORD_MARK) for symbol in symbols]
        self.is_plain = np.array([text.isalnum() and text not in PLACEHOLDERS for text in self.texts])
        self.is_digit = np.array([text.isascii() and text.isdigit() for text in self.texts])
        self.is_marked = np.array(
            [symbol.startswith(WORD_MARK) or symbol.endswith(BPE_MARK) for symbol in symbols]
        )
        self.placeholders = np.array(
            [dictionary.index(self.marks_starts * WORD_MARK + one) for one in PLACEHOLDERS]
        )
        self.has_placeholders = dictionary.unk() not in self.placeholders
        numbers = {
            symbol for symbol, text in zip(symbols, self.texts, strict=True) if _NUMBER.fullmatch(text)
        }
        marks = [""] if self.marks_starts else ["", BPE_MARK]
        characters = {character + mark for character in "0123456789" for mark in marks}
        self.has_single_digits = numbers == characters
        self.separators = {one for one in ".,:" if all(one + mark in dictionary for mark in marks)}

    def word_starts(self, tokens: NDArray) -> NDArray:
        """True at each word's first subword, along the last axis. The end of sentence is a word."""
        is_special = tokens < self.dictionary.nspecial
        if self.marks_starts:
            return self.is_marked[tokens] | is_special
        return ~np.roll(self.is_marked[tokens], 1, axis=-1) | is_special

    def numbers(self, tokens: NDArray) -> dict[str, list[tuple[int, int]]]:
        """Each number of a sentence, with the places where it starts and ends."""
        starts = self.word_starts(tokens)
        places, characters = [], []
        for place, token in enumerate(tokens.tolist()):
            if starts[place]:
                places.append(place)
                characters.append(" ")
            places.append(place)
            characters.append(self.texts[token] if len(self.texts[token]) == 1 else "?")
        found: dict[str, list[tuple[int, int]]] = {}
        for match in _NUMBER.finditer("".join(characters)):
            found.setdefault(match[0], []).append((places[match.start()], places[match.end() - 1] + 1))
        return found

    def number_tokens(self, number: str, old: NDArray) -> list[int]:
        """`number` in single characters, joined to its neighbours as the tokens `old` were."""
        subwords = list(number)
        if not self.marks_starts:
            subwords = [character + BPE_MARK for character in number]
            if not self.is_marked[old[-1]]:
                subwords[-1] = number[-1]
        return list(map(self.dictionary.index, subwords))


class CopyTeacher:
    def __init__(self, dictionaries: tuple[Dictionary, Dictionary]) -> None:
        self.source, self.target = map(Spelling, dictionaries)
        self.has_placeholders = self.source.has_placeholders and self.target.has_placeholders
        # A multi-digit subword would split a new number in another way than translating does.
        self.has_single_digits = self.source.has_single_digits and self.target.has_single_digits
        known = {"#", *(self.source.separators & self.target.separators)}
        self.shapes = [shape for shape in _SHAPES if known.issuperset(shape)]

    def copied_subwords(self) -> tuple[NDArray, NDArray]:
        """The source and target numbers of each placeholder, which the aligner finds in no stored pair."""
        return self.source.placeholders, self.target.placeholders

    def with_placeholders(
        self,
        sources: Sentences,
        targets: Sentences,
        share: float,
        aligner: SubwordAligner,
        rng: np.random.Generator,
    ) -> tuple[NDArray, Sentences]:
        """The source's new tokens, as many as before, and the new targets."""
        source_tokens, target_tokens = sources.layers["tokens"].copy(), targets.layers["tokens"].copy()
        is_kept = np.ones(len(target_tokens), dtype=bool)
        ids = np.flatnonzero(rng.random(len(sources)) < share)
        lengths = np.maximum(sources.sizes, targets.sizes)
        ids = ids[np.argsort(lengths[ids], kind="stable")]
        for rows in batch_slices(lengths[ids].tolist(), _BATCH_TOKENS):
            batch = Batch(*(side.take(ids[rows]).padded(aligner.pad) for side in (sources, targets)))
            for pair, links, source, target in zip(ids[rows], aligner.links(batch), *batch, strict=True):
                words = self._chosen_words(links, source, target, rng)
                for symbols, (place, start, end) in zip(self._symbols(rng), words, strict=False):
                    first = targets.starts[pair]
                    source_tokens[sources.starts[pair] + place], target_tokens[first + start] = symbols
                    is_kept[first + start + 1 : first + end] = False
        sizes = np.add.reduceat(is_kept, targets.starts, dtype=targets.sizes.dtype)
        layers = {**targets.layers, "tokens": target_tokens}
        return source_tokens, Sentences(sizes, {name: values[is_kept] for name, values in layers.items()})

    def _symbols(self, rng: np.random.Generator) -> Iterator[tuple[int, int]]:
        """For one pair, each on both sides. Few pairs have numbers, so some are digits, which then vary."""
        # In SentencePiece a digit is two subwords.
        takes_digits = self.has_single_digits and not (self.source.marks_starts or self.target.marks_starts)
        for number in rng.permutation(len(PLACEHOLDERS)):
            if takes_digits and rng.random() < _DIGIT_SHARE:
                yield (
                    self.source.dictionary.index(str(number + 2)),
                    self.target.dictionary.index(str(number + 2)),
                )
            else:
                yield self.source.placeholders[number], self.target.placeholders[number]

    def _chosen_words(
        self, links: NDArray, source: NDArray, target: NDArray, rng: np.random.Generator
    ) -> list[tuple[int, int, int]]:
        """Some words that translate only each other: the source's place, and the target's start and end.

        `links` is (target length, source length). Rare words come first, as names and terms are rare.
        """
        starts = np.flatnonzero(self.target.word_starts(target))
        ends = np.append(starts[1:], len(target))
        by_word = np.add.reduceat(links, starts)
        is_linked = by_word > _STRAY_LINK
        is_pair = (
            (by_word > _SURE_LINK) & (is_linked.sum(axis=0) == 1) & (is_linked.sum(axis=1) == 1)[:, None]
        )
        source_starts = self.source.word_starts(source)
        is_pair &= source_starts & np.append(source_starts[1:], True) & self.source.is_plain[source]
        is_pair &= np.logical_and.reduceat(self.target.is_plain[target], starts)[:, None]
        words, places = is_pair.nonzero()
        # A dictionary has its commonest subwords first.
        order = np.argsort(rng.exponential(size=len(places)) / source[places])
        return [
            (places[one], starts[words[one]], ends[words[one]])
            for one in order[: rng.geometric(1 - _ONE_MORE)]
        ]

    def with_other_numbers(
        self, sources: Sentences, targets: Sentences, limits: tuple[int, int], rng: np.random.Generator
    ) -> tuple[Change, Change]:
        """A number that both sides write alike becomes another, the same on both. None gets shorter."""
        sides = (self.source, sources), (self.target, targets)
        is_drawn = rng.random(len(sources)) < _VARIED_SHARE
        for (spelling, text), limit in zip(sides, limits, strict=True):
            digits = np.add.reduceat(spelling.is_digit[text.layers["tokens"]], text.starts, dtype=np.int64)
            is_drawn &= (digits > 0) & (text.sizes + digits * max(map(len, _SHAPES)) <= limit)
        new_numbers: list[dict[int, list[int]]] = [{}, {}]
        for pair in np.flatnonzero(is_drawn):
            rows = [text.layers["tokens"][text.starts[pair] :][: text.sizes[pair]] for _, text in sides]
            found = [spelling.numbers(row) for (spelling, _), row in zip(sides, rows, strict=True)]
            for number in sorted(found[0].keys() & found[1].keys()):
                other = _other_number(number, self.shapes, rng)
                for (spelling, text), row, places, new in zip(sides, rows, found, new_numbers, strict=True):
                    for start, end in places[number]:
                        tokens = spelling.number_tokens(other, row[start:end])
                        # The last old token becomes all that the others leave.
                        parts = [[token] for token in tokens[: end - start - 1]] + [tokens[end - start - 1 :]]
                        new.update(enumerate(parts, text.starts[pair] + start))
        return _change(sources, new_numbers[0]), _change(targets, new_numbers[1])


def _other_number(number: str, shapes: Sequence[str], rng: np.random.Generator) -> str:
    shape = re.sub("[0-9]", "#", number)
    longer = [one for one in shapes if len(one) > len(shape)]
    if longer and rng.random() < _LONGER_SHARE:
        shape = longer[rng.integers(len(longer))]
    first = rng.integers(1 if shape.startswith("##") else 0, 10)
    figures = rng.integers(1, len(shape) + 1) if rng.random() < _ROUND_SHARE else len(shape)
    head = re.sub("#", lambda _: str(rng.integers(10)), shape[1:figures])
    return f"{first}{head}{shape[figures:].replace('#', '0')}"


def _change(text: Sentences, new: dict[int, list[int]]) -> Change:
    places = sorted(new)
    counts = np.ones(len(text.layers["tokens"]), dtype=np.int64)
    counts[places] = [len(new[place]) for place in places]
    is_new = np.zeros(len(counts), dtype=bool)
    is_new[places] = True
    tokens = np.repeat(text.layers["tokens"], counts)
    tokens[np.repeat(is_new, counts)] = [token for place in places for token in new[place]]
    return Change(counts, tokens)
