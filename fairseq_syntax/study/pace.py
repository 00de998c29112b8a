"""How long a run will take, from the measured speed of its trainings and its parser."""

import json
import shutil
import tempfile
from argparse import Namespace
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import loky
import numpy as np

from fairseq_syntax.errors import InputError
from fairseq_syntax.learning.guidance import MAX_SAMPLE_CELLS
from fairseq_syntax.models.abilities import CONTROL_CLASSES
from fairseq_syntax.parsers.outside.settings import ParserCommand
from fairseq_syntax.recipes.flags import FlagValues, parse_flags
from fairseq_syntax.recipes.resolved import Resolved, ResolvedSystem
from fairseq_syntax.recipes.schema import DEFAULT_PARSER
from fairseq_syntax.recipes.sections import Language
from fairseq_syntax.recipes.sizing import CorpusStatistics, has_own_batch
from fairseq_syntax.recipes.transform import transform_keys
from fairseq_syntax.runner.machine import Slot
from fairseq_syntax.runner.records import StepRecords
from fairseq_syntax.runner.scheduler import Scheduler
from fairseq_syntax.runner.steps import Step, call
from fairseq_syntax.study.batching import corpus_batches, subwords_a_batch
from fairseq_syntax.study.records import Findings, read_record
from fairseq_syntax.study.stages import timing
from fairseq_syntax.study.stages.training import with_share_of_update
from fairseq_syntax.study.stored_plan import Pace, planned_updates
from fairseq_syntax.study.survey import Survey
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.subwords import Bpe, SentencePiece, load_subwords

_TIMED_SECONDS = 20
_PARSED_LINES, _ENCODED_LINES = 300, 100
_BYTES_A_STATE = 2
_FALLBACK_SUBWORDS = 256  # Bytes, and ASCII that the corpus lacks.
# They need files that do not exist yet, and change an update's time little.
_UNTIMED_FLAGS = {"soft_heads", "schemes", "subword_dropout", "max_epoch", "finetune_from_model"}
_UNTIMED_FLAGS |= {"source_tag", "source_tag_last", "target_tag", "parts", "tagged_parts"}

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


class _Unwatched:
    def expect(self, steps: Mapping[Step, str | None], slots: int) -> None: ...
    def start(self, step: Step) -> None: ...
    def tick(self, step: Step) -> None: ...
    def finish(self, step: Step, failed: bool) -> None: ...


def measure_pace(
    recipe: Resolved,
    survey: Survey,
    slots: Sequence[Slot],
    preload: Sequence[str],
    command: ParserCommand | None,
    sharing_gpus: int | None,
) -> Pace | None:
    """Side by side as the run's steps will be, since cores that are all busy are each slower.

    `sharing_gpus` is given where the batches were chosen for this machine: that many divide an update's
    among them. The result is then None if a batch does not fit their memory with a safe margin.
    """
    characters = survey.statistics.characters
    vocabularies = (
        _vocabulary(recipe, recipe.source, characters[0]),
        _vocabulary(recipe, recipe.target, characters[1]),
    )
    if recipe.joined_dictionary or any(
        one.flags.get("share_all_embeddings") for one in recipe.systems.values()
    ):
        vocabularies = max(vocabularies), max(vocabularies)
    seconds = min(_TIMED_SECONDS, survey.statistics.target_subwords / 5e4)
    steps: dict[str, Step] = {}
    step_of = {}
    # A GPU runs the encoder for each batch, and so as a part of the update that is timed.
    keeps_states = bool(recipe.encoder) and (not slots[0].gpus or _first_systems_flags(recipe).cpu)
    for name, system in recipe.systems.items():
        flags = with_share_of_update(_timed_flags(system.trials[0]), sharing_gpus or 1)[0]
        if keeps_states:
            flags.pop("pretrained_encoder", None)
        out = Path(f"{len(steps)}.json")
        # Smaller batches of ours would not help a system that has its own.
        tries_memory = bool(sharing_gpus) and not has_own_batch(system.trials[0].own_flags)
        text = survey.lengths, survey.statistics.training_pairs, vocabularies
        timed = call(timing.time_updates, flags, *text, seconds, out, tries_memory)
        key = json.dumps(flags, sort_keys=True, default=str)
        step_of[name] = steps.setdefault(key, Step(out.stem, f"time {name}", timed, [out]))
    steps |= _steps_on_sources(recipe, survey, command, keeps_states)
    found = _records_of(list(steps.values()), slots, preload)
    if any("seconds" not in record for record in found.values()):
        return None
    parser, bert, encoder = (
        found[steps[name]] if name in steps else {} for name in ("parser", "bert", "encoder")
    )
    return Pace(
        update_seconds={system: found[step]["seconds"] for system, step in step_of.items()},
        update_subwords=_update_subwords(recipe, survey, next(iter(found.values()))["subwords"]),
        parse_seconds=parser.get("seconds", 0),
        parser_start=parser.get("start", 0),
        bert_seconds=bert.get("seconds", 0),
        encoder_seconds=encoder.get("seconds", 0),
        encoder_width=encoder.get("width", 0),
    )


