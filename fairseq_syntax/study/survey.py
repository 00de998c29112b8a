"""One pass over a recipe's raw corpus, for the statistics that its sizes follow from."""

import math
import random
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import regex

from fairseq_syntax.errors import InputError
from fairseq_syntax.recipes.resolved import Resolved
from fairseq_syntax.recipes.schema import Recipe
from fairseq_syntax.recipes.sections import BACK_TRANSLATED, Language
from fairseq_syntax.recipes.sizing import CorpusStatistics, held_out_pairs
from fairseq_syntax.study.stages.corpus import read_pairs, read_part, read_test_set
from fairseq_syntax.study.stages.parts import read_monolingual
from fairseq_syntax.study.stages.treebanks import treebank_files
from fairseq_syntax.study.test_parts import within_lines
from fairseq_syntax.text.aligned import Pair
from fairseq_syntax.text.languages import SAMPLE_LINES, WITHOUT_SPACES, base_language
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.parallel import chunked
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import SUFFIXES, SubwordModel, learn_subwords, load_subwords
from fairseq_syntax.text.tokenization import UNSPACED, is_tokenized

_WORD = regex.compile(rf"[{UNSPACED}]{{1,2}}|[^\W{UNSPACED}]+|[^\w\s]")
_SUBWORDS_A_WORD = 1.1
# Subwords from this many pairs give lengths within a few percent of those from a million.
_LARGE_SAMPLE = 20_000
_EVERY = 10  # Of a further part's pairs, one in so many is measured.


@dataclass(frozen=True)
class Survey:
    statistics: CorpusStatistics
    sample: list[Pair]  # Drawn evenly from the training pairs.
    lengths: list[tuple[int, int]]  # In subwords, of a sample's pairs that are short enough to keep.
    large_sample: Sequence[Pair] = ()  # Likewise, to learn trial subwords from.

    @property
    def estimate_a_subword(self) -> float:
        """How many of the `statistics`' estimated subwords a target subword of the `lengths` stands for."""
        return self.statistics.mean_length / fmean(target for _, target in self.lengths)


def estimated_subwords(line: str) -> int:
    """With the end of sentence. No subword model exists yet, and its size depends on this."""
    return round(_SUBWORDS_A_WORD * len(_WORD.findall(line))) + 1


def survey(recipe: Recipe) -> Survey:
    corpus = recipe.corpus
    assert corpus
    rng = random.Random(1)
    sample: list[Pair] = []
    large_sample: list[Pair] = []
    characters: tuple[set[str], set[str]] = set(), set()
    pairs = 0
    for pair in filter(all, _training_pairs(recipe)):
        pairs += 1
        characters[0].update(pair[0])
        characters[1].update(pair[1])
        place = rng.randrange(pairs) if pairs > SAMPLE_LINES else 0
        for drawn, size in ((sample, SAMPLE_LINES), (large_sample, _LARGE_SAMPLE)):
            if pairs <= size:
                drawn.append(pair)
            elif place < size:
                drawn[place] = pair
    count = (lambda line: len(line.split()) + 1) if corpus.data_bin else estimated_subwords
    lengths = [(count(source), count(target)) for source, target in sample]
    usable = [pair for pair in lengths if max(pair) <= corpus.max_words * _SUBWORDS_A_WORD + 2]
    if not usable:
        cause = f"no pair has text on both sides, of at most {corpus.max_words} words"
        raise InputError(f"{corpus.train[0].files[0]}: {cause}")
    langs = recipe.langs
    references = {
        name: [row.target for row in read_test_set(files.model_copy(update={"trees": None}), langs)[0]]
        for name, files in corpus.held_out_files.items()
    }
    held_out = held_out_pairs(pairs, bool(corpus.tests)) | dict(corpus.hold_out.items())
    left = pairs - sum(size for split, size in held_out.items() if split not in references)
    scale = max(1, left * corpus.fraction) / len(sample)
    further = {name: _size(rows, characters) for name, rows in _further_parts(recipe).items()}
    source_text = _size(_monolingual(recipe, "source"), (set(), set()))
    statistics = CorpusStatistics(
        pairs=pairs,
        source_subwords=round(scale * sum(source for source, _ in usable))
        + sum(size.source for size in further.values()),
        target_subwords=math.ceil(scale * sum(target for _, target in usable))
        + sum(size.target for size in further.values()),
        parts={name: size.target for name, size in further.items()},
        further_pairs=sum(size.pairs for size in further.values()),
        monolingual_source_subwords=source_text.source,
        mean_length=sum(target for _, target in usable) / len(usable),
        characters=(len(characters[0]), len(characters[1])),
        is_tokenized=_is_tokenized(recipe, [[target for _, target in sample], *references.values()]),
        held_out={name: len(lines) for name, lines in references.items()},
        treebank_words=_treebank_words(recipe),
    )
    return Survey(statistics, sample, usable, large_sample)


