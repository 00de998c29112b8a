"""`plan.json`: what a run chose for its recipe, kept so that a rerun does not decide again."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from fairseq_syntax.errors import InputError, setting
from fairseq_syntax.parsers.outside.spacy_pipeline import installed_pipeline
from fairseq_syntax.recipes.choices import Choices
from fairseq_syntax.recipes.schema import DEFAULT_PARSER, Recipe
from fairseq_syntax.recipes.sizing import CorpusStatistics
from fairseq_syntax.runner.machine import Slot
from fairseq_syntax.storage import check_version, write_versioned
from fairseq_syntax.text.languages import base_language

FORMAT_VERSION = 2  # Version 1 has no `shares_gpus`.
PLAN = Path("plan.json")


class Pace(BaseModel):
    update_seconds: dict[str, float]  # By system.
    update_subwords: float  # Of the target, in one update over all devices.
    parse_seconds: float = 0  # For one line on one core, with an outside parser.
    parser_start: float = 0


def planned_updates(flags: Mapping[str, object], corpus: CorpusStatistics, pace: Pace) -> int:
    epoch = corpus.target_subwords / pace.update_subwords
    limits = float(str(flags.get("max_update") or 0)), float(str(flags.get("max_epoch") or 0)) * epoch
    return round(min(limit for limit in limits if limit))


class Plan(BaseModel):
    """What a run decided. It decides again only for another `basis`, and the length for other `hours`."""

    basis: str
    hours: float | None
    spacy: str | None = None  # The pipeline that stood in for the recipe's parser.
    corpus: CorpusStatistics
    pace: Pace | None  # None where a launcher trains, on machines that cannot be timed from here.
    choices: Choices

    def save(self, folder: Path) -> None:
        write_versioned(folder / PLAN, FORMAT_VERSION, self.model_dump(mode="json"))


class Planned(NamedTuple):
    plan: Plan
    recipe: Recipe  # Resolved.
    slots: Sequence[Slot]
    gpus: int  # All that the machine has.
    sharing_gpus: int  # Those that divide the updates of one process among them.
    seconds: float | None  # For the whole run, from nothing.


class _Versioned(BaseModel):
    format_version: int


def stored_plan(out: Path) -> Plan | None:
    """A damaged one, or a user's file of that name, counts as none."""
    try:
        content = (out / PLAN).read_bytes()
        check_version(out / PLAN, _Versioned.model_validate_json(content).format_version, FORMAT_VERSION)
        return Plan.model_validate_json(content)
    except (OSError, ValidationError):
        return None


def stand_in_parser(recipe: Recipe, stored: Plan | None) -> str | None:
    """The spaCy pipeline for a recipe that needs a parser of its corpus and names none."""
    if not (recipe.is_sized and recipe.corpus) or recipe.parser or recipe.corpus.has_trees:
        return None
    if not any(_needs_default_parser(recipe, system) for system in recipe.systems):
        return None
    lang = base_language(recipe.source.lang)
    if stored and stored.spacy and base_language(stored.spacy) == lang:
        return stored.spacy
    if pipeline := installed_pipeline(lang):
        return pipeline
    name = f"{lang}_core_{'web' if lang in ('zh', 'en') else 'news'}_sm"
    raise InputError(
        f"there is no parser of {lang}: install the extra `spacy` and run `python -m spacy download {name}`, "
        f"or give a treebank ({setting('treebanks', '--treebank')}) or --parser-command"
    )


def _needs_default_parser(recipe: Recipe, system: str) -> bool:
    return recipe.parses_corpus(system) and DEFAULT_PARSER in recipe.parsers_of(system)