def _steps_on_sources(
    recipe: Resolved, survey: Survey, command: ParserCommand | None, keeps_states: bool
) -> dict[str, Step]:
    """The steps that time what reads every source line once: a parser, its BERT, and the encoder."""
    lines = [source for source, _ in survey.sample[:_PARSED_LINES] if len(source) < 1000]
    steps = {}
    if recipe.parser and recipe.parser.is_outside:
        out = Path("parser.json")
        outside = recipe.outside_settings(DEFAULT_PARSER)
        timed = call(timing.time_parser, outside, recipe.source_reader, lines, out, command)
        steps["parser"] = Step("parser", "try the parser", timed, [out], unkeyed=["command"])
    elif recipe.parser and recipe.parser.bert:
        out = Path("bert.json")
        timed = call(timing.time_bert, recipe.parser.bert, recipe.source_words, lines[:_ENCODED_LINES], out)
        steps["bert"] = Step("bert", "try the parser's BERT", timed, [out])
    if keeps_states:
        out = Path("encoder.json")
        timed = call(timing.time_encoder, str(recipe.encoder), lines[:_ENCODED_LINES], out)
        steps["encoder"] = Step("encoder", "try the encoder", timed, [out])
    return steps


def _records_of(steps: Sequence[Step], slots: Sequence[Slot], preload: Sequence[str]) -> dict[Step, Findings]:
    """Run the steps in a temporary folder. Its logs outlive a step that fails, whose message names one."""
    scratch = Path(tempfile.mkdtemp())
    with ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, scratch)
        try:
            Scheduler(StepRecords(scratch), slots, _Unwatched(), preload).run(steps)
        except InputError:
            cleanup.pop_all()
            for checkpoint in scratch.rglob("*.pt"):  # fairseq saves one when an update fails.
                checkpoint.unlink()
            raise
        return {step: read_record(scratch / step.outputs[0]) for step in steps}


def untimed_update_subwords(recipe: Resolved, survey: Survey) -> float:
    """As `Pace.update_subwords`, where no training can be tried."""
    lengths = np.array(survey.lengths)
    batches = corpus_batches(lengths, survey.statistics.training_pairs, _first_systems_flags(recipe))
    return _update_subwords(recipe, survey, subwords_a_batch(lengths, batches))


def _update_subwords(recipe: Resolved, survey: Survey, batch_subwords: float) -> float:
    """Counted as the corpus's are estimated, so that the two give the updates in an epoch."""
    batches = recipe.processes * _first_systems_flags(recipe).update_freq[0]
    return batches * batch_subwords * survey.estimate_a_subword


def _first_systems_flags(recipe: Resolved) -> Namespace:
    return parse_flags(_timed_flags(next(iter(recipe.systems.values())).trials[0]))


def _vocabulary(recipe: Resolved, side: Language, characters: int) -> int:
    assert recipe.corpus
    data_bin = recipe.corpus.data_bin
    if dictionary := data_bin / f"dict.{side.lang}.txt" if data_bin else side.dictionary:
        return sum(1 for _ in read_lines(dictionary))
    model = load_subwords(side.subword_model) if side.subword_model else None
    if isinstance(model, SentencePiece):
        return len(model.processor)
    size = len(model.ranks) if isinstance(model, Bpe) else side.subword_size
    # Under BPE many a character stands both inside a word and at its end.
    return size + _FALLBACK_SUBWORDS + (characters * 3 // 2 if side.subwords == "bpe" else 0)


def _timed_flags(system: ResolvedSystem) -> FlagValues:
    flags = {
        flag: value
        for flag, value in system.flags.items()
        if flag not in {*_UNTIMED_FLAGS, *system.transforms}
    }
    if "target_syntax" in system.flags:
        flags["target_syntax"] = CONTROL_CLASSES
    if system.abilities.needs_parser:
        flags = {flag: value for flag, value in flags.items() if not flag.startswith(("sawr", "methods"))}
    return flags | {"tree_source": "chain", "max_update": 10**6}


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
    ends = [states_cost(recipe, corpus, pace, slots).seconds] * len(slots)
    for _, seconds in sorted(trainings, key=lambda one: (one[0], -one[1])):
        ends[ends.index(min(ends))] += seconds
    preparing = _data_seconds(recipe, corpus, pace) + _bert_seconds(recipe, corpus, pace, len(slots))
    return preparing + _transform_seconds(recipe, corpus, pace, length) + max(ends)


class StatesCost(NamedTuple):
    seconds: float
    bytes: float


def states_cost(recipe: Resolved, corpus: CorpusStatistics, pace: Pace, slots: Sequence[Slot]) -> StatesCost:
    """Of keeping a pretrained encoder's states. The first trainings divide that work."""
    assert recipe.corpus
    lines = corpus.pairs * recipe.corpus.fraction + corpus.further_pairs
    seconds = pace.encoder_seconds * lines / min(len(slots), recipe.training_count)
    return StatesCost(seconds, _BYTES_A_STATE * pace.encoder_width * corpus.source_subwords)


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
    lines = corpus.pairs * recipe.corpus.fraction + corpus.further_pairs
    on_all_cores = _TEXT * (corpus.source_subwords + corpus.target_subwords)
    parsed_sides = 1 + any(parser.side == "target" for parser in recipe.parsers.values())
    on_all_cores += parsed_sides * pace.parse_seconds * lines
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
    assert recipe.corpus
    lines = corpus.pairs * recipe.corpus.fraction + corpus.further_pairs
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
