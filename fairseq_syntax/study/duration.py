"""How long a run will take, from the measured pace of its trainings and its parsers."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import loky

from fairseq_syntax.learning.guidance import MAX_SAMPLE_CELLS
from fairseq_syntax.recipes.resolved import Resolved, ResolvedSystem
from fairseq_syntax.recipes.sizing import CorpusStatistics
from fairseq_syntax.recipes.transform import transform_keys
from fairseq_syntax.runner.machine import Slot
from fairseq_syntax.study.stored_plan import Pace, mixed_epochs, planned_updates

_BYTES_A_STATE = 2

# What is not measured, in seconds on one core. It is a small part of any run that is worth planning.
_START = 6.0  # Of a step that loads a model.
_TEXT = 1e-5  # For a subword, from raw text to a data-bin with trees.
_CHECKING = 6e-5  # For a pair.
_ALIGNING = 3e-7  # For a pair of a source and a target subword.
_OWN_PARSER = 2e-4  # For a word, in training. Parsing takes a third of that.
# Against the time that training takes for a subword.
_VALIDATING = 0.5
_TRANSLATING = 5.0
_BULK_TRANSLATING = 1.0
_VALIDATIONS = 20
_READING_STATES = 0.08  # A share of an update's time.


def run_seconds(
    recipe: Resolved,
    corpus: CorpusStatistics,
    pace: Pace,
    slots: Sequence[Slot],
    length: Mapping[str, int] = {},
) -> float:
    """For a whole run in the scheduler's order, with `length` in place of the chosen one."""
    trainings = [
        (
            recipe.turn_of(system, seed),
            _training_seconds(recipe, system.trials[0], corpus, pace, slots[0].threads, length),
        )
        for system in recipe.systems.values()
        for seed in [recipe.seeds[0]] * len(system.trials) + recipe.seeds[1:]
    ]
    ends = [states_cost(recipe, corpus, pace, slots, length).seconds] * len(slots)
    for _, seconds in sorted(trainings, key=lambda one: (one[0], -one[1])):
        ends[ends.index(min(ends))] += seconds
    preparing = _data_seconds(recipe, corpus, pace) + _bert_seconds(recipe, corpus, pace, len(slots))
    return preparing + _transform_seconds(recipe, corpus, pace, length) + max(ends)


class StatesCost(NamedTuple):
    seconds: float
    bytes: float


def states_cost(
    recipe: Resolved,
    corpus: CorpusStatistics,
    pace: Pace,
    slots: Sequence[Slot],
    length: Mapping[str, int] = {},
) -> StatesCost:
    """Of keeping a pretrained encoder's states. The first trainings divide that work.

    Of a further part, only the pairs that an epoch draws are encoded. Each seed draws in its own order.
    """
    updates = max(_updates(system, corpus, pace, length) for system in recipe.systems.values())
    epochs = mixed_epochs(recipe, corpus, pace, updates) + 1  # The last one is drawn whole.
    drawn = 0.0
    for name, weight in recipe.weights.items():
        never_drawn = max(0, 1 - weight * epochs) ** len(recipe.seeds)
        drawn += (1 - never_drawn) * corpus.parts[name]
    seconds = pace.encoder_seconds * _lines(recipe, corpus, drawn) / min(len(slots), recipe.training_count)
    subwords = corpus.source_subwords * (corpus.own_subwords + drawn) / corpus.target_subwords
    return StatesCost(seconds, _BYTES_A_STATE * pace.encoder_width * subwords)


def _lines(recipe: Resolved, corpus: CorpusStatistics, further_subwords: float | None = None) -> float:
    """Those that are trained on, with that many subwords of the further parts, or else all of them.

    The pace is for the own corpus's lines, so a part counts as the lines of that length that it would fill.
    """
    assert recipe.corpus
    if further_subwords is None:
        further_subwords = sum(corpus.parts.values())
    return corpus.pairs * recipe.corpus.fraction + further_subwords / corpus.mean_length


