"""Building the index that synthetic pairs are drawn from."""

import logging
import random
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairseq_syntax.bitext.packed_corpus import PackedCorpus, map_array, pack_corpus, save_array
from fairseq_syntax.bitext.pairs import AlignedPair
from fairseq_syntax.bitext.recombination import FORMAT_VERSION, SETTINGS_FILE, Depth, Recombiner
from fairseq_syntax.bitext.spans import MAX_SOURCE_WORDS, Span, SpanClass, all_spans, subtree_spans
from fairseq_syntax.bitext.word_classes import WordClasses, classes_of
from fairseq_syntax.errors import InputError
from fairseq_syntax.storage import staged, write_versioned
from fairseq_syntax.text.parallel import map_chunks

logger = logging.getLogger(__name__)

# Of real or synthetic pairs, to estimate how long spans are.
_SAMPLE_SIZE = 10_000

SpanFinder = Callable[[AlignedPair], Iterable[tuple[Span, SpanClass]]]
_Found = tuple[tuple[int, ...], SpanClass]  # The fields of a Span, in positions of the whole corpus.


class _SpanTable(NamedTuple):
    """The spans of a corpus, with one row for each."""

    spans: NDArray[np.uint32]  # (spans, 5), as in Span, in positions of the whole corpus.
    classes: NDArray[np.uint32]
    source_hashes: NDArray[np.int64]  # Of the class and the source words.
    target_hashes: NDArray[np.int64]


def build_index(pairs: Iterable[AlignedPair], folder: Path, depth: Depth, control: bool = False) -> None:
    """Write what a Recombiner needs. The same pairs give the same bytes.

    The `control` swaps any qualifying span with any other, and its pairs have no trees. It learns from the
    trees only how many spans of each length they replace and insert, and does the same.
    """
    with staged(folder) as draft:
        draft.mkdir()
        pack_corpus(pairs, draft)
        span_counts = _write_spans(draft, partial(subtree_spans, _classes(PackedCorpus(draft))), depth)
        if control:
            inserted_counts = _inserted_lengths(Recombiner(draft))
            keeps = _span_sampler(PackedCorpus(draft), span_counts)
            _write_spans(draft, _unclassed_spans, depth, inserted_counts, keeps)


