"""`plan.json` and `resolved.json`: what a run chose and resolved, so that a rerun does not decide again."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from packaging.version import Version
from pydantic import BaseModel, ValidationError

from fairseq_syntax.errors import InputError, setting
from fairseq_syntax.parsers.outside.spacy_pipeline import download_advice, installed_pipeline
from fairseq_syntax.recipes.choices import Choices
from fairseq_syntax.recipes.resolved import Resolved
from fairseq_syntax.recipes.schema import DEFAULT_PARSER
from fairseq_syntax.recipes.sizing import CorpusStatistics
from fairseq_syntax.recipes.versions import Begun
from fairseq_syntax.runner.machine import Slot
from fairseq_syntax.runner.records import RECORDS, StepRecords
from fairseq_syntax.storage import check_version, write_versioned
from fairseq_syntax.text.languages import base_language

FORMAT_VERSION = 3
RESOLVED_VERSION = 1
PLAN, RESOLVED = Path("plan.json"), Path("resolved.json")
_RATES_BEFORE_VERSION_3 = {"checkpoint": 0.0003, "start_from": None}
_Model = TypeVar("_Model", bound=BaseModel)


class Pace(BaseModel):
    update_seconds: dict[str, float]  # By system.
    update_subwords: float  # Of the target, in one update over all devices.
    parse_seconds: float = 0  # For one line on one core, with an outside parser.
    target_parse_seconds: float = 0
    parser_start: float = 0
    bert_seconds: float = 0  # For one line in one slot, where the run's own parser reads BERT.
    encoder_seconds: float = 0  # For one line in one slot, where a CPU keeps a pretrained encoder's states.
    encoder_width: int = 0


def planned_updates(flags: Mapping[str, object], corpus: CorpusStatistics, pace: Pace) -> int:
    epoch = corpus.target_subwords / pace.update_subwords
    limits = float(str(flags.get("max_update") or 0)), float(str(flags.get("max_epoch") or 0)) * epoch
    return round(min(limit for limit in limits if limit))


def final_updates(recipe: Resolved) -> int:
    """Those at the end of a training, which have the own corpus alone."""
    return int(str(next(iter(recipe.systems.values())).flags.get("final_updates", 0)))


def epoch_subwords(recipe: Resolved, corpus: CorpusStatistics) -> float:
    """Of the target, in an epoch that has the further parts too."""
    return corpus.own_subwords + sum(weight * corpus.parts[name] for name, weight in recipe.weights.items())


def mixed_epochs(recipe: Resolved, corpus: CorpusStatistics, pace: Pace, updates: int) -> float:
    """Those before the final updates, in a training of that many `updates`."""
    return max(0, updates - final_updates(recipe)) * pace.update_subwords / epoch_subwords(recipe, corpus)


class Plan(BaseModel):
    """What a run decided. It decides again only for another `basis`, and the length for other `hours`."""

    basis: str
    hours: float | None
    length_was_given: bool = False
    spacy: str | None = None  # The pipeline that stood in for the recipe's parser.
    corpus: CorpusStatistics
    pace: Pace | None  # None where a launcher trains, on machines that cannot be timed from here.
    choices: Choices

    def save(self, folder: Path) -> None:
        write_versioned(folder / PLAN, FORMAT_VERSION, self.model_dump(mode="json"))


class Planned(NamedTuple):
    plan: Plan
    recipe: Resolved
    slots: Sequence[Slot]
    gpus: int  # All that the machine has.
    sharing_gpus: int  # Those that divide the updates of one process among them.
    seconds: float | None  # For the whole run, from nothing.
    needed_updates: int | None  # Where the budget leaves the systems undertrained.
    is_rescheduled: bool  # The stored plan's schedule did not fit the new length.


class _Versioned(BaseModel):
    format_version: int


class _StoredResolved(BaseModel):
    """The parts of `resolved.json` that a rerun reads."""

    begun: Begun | None = None
    began_unchecked: bool | None = None
    parsers: dict[str, dict[str, object]] = {}


def _read(path: Path, model: type[_Model], newest: int) -> tuple[_Model | None, int]:
    """The content and its version. A damaged file, or a user's file of that name, counts as none."""
    try:
        content = path.read_bytes()
        version = _Versioned.model_validate_json(content).format_version
        check_version(path, version, newest)
        return model.model_validate_json(content), version
    except (OSError, ValidationError):
        return None, 0


def stored_plan(out: Path) -> Plan | None:
    plan, version = _read(out / PLAN, Plan, FORMAT_VERSION)
    if plan and version < 3:
        plan.choices.fine_tuning_rates = _RATES_BEFORE_VERSION_3
    return plan


def _stored_resolved(out: Path) -> _StoredResolved | None:
    return _read(out / RESOLVED, _StoredResolved, RESOLVED_VERSION)[0]


def save_resolved(recipe: Resolved, begun: Begun | None, began_unchecked: bool, folder: Path) -> None:
    history = {"begun": begun, "began_unchecked": began_unchecked}
    write_versioned(folder / RESOLVED, RESOLVED_VERSION, history | recipe.model_dump(mode="json"))


def stored_pipeline(out: Path, parser: str) -> str | None:
    """The spaCy pipeline that the run in `out` has under that name among its `parsers`."""
    stored = _stored_resolved(out)
    pipeline = stored.parsers.get(parser, {}).get("spacy") if stored else None
    return str(pipeline) if pipeline else None


def began_unchecked(out: Path) -> bool:
    """Whether the run in `out` made its data before pairs were checked. Checking would train it anew."""
    stored = _stored_resolved(out)
    if stored and stored.began_unchecked is not None:
        return stored.began_unchecked
    records = StepRecords(out)
    return bool(records.read("words")) and not records.read("check-train")


def begun_earlier(out: Path) -> Begun | None:
    """How the run in `out` read its recipe, if it began before recipes named their preset and had no plan."""
    if stored := _stored_resolved(out):
        return stored.begun
    first_steps = ["words", *sorted(path.stem for path in (out / RECORDS).glob("treebank.*.json"))]
    record = next(filter(None, map(StepRecords(out).read, first_steps)), None)
    minor = Version(record.version).release[:2] if record else (0, 4)
    has_trained = any((out / name).exists() for name in ("systems", "trials", "results.json"))
    if (out / PLAN).exists() or minor >= (0, 4) or (minor == (0, 3) and not has_trained):
        return None
    return Begun(minor[1], "fairseq")


def stand_in_parser(recipe: Resolved, stored: Plan | None) -> str | None:
    """The spaCy pipeline for a recipe that needs a parser of its corpus and names none."""
    if not recipe.corpus or recipe.parser or recipe.corpus.has_trees:
        return None
    if not any(
        system.parses_corpus and DEFAULT_PARSER in system.parsers for system in recipe.systems.values()
    ):
        return None
    lang = base_language(recipe.source.lang)
    if stored and stored.spacy and base_language(stored.spacy) == lang:
        return stored.spacy
    if pipeline := installed_pipeline(lang):
        return pipeline
    raise InputError(
        f"there is no parser of {lang}: {download_advice(lang)}, "
        f"or give a treebank ({setting('treebanks', '--treebank')}) or --parser-command"
    )
