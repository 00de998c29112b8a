"""The pace of a run's trainings and parsers on this machine, from a short trial of each."""

import json
import shutil
import tempfile
from argparse import Namespace
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from fairseq_syntax.errors import InputError
from fairseq_syntax.models.abilities import CONTROL_CLASSES
from fairseq_syntax.parsers.outside.settings import ParserCommand
from fairseq_syntax.recipes.flags import FlagValues, parse_flags
from fairseq_syntax.recipes.resolved import Resolved, ResolvedSystem
from fairseq_syntax.recipes.schema import DEFAULT_PARSER
from fairseq_syntax.recipes.sections import Language
from fairseq_syntax.recipes.sizing import has_own_batch
from fairseq_syntax.runner.machine import Slot
from fairseq_syntax.runner.records import StepRecords
from fairseq_syntax.runner.scheduler import Scheduler
from fairseq_syntax.runner.steps import Step, call
from fairseq_syntax.study.batching import corpus_batches, subwords_a_batch
from fairseq_syntax.study.records import Findings, read_record
from fairseq_syntax.study.stages import timing
from fairseq_syntax.study.stages.training import with_share_of_update
from fairseq_syntax.study.stored_plan import Pace
from fairseq_syntax.study.survey import Survey
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import Bpe, SentencePiece, load_subwords

_TIMED_SECONDS = 20
_PARSED_LINES, _ENCODED_LINES = 300, 100
_FALLBACK_SUBWORDS = 256  # Bytes, and ASCII that the corpus lacks.
# They need files that do not exist yet, and change an update's time little.
_UNTIMED_FLAGS = {"soft_heads", "schemes", "subword_dropout", "max_epoch", "finetune_from_model"}
_UNTIMED_FLAGS |= {"source_tag", "source_tag_last", "target_tag", "parts", "tagged_parts"}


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
    earlier: Pace | None,
) -> Pace | None:
    """Side by side as the run's steps will be, since cores that are all busy are each slower.

    `sharing_gpus` is given where the batches were chosen for this machine: that many divide an update's
    among them. The result is then None if a batch does not fit their memory with a safe margin.
    An `earlier` pace, of another size of model, already has all but the trainings' times.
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
    if not earlier:
        steps |= _steps_on_text(recipe, survey, command, keeps_states)
    found = _records_of(list(steps.values()), slots, preload)
    if any("seconds" not in record for record in found.values()):
        return None
    update_seconds = {system: found[step]["seconds"] for system, step in step_of.items()}
    update_subwords = _update_subwords(recipe, survey, next(iter(found.values()))["subwords"])
    if earlier:
        return earlier.model_copy(
            update={"update_seconds": update_seconds, "update_subwords": update_subwords}
        )
    parser, target, bert, encoder = (
        found[steps[name]] if name in steps else {} for name in ("parser", "target", "bert", "encoder")
    )
    return Pace(
        update_seconds=update_seconds,
        update_subwords=update_subwords,
        parse_seconds=parser.get("seconds", 0),
        target_parse_seconds=target.get("seconds", 0),
        parser_start=parser.get("start", 0),
        bert_seconds=bert.get("seconds", 0),
        encoder_seconds=encoder.get("seconds", 0),
        encoder_width=encoder.get("width", 0),
    )


def _steps_on_text(
    recipe: Resolved, survey: Survey, command: ParserCommand | None, keeps_states: bool
) -> dict[str, Step]:
    """The steps that time what reads every line once: the parsers, their BERT, and the encoder."""
    lines, targets = (
        [pair[side] for pair in survey.sample[:_PARSED_LINES] if len(pair[side]) < 1000] for side in (0, 1)
    )

    def parser_step(key: str, title: str, name: str, reader: Segmenter, text: list[str]) -> Step:
        out = Path(f"{key}.json")
        timed = call(timing.time_parser, recipe.outside_settings(name), reader, text, out, command)
        return Step(key, title, timed, [out], unkeyed=["command"])

    steps = {}
    if recipe.parser and recipe.parser.is_outside:
        steps["parser"] = parser_step("parser", "try the parser", DEFAULT_PARSER, recipe.source_reader, lines)
    elif recipe.parser and recipe.parser.bert:
        out = Path("bert.json")
        timed = call(timing.time_bert, recipe.parser.bert, recipe.source_words, lines[:_ENCODED_LINES], out)
        steps["bert"] = Step("bert", "try the parser's BERT", timed, [out])
    for name, parser in recipe.parsers.items():
        if parser.side == "target" and parser.is_outside and not recipe.is_idle(name):
            reader = recipe.words_of(parser.scheme)
            steps["target"] = parser_step("target", "try the target's parser", name, reader, targets)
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