def _classes(corpus: PackedCorpus) -> WordClasses:
    sample = map(corpus.pair, range(0, len(corpus), -(-len(corpus) // _SAMPLE_SIZE) or 1))
    classes = classes_of([pair.tree for pair in sample if pair.tree])
    tags, roles = (
        ", ".join(sorted(map(str, names))) or "none"
        for names in (classes.noun_phrase_tags, classes.noun_phrase_roles)
    )
    logger.info("noun phrases have the tags %s, and change places among the relations %s", tags, roles)
    return classes


def _write_spans(
    folder: Path,
    find: SpanFinder,
    depth: Depth,
    inserted_counts: NDArray | None = None,
    keeps: Callable[[_Found], bool] | None = None,
) -> NDArray:
    """Write the spans and their phrases, and return the number of spans of each length.

    `inserted_counts`, which are also by length, make this the control's index.
    """
    source_starts = map_array(folder, "source_starts")
    pair_count = len(source_starts) - 1
    # The corpus is mapped only for this call, so it is out of memory while the spans are sorted.
    spans, classes, source_hashes, target_hashes = _find_spans(PackedCorpus(folder), find, keeps)
    phrases, counts = _distinct_phrases(classes, source_hashes, target_hashes)
    # A span needs another phrase to be replaced with.
    class_sizes = np.bincount(classes[phrases])
    is_kept = (class_sizes > 1)[classes]
    if not is_kept.any():
        raise InputError(
            f"no two aligned spans of the {pair_count} pairs can be swapped: the corpus is too small, "
            "or its links or trees are empty"
        )
    counts = counts[is_kept[phrases]]
    phrases = phrases[is_kept[phrases]]
    span_phrases = _phrase_of_each(source_hashes, phrases, is_kept)
    del source_hashes, target_hashes
    phrases = (np.cumsum(is_kept) - 1)[phrases]
    spans = spans[is_kept]
    classes = classes[is_kept]

    lengths = spans[:, 1] - spans[:, 0]
    weights = counts.clip(max=depth.count_cap).astype(np.float64) ** depth.count_power
    if inserted_counts is not None:
        phrase_lengths = lengths[phrases]
        weights *= inserted_counts[phrase_lengths] / np.bincount(phrase_lengths, weights)[phrase_lengths]
    span_starts = np.searchsorted(spans[:, 0], source_starts)
    hosts = np.flatnonzero(np.diff(span_starts))

    save_array(folder, "spans", spans)
    save_array(folder, "span_classes", classes)
    save_array(folder, "span_phrases", span_phrases)
    save_array(folder, "span_starts", span_starts)
    save_array(folder, "hosts", hosts)
    save_array(folder, "phrases", phrases)
    save_array(folder, "phrase_starts", np.searchsorted(classes[phrases], np.arange(len(class_sizes) + 1)))
    save_array(folder, "weight_before", np.cumsum(np.append(0, weights)))
    has_trees = inserted_counts is None
    write_versioned(folder / SETTINGS_FILE, FORMAT_VERSION, {"depth": asdict(depth), "has_trees": has_trees})
    kind = "subtrees and words" if has_trees else "control spans"
    summary = f"{len(spans)} {kind} in {len(hosts)} of {pair_count} pairs"
    logger.info("%s can be replaced, with %d distinct phrases", summary, len(phrases))
    return np.bincount(lengths, minlength=MAX_SOURCE_WORDS + 1)


def _spans_in(corpus: PackedCorpus, find: SpanFinder, numbers: list[int]) -> list[_Found]:
    spans: list[_Found] = []
    for number in numbers:
        source, target = corpus.source_starts[number], corpus.target_starts[number]
        for (start, end, target_start, target_end, head), span_class in find(corpus.pair(number)):
            fields = source + start, source + end, target + target_start, target + target_end, source + head
            spans.append((fields, span_class))
    return spans


def _find_spans(corpus: PackedCorpus, find: SpanFinder, keeps: Callable[[_Found], bool] | None) -> _SpanTable:
    spans, classes = array("I"), array("I")
    source_hashes, target_hashes = array("q"), array("q")
    class_ids: defaultdict[SpanClass, int] = defaultdict(count().__next__)
    for chunk in map_chunks(partial(_spans_in, corpus, find), range(len(corpus))):
        for fields, span_class in sorted(filter(keeps, chunk), key=lambda item: (item[0][0], -item[0][1])):
            start, end, target_start, target_end, _ = fields
            spans.extend(fields)
            classes.append(class_ids[span_class])
            # Unlike that of strings, the hash of numbers is the same in every run.
            source_hashes.append(hash((classes[-1], *corpus.source_words[start:end])))
            target_hashes.append(hash(tuple(corpus.target_words[target_start:target_end])))
    return _SpanTable(
        np.asarray(spans).reshape(-1, len(Span._fields)),
        np.asarray(classes),
        np.asarray(source_hashes),
        np.asarray(target_hashes),
    )


def _distinct_phrases(
    classes: NDArray, source_hashes: NDArray, target_hashes: NDArray
) -> tuple[NDArray, NDArray]:
    """For each source phrase of each class, the first span with its commonest translation, and its count.

    They are sorted by class.
    """
    order = np.lexsort((target_hashes, source_hashes))
    opens_phrase = _differs_from_previous(source_hashes[order])
    translation_starts = np.flatnonzero(opens_phrase | _differs_from_previous(target_hashes[order]))
    translation_counts = np.diff(translation_starts, append=len(order))
    first_spans = order[translation_starts]
    ranked = np.lexsort((first_spans, -translation_counts, source_hashes[first_spans]))
    phrases = first_spans[ranked[opens_phrase[translation_starts]]]
    counts = np.diff(np.flatnonzero(opens_phrase), append=len(order))
    by_class = np.lexsort((phrases, classes[phrases]))
    return phrases[by_class], counts[by_class]


def _phrase_of_each(source_hashes: NDArray, phrases: NDArray, is_kept: NDArray) -> NDArray[np.uint32]:
    """For each kept span, the index of its phrase in `phrases`."""
    by_hash = np.argsort(source_hashes[phrases]).astype(np.uint32)
    return by_hash[np.searchsorted(source_hashes[phrases[by_hash]], source_hashes[is_kept])]


def _differs_from_previous(values: NDArray) -> NDArray[np.bool_]:
    differs = np.ones(len(values), dtype=bool)
    differs[1:] = values[1:] != values[:-1]
    return differs


def _inserted_lengths(recombiner: Recombiner) -> NDArray:
    """How often a phrase of each length is inserted. No count is 0, so that every phrase has some weight."""
    swaps = (swap for number in range(_SAMPLE_SIZE) for swap in recombiner.swaps(0, 0, number)[1])
    return np.bincount([swap.new.end - swap.new.start for swap in swaps], minlength=MAX_SOURCE_WORDS + 1) + 1


def _span_sampler(corpus: PackedCorpus, wanted_counts: NDArray) -> Callable[[_Found], bool]:
    """Make a filter that keeps spans at random, so that about `wanted_counts` of each length remain."""
    rng = random.Random(0)
    sample = rng.sample(range(len(corpus)), min(_SAMPLE_SIZE, len(corpus)))
    seen = Counter(span.end - span.start for number in sample for span in all_spans(corpus.pair(number)))
    scale = len(sample) / len(corpus)
    chances = [scale * wanted / max(seen[length], 1) for length, wanted in enumerate(wanted_counts.tolist())]

    def keeps(span: _Found) -> bool:
        start, end, *_ = span[0]
        return rng.random() < chances[end - start]

    return keeps


def _unclassed_spans(pair: AlignedPair) -> Iterator[tuple[Span, SpanClass]]:
    return ((span, ()) for span in all_spans(pair))
