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
from fairseq_syntax.recipes.sizing import CorpusStatistics, Size
from fairseq_syntax.runner.machine import Machine, Slot
from fairseq_syntax.runner.steps import digest
from fairseq_syntax.study.pace import measure_pace, run_seconds, untimed_update_subwords
from fairseq_syntax.study.stored_plan import Pace, Plan, Planned
from fairseq_syntax.study.survey import Survey, survey, with_subword_lengths

logger = logging.getLogger(__name__)

_MIN_UPDATES = 10
_NO_HOURS = "a launcher's machines cannot be timed from here: set train.max_update, not hours"


@dataclass(frozen=True)
class Planner:
    recipe: Recipe  # With its files at hand.
    machine: Machine
    check: Callable[[Recipe], None]  # It refuses a resolved recipe that could not run.
    preload: Sequence[str]
    command: ParserCommand | None
    is_timed: bool

    @property
    def on_gpu(self) -> bool:
        """A launcher trains on machines that are not known here, and they are taken to have GPUs."""
        return bool(self.machine.is_launched or self.machine.gpus) and not self.recipe.train.get("cpu")

    def plan(self, stored: Plan | None, spacy: str | None) -> Planned:
        # A launcher's processes would each take the batches that were chosen for all GPUs together.
        is_for_other_gpus = stored and stored.choices.shares_gpus and self.machine.is_launched
        if stored is None or stored.basis != self._basis() or is_for_other_gpus:
            plan = self._new_plan()
        else:
            plan = self._kept_plan(stored)
        plan.spacy = spacy or (stored.spacy if stored else None)
        self.check(resolved := resolve(self.recipe, plan.choices))
        slots = self._slots(plan.choices)
        seconds = run_seconds(resolved, plan.corpus, plan.pace, slots) if plan.pace else None
        return Planned(
            plan, resolved, slots, len(self.machine.gpus), self._sharing_gpus(plan.choices), seconds
        )

    @property
    def _gpus_allowed(self) -> int:
        """For one training: the recipe's `processes`, or else those that no other training needs."""
        if "processes" in self.recipe.model_fields_set:
            return min(self.recipe.processes, len(self.machine.gpus))
        return self.machine.gpus_for_each

    def _sharing_gpus(self, choices: Choices) -> int:
        """The most that can take equal shares of an update. Another machine may have more or fewer."""
        batches = _gpu_batches(choices) or 1
        return max((gpus for gpus in range(1, self._gpus_allowed + 1) if batches % gpus == 0), default=1)

    def _slots(self, choices: Choices) -> list[Slot]:
        return self.machine.slots(
            self._sharing_gpus(choices) if choices.shares_gpus else self.recipe.processes
        )

    def _kept_plan(self, stored: Plan) -> Plan:
        updates = int(str(stored.choices.training["max_update"]))
        if stored.hours != self.recipe.hours:
            if stored.pace:
                updates = self._updates(stored.choices, stored.corpus, stored.pace)
            elif self._budget:
                raise InputError(_NO_HOURS)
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
        for size in sizing.sizes_for(corpus, self.on_gpu):
            self.check(resolved := resolve(recipe, choose(recipe, corpus, size, self.on_gpu, _MIN_UPDATES)))
            if self.is_timed or self.machine.is_launched:  # Else only the data is made.
                found = with_subword_lengths(found, resolved)
            choices, pace = self._tried(found, size)
            if pace is None:
                if self._budget:
                    raise InputError(_NO_HOURS)
                updates = self._enough(corpus, untimed_update_subwords(resolved, found))
                break
            updates = self._updates(choices, corpus, pace, may_fail=bool(size.from_subwords))
            if updates * pace.update_subwords >= sizing.MIN_PASSES * size.from_subwords:
                break
        given = recipe.train.get("max_update")
        length = given if isinstance(given, int) and given > 0 else updates
        choices = choose(recipe, corpus, size, self.on_gpu, length, _gpu_batches(choices))
        return Plan(basis=self._basis(), hours=recipe.hours, corpus=corpus, pace=pace, choices=choices)

    def _tried(self, found: Survey, size: Size) -> tuple[Choices, Pace | None]:
        """On GPUs, with one batch an update for each that pays, or as many more as their memory calls for."""
        recipe, corpus = self.recipe, found.statistics
        batches = None
        if self.on_gpu and self.is_timed and not sizing.has_own_batch(recipe.train):
            batches = sizing.gpus_that_pay(corpus, self._gpus_allowed)
        while True:
            choices = choose(recipe, corpus, size, self.on_gpu, _MIN_UPDATES, batches)
            if not self.is_timed:
                return choices, None
            resolved = resolve(recipe, choices)
            sharing = self._sharing_gpus(choices) if batches else None
            if pace := measure_pace(
                resolved, found, self._slots(choices), self.preload, self.command, sharing
            ):
                return choices, pace
            tokens = choices.training["max_tokens"]
            if batches is None or tokens == sizing.MIN_BATCH_TOKENS:
                raise InputError(
                    f"the GPU's free memory is too small even for batches of {tokens} tokens: stop other "
                    "programs on it, or set a lower train.encoder_embed_dim"
                )
            logger.info("planning: batches of %s tokens leave too little of the GPU's memory free", tokens)
            batches *= 2

    @property
    def _budget(self) -> float | None:
        """The recipe's hours, unless it gives the length of a training itself."""
        has_length = self.recipe.train.keys() & {"max_update", "max_epoch"}
        return None if has_length else self.recipe.hours

    def _enough(self, corpus: CorpusStatistics, update_subwords: float) -> int:
        """The updates to converge."""
        return max(_MIN_UPDATES, round(sizing.subwords_to_see(corpus, self.on_gpu) / update_subwords))

    def _updates(self, choices: Choices, corpus: CorpusStatistics, pace: Pace, may_fail: bool = False) -> int:
        """Enough to converge, or as many as fit the recipe's hours."""
        enough = self._enough(corpus, pace.update_subwords)
        hours = self._budget
        if not hours:
            return enough
        resolved, slots = resolve(self.recipe, choices), self._slots(choices)

        def seconds(updates: int) -> float:
            return run_seconds(resolved, corpus, pace, slots, {"max_update": updates})

        lengths = range(_MIN_UPDATES, enough + 1)
        fitting = bisect_right(lengths, 3600 * hours, key=seconds)
        if not (fitting or may_fail):
            least = timedelta(seconds=round(seconds(_MIN_UPDATES)))
            raise InputError(f"{hours:g} hours leave no time to train: the other steps take about {least}")
        return lengths[fitting - 1] if fitting else 0


def _gpu_batches(choices: Choices) -> int | None:
    return int(str(choices.training["update_freq"])) if choices.shares_gpus else None


def _with_length(choices: Choices, updates: int) -> Choices:
    return choices.model_copy(update={"training": choices.training | {"max_update": updates}})
