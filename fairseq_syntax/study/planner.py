"""The resolve phase of a run: survey the corpus, time the machine, and choose what the recipe leaves open."""

import logging
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from fairseq_syntax.errors import InputError
from fairseq_syntax.parsers.outside.settings import ParserCommand
from fairseq_syntax.recipes import sizing
from fairseq_syntax.recipes.choices import Choices, choose, resolve
from fairseq_syntax.recipes.schema import Recipe
from fairseq_syntax.recipes.sizing import CorpusStatistics
from fairseq_syntax.runner.machine import Slot
from fairseq_syntax.runner.steps import digest
from fairseq_syntax.study.pace import measure_pace, run_seconds
from fairseq_syntax.study.stored_plan import Pace, Plan, Planned
from fairseq_syntax.study.survey import survey

logger = logging.getLogger(__name__)

_MIN_UPDATES = 10
_FILLED_SHARE = 0.8  # Of a batch's places. It stands in where the batches are not measured.


@dataclass(frozen=True)
class Planner:
    recipe: Recipe  # With its files at hand.
    slots: Sequence[Slot]
    check: Callable[[Recipe], None]  # It refuses a resolved recipe that could not run.
    preload: Sequence[str]
    command: ParserCommand | None
    is_launched: bool  # A launcher trains, on machines that are not known here.
    is_timed: bool

    @property
    def on_gpu(self) -> bool:
        return (self.is_launched or self.slots[0].gpus is not None) and not self.recipe.train.get("cpu")

    def plan(self, stored: Plan | None, spacy: str | None) -> Planned:
        recipe = self.recipe
        if stored is None or stored.basis != self._basis():
            plan = self._new_plan()
        else:
            plan = self._kept_plan(stored)
        plan.spacy = spacy or (stored.spacy if stored else None)
        self.check(resolved := resolve(recipe, plan.choices))
        seconds = run_seconds(resolved, plan.corpus, plan.pace, self.slots) if plan.pace else None
        return Planned(plan, resolved, self.slots, seconds)

    def _kept_plan(self, stored: Plan) -> Plan:
        updates = int(str(stored.choices.training["max_update"]))
        if stored.hours != self.recipe.hours:
            updates = self._updates(stored.choices, stored.corpus, stored.pace)
        # Or the command that began the run would cut a training short that has since been made longer.
        if isinstance(given := self.recipe.train.get("max_update"), int):
            updates = given
        return stored.model_copy(
            update={"hours": self.recipe.hours, "choices": _with_length(stored.choices, updates)}
        )

    def _basis(self) -> str:
        """All that the choices follow from. A change in any of it would train every system again anyway."""
        recipe = self.recipe
        assert recipe.corpus
        train = {
            flag: value for flag, value in recipe.train.items() if flag not in ("max_update", "max_epoch")
        }
        parts = [part.model_copy(update={"trees": None, "links": []}) for part in recipe.corpus.train]
        sides = [side.model_dump(mode="json", exclude_unset=True) for side in (recipe.source, recipe.target)]
        for side in sides:
            for file in ("subword_model", "dictionary"):
                side.pop(file, None)
        return digest([parts, recipe.corpus.fraction, sides, train, recipe.processes])

    def _new_plan(self) -> Plan:
        """With the largest size that can be trained far enough in the time."""
        recipe = self.recipe
        logger.info("planning: reading the corpus%s", ", and timing this machine" if self.is_timed else "")
        found = survey(recipe)
        corpus = found.statistics
        on_gpu = self.on_gpu
        for size in sizing.sizes_for(corpus, on_gpu):
            choices = choose(recipe, corpus, size, on_gpu, _MIN_UPDATES)
            self.check(resolved := resolve(recipe, choices))
            pace = None
            if self.is_timed:
                pace = measure_pace(resolved, found, self.slots, self.preload, self.command)
            updates = self._updates(choices, corpus, pace, may_fail=bool(size.from_subwords))
            if not pace or updates * pace.update_subwords >= sizing.MIN_PASSES * size.from_subwords:
                break
        given = recipe.train.get("max_update")
        length = given if isinstance(given, int) and given > 0 else updates
        choices = choose(recipe, corpus, size, on_gpu, length)
        return Plan(basis=self._basis(), hours=recipe.hours, corpus=corpus, pace=pace, choices=choices)

    def _updates(
        self, choices: Choices, corpus: CorpusStatistics, pace: Pace | None, may_fail: bool = False
    ) -> int:
        """Enough to converge, or as many as fit the recipe's hours."""
        subwords = pace.update_subwords if pace else _FILLED_SHARE * sizing.batch_tokens(corpus)
        enough = max(_MIN_UPDATES, round(sizing.subwords_to_see(corpus, self.on_gpu) / subwords))
        if not self.recipe.hours or self.recipe.train.keys() & {"max_update", "max_epoch"}:
            return enough
        if pace is None:
            raise InputError(
                "a launcher's machines cannot be timed from here: set train.max_update, not hours"
            )

        resolved = resolve(self.recipe, choices)

        def seconds(updates: int) -> float:
            return run_seconds(resolved, corpus, pace, self.slots, {"max_update": updates})

        lengths = range(_MIN_UPDATES, enough + 1)
        fitting = bisect_right(lengths, 3600 * self.recipe.hours, key=seconds)
        if not (fitting or may_fail):
            least = timedelta(seconds=round(seconds(_MIN_UPDATES)))
            raise InputError(
                f"{self.recipe.hours:g} hours leave no time to train: the other steps take about {least}"
            )
        return lengths[fitting - 1] if fitting else 0


def _with_length(choices: Choices, updates: int) -> Choices:
    return choices.model_copy(update={"training": choices.training | {"max_update": updates}})