def _transform_seconds(
    recipe: Resolved, corpus: CorpusStatistics, pace: Pace, length: Mapping[str, int]
) -> float:
    """Systems that give a transform the same value share its work, and wait for it."""
    works = {}
    for system in recipe.systems.values():
        subwords = _updates(system, corpus, pace, length) * pace.update_subwords
        for transform in transform_keys(recipe, system):
            works[transform.key, str(transform.value)] = transform.work(corpus, subwords)
    subwords = sum(work.trained + _BULK_TRANSLATING * work.translated for work in works.values())
    seconds = subwords / pace.update_subwords * min(pace.update_seconds.values())
    return seconds + 3 * _START * sum(map(any, works.values()))


def _updates(system: ResolvedSystem, corpus: CorpusStatistics, pace: Pace, length: Mapping[str, int]) -> int:
    has_own_length = system.own_flags.keys() & {"max_update", "max_epoch"}
    return planned_updates(system.flags if has_own_length else system.flags | dict(length), corpus, pace)


def _data_seconds(recipe: Resolved, corpus: CorpusStatistics, pace: Pace) -> float:
    assert recipe.corpus
    on_all_cores = _TEXT * (corpus.source_subwords + corpus.target_subwords)
    on_all_cores += (pace.parse_seconds + pace.target_parse_seconds) * _lines(recipe, corpus)
    alone = _CHECKING * (corpus.pairs + corpus.further_pairs) if recipe.corpus.check else 0
    alone += 2 * _START + 2 * pace.parser_start
    for parser in recipe.own_parsers.values():
        on_all_cores += _OWN_PARSER * corpus.source_subwords / 3
        if not parser.model:
            updates, batch = (int(str(parser.train.get(flag) or 0)) for flag in ("max_update", "max_tokens"))
            alone += 3 * _START + _OWN_PARSER * (updates * batch or 30 * corpus.treebank_words)
    return alone + on_all_cores / loky.cpu_count()


def _bert_seconds(recipe: Resolved, corpus: CorpusStatistics, pace: Pace, slots: int) -> float:
    """The parser's BERT reads the treebanks in one slot, and then the corpus in all of them."""
    lines = _lines(recipe, corpus)
    treebank_lines = corpus.treebank_words / corpus.mean_length
    parses_corpus = any(system.parses_corpus for system in recipe.systems.values())
    return pace.bert_seconds * (treebank_lines + (lines / slots if parses_corpus else 0))


def _training_seconds(
    recipe: Resolved,
    system: ResolvedSystem,
    corpus: CorpusStatistics,
    pace: Pace,
    threads: int,
    length: Mapping[str, int],
) -> float:
    """With the choice of a length penalty, and the test sets' translation."""
    assert recipe.corpus
    update = pace.update_seconds.get(system.name, fmean(pace.update_seconds.values()))
    segments = corpus.held_out | dict(recipe.corpus.hold_out.items())
    valid = segments.pop("valid", 0)
    tries = len(recipe.decoding.average) * recipe.decoding.stops
    lines = _VALIDATIONS * _VALIDATING * valid + _TRANSLATING * (tries * valid + sum(segments.values()))
    updates = _updates(system, corpus, pace, length) + lines * corpus.mean_length / pace.update_subwords
    parsing = pace.parse_seconds * (valid + sum(segments.values())) + 2 * pace.parser_start
    if pace.encoder_width and "pretrained_encoder" in system.flags:
        update *= 1 + _READING_STATES
        parsing += pace.encoder_seconds * (2 * valid + sum(segments.values()))
    cells = min(MAX_SAMPLE_CELLS, 1.4 * corpus.source_subwords * corpus.mean_length)
    aligning = _ALIGNING * cells / threads if system.flags.get("guided_alignment") else 0
    return 3 * _START + aligning + parsing + update * updates