class _Size(NamedTuple):
    pairs: int
    source: int  # In estimated subwords.
    target: int


def _further_parts(recipe: Recipe) -> dict[str, Iterator[Pair]]:
    assert recipe.corpus
    parts = {
        name: within_lines(read_pairs(part, recipe.langs), part.lines, part.files[0])
        for name, part in recipe.corpus.extra.items()
    }
    return parts | (
        {BACK_TRANSLATED: _monolingual(recipe, "target")} if recipe.corpus.monolingual.target else {}
    )


def _monolingual(recipe: Recipe, side: str) -> Iterator[Pair]:
    """Each line stands in for its own translation."""
    assert recipe.corpus
    text = recipe.corpus.monolingual
    return (
        (line, line) for file in getattr(text, side) for line in read_monolingual(file, str(text.encoding))
    )


def _size(pairs: Iterable[Pair], characters: tuple[set[str], set[str]]) -> _Size:
    """The part's `characters` join those sets."""
    count = 0
    subwords = [0, 0]
    for chunk in chunked(filter(all, pairs), SAMPLE_LINES):
        count += len(chunk)
        sample = chunk[::_EVERY]
        for side, seen in enumerate(characters):
            seen.update(*(pair[side] for pair in sample))
            subwords[side] += round(len(chunk) * fmean(estimated_subwords(pair[side]) for pair in sample))
    return _Size(count, subwords[0], max(1, subwords[1]))


def with_subword_lengths(found: Survey, recipe: Resolved) -> Survey:
    """With the lengths that the `recipe`'s subwords give. The estimate can be a quarter too low."""
    assert recipe.corpus
    if recipe.corpus.data_bin:
        return found
    source, target = recipe.segmenters
    if recipe.parser_segments or (source.is_raw and not recipe.source.subword_model):
        source = recipe.source_words
    pairs = [(source.split(pair[0]), target.split(pair[1])) for pair in found.large_sample]
    kept = [pair for pair in pairs if all(pair) and max(map(len, pair)) <= recipe.corpus.max_words]
    if not kept:  # Cleaning the corpus will name the cause.
        return found
    sides = []
    for language, sentences in zip((recipe.source, recipe.target), zip(*kept, strict=True), strict=True):
        model = _subword_model(language, sentences, recipe.learns_copying)
        sides.append([len(model.encode(words)) + 1 for words in sentences])
    return replace(found, lengths=list(zip(*sides, strict=True)))


def _subword_model(language: Language, sentences: Iterable[list[str]], single_digits: bool) -> SubwordModel:
    """The recipe's own, or one of its size. BPE stands in for SentencePiece, which may refuse a sample."""
    if language.subword_model:
        return load_subwords(language.subword_model, language.segmenter == "none")
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "trial" + SUFFIXES["words" if language.subwords == "words" else "bpe"])
        words = Counter(chain.from_iterable(sentences))
        learn_subwords(words, language.subword_size, path, single_digits=single_digits)
        return load_subwords(path)


def _training_pairs(recipe: Recipe) -> Iterator[Pair]:
    assert recipe.corpus
    langs = recipe.langs
    if data_bin := recipe.corpus.data_bin:
        from fairseq_syntax.study.stages.given_bin import subword_rows, training_parts

        parts = training_parts(data_bin, langs) or ["train"]
        sources, targets = (map(" ".join, subword_rows(data_bin, parts, langs, lang)) for lang in langs)
        return zip(sources, targets, strict=False)
    parts_alone = (part.model_copy(update={"trees": None}) for part in recipe.corpus.train)
    rows = chain.from_iterable(read_part(part, Segmenter(langs[0], "none"), langs) for part in parts_alone)
    return ((row.source, row.target) for row in rows)


def _is_tokenized(recipe: Recipe, texts: Sequence[Sequence[str]]) -> bool:
    """Only if the corpus and all references are, since the output must be split as the references are."""
    return base_language(recipe.target.lang) not in WITHOUT_SPACES and all(map(is_tokenized, texts))


def _treebank_words(recipe: Recipe) -> int:
    """A CoNLL file has about one line a word."""
    lines = sum(
        bank.fraction
        for bank in recipe.treebanks.values()
        if bank.format == "conll"
        for file in treebank_files(bank.train)
        for _ in read_lines(file, str(bank.encoding))
    )
    return round(lines)
