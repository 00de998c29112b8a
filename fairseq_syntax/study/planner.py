"""The resolve phase of a run: survey the corpus, time the machine, and choose what the recipe leaves open."""

import logging
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.start import Start
from fairseq_syntax.parsers.outside.settings import ParserCommand
from fairseq_syntax.recipes import sizing
from fairseq_syntax.recipes.choices import Choices, choose, with_mixture
from fairseq_syntax.recipes.resolved import Resolved
from fairseq_syntax.recipes.resolving import resolve
from fairseq_syntax.recipes.schema import Recipe
from fairseq_syntax.recipes.sizing import CorpusStatistics, Size
from fairseq_syntax.runner.machine import Machine, Slot
from fairseq_syntax.runner.steps import digest
from fairseq_syntax.study.duration import run_seconds
from fairseq_syntax.study.pace import measure_pace, untimed_update_subwords
from fairseq_syntax.study.stored_plan import Pace, Plan, Planned
from fairseq_syntax.study.survey import Survey, survey, with_subword_lengths

logger = logging.getLogger(__name__)

_MIN_UPDATES = 10
_NO_HOURS = "a launcher's machines cannot be timed from here: set train.max_update, not hours"


@dataclass(frozen=True)
class Planner:
    recipe: Recipe  # With its files at hand.
    start: Start | None
    basis: str
    machine: Machine
    check: Callable[[Resolved], None]  # It refuses what could not run.
    preload: Sequence[str]
    command: ParserCommand | None
    is_timed: bool

    @property
    def on_gpu(self) -> bool:
        """A launcher trains on machines that are not known here, and they are taken to have GPUs."""
        return bool(self.machine.is_launched or self.machine.gpus) and not self.recipe.train.get("cpu")

    def plan(self, stored: Plan | None, spacy: str | None) -> Planned:
        spacy = spacy or (stored.spacy if stored else None)
        # A launcher's processes would each take the batches that were chosen for all GPUs together.
        is_for_other_gpus = stored and stored.choices.shares_gpus and self.machine.is_launched
        if stored and (stored.basis != self.basis or is_for_other_gpus):
            stored = None
        kept = self._kept_plan(stored) if stored else None
        plan = kept or self._new_plan()
        plan.spacy = spacy
        self.check(resolved := resolve(self.recipe, self.start, plan.choices))
        slots = self._slots(plan.choices)
        seconds = run_seconds(resolved, plan.corpus, plan.pace, slots) if plan.pace else None
        gpus = len(self.machine.gpus), self._sharing_gpus(plan.choices)
        return Planned(
            plan, resolved, slots, *gpus, seconds, self._needed_updates(plan), bool(stored and not kept)
        )

    def _needed_updates(self, plan: Plan) -> int | None:
        if not (self._budget and plan.pace):
            return None
        to_see = sizing.subwords_to_see(plan.corpus, self.on_gpu, self._start_width)
        needed = round(sizing.subwords_for_a_verdict(to_see) / plan.pace.update_subwords)
        return needed if _length(plan.choices) < needed else None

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

    def _kept_plan(self, stored: Plan) -> Plan | None:
        """With the length that is asked for now. None if its warm-up and guidance do not fit that."""
        updates = before = _length(stored.choices)
        was_given = stored.length_was_given
        if self._given_length:
            updates = self._given_length
            was_given = True
        elif stored.hours != self.recipe.hours or was_given:
            if stored.pace:
                wanted = self._updates(stored.choices, stored.corpus, stored.pace)
            elif self._budget:
                raise InputError(_NO_HOURS)
            else:
                wanted = self._enough(stored.corpus, sizing.batch_tokens(stored.corpus))
            # A given length stays, or the command that began the run would undo it. That of a trial does not.
            if stored.hours != self.recipe.hours or wanted > sizing.MAX_EXTENSION * before:
                updates = wanted
                was_given = False
        if updates != before and not sizing.fits_schedule(stored.choices.training, updates):
            return None
        choices = stored.choices.model_copy(
            update={"training": stored.choices.training | {"max_update": updates}}
        )
        return stored.model_copy(
            update={"hours": self.recipe.hours, "length_was_given": was_given, "choices": choices}
        )

    def _new_plan(self) -> Plan:
        """With the largest size that can be trained far enough in the time."""
        recipe = self.recipe
        logger.info("planning: reading the corpus%s", ", and timing this machine" if self.is_timed else "")
        found = survey(recipe)
        corpus = found.statistics
        pace = None
        for size in (
            [Size(0, 0, 0, self._start_width, 0, 0)]
            if self._start_width
            else sizing.sizes_for(corpus, self.on_gpu)
        ):
            self.check(
                resolved := resolve(
                    recipe, self.start, choose(recipe, corpus, size, self.on_gpu, _MIN_UPDATES)
                )
            )
            if self.is_timed or self.machine.is_launched:  # Else only the data is made.
                found = with_subword_lengths(found, resolved)
            choices, pace = self._tried(found, size, pace)
            if pace is None:
                if self._budget:
                    raise InputError(_NO_HOURS)
                update_subwords = untimed_update_subwords(resolved, found)
                updates = self._enough(corpus, update_subwords)
                break
            update_subwords = pace.update_subwords
            updates = self._updates(choices, corpus, pace, may_fail=bool(size.from_subwords))
            if updates * pace.update_subwords >= size.least_seen:
                break
        length = self._given_length or updates
        choices = choose(recipe, corpus, size, self.on_gpu, length, _gpu_batches(choices))
        choices = self._mixed(choices, corpus, update_subwords)
        return Plan(
            basis=self.basis,
            hours=recipe.hours,
            length_was_given=bool(self._given_length),
            corpus=corpus,
            pace=pace,
            choices=choices,
        )

    def _mixed(self, choices: Choices, corpus: CorpusStatistics, update_subwords: float) -> Choices:
        own = corpus.model_copy(update={"target_subwords": corpus.own_subwords, "parts": {}})
        own_to_see = sizing.subwords_to_see(own, self.on_gpu, self._start_width)
        return with_mixture(choices, self.recipe, corpus, update_subwords, own_to_see)

    def _tried(self, found: Survey, size: Size, earlier: Pace | None) -> tuple[Choices, Pace | None]:
        """On GPUs, with one batch an update for each that pays, or as many more as their memory calls for."""
        recipe, corpus = self.recipe, found.statistics
        batches = None
        if self.on_gpu and self.is_timed and not sizing.has_own_batch(recipe.train):
            batches = sizing.gpus_that_pay(corpus, self._gpus_allowed)
        while True:
            choices = choose(recipe, corpus, size, self.on_gpu, _MIN_UPDATES, batches)
            if not self.is_timed:
                return choices, None
            resolved = resolve(recipe, self.start, choices)
            sharing = self._sharing_gpus(choices) if batches else None
            if pace := measure_pace(
                resolved, found, self._slots(choices), self.preload, self.command, sharing, earlier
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
    def _start_width(self) -> int | None:
        return int(str(self.start.shape["encoder_embed_dim"])) if self.start else None

    @property
    def _given_length(self) -> int | None:
        given = self.recipe.train.get("max_update")
        return given if isinstance(given, int) and given > 0 else None

    @property
    def _budget(self) -> float | None:
        """The recipe's hours, unless it gives the length of a training itself."""
        has_length = self.recipe.train.keys() & {"max_update", "max_epoch"}
        return None if has_length else self.recipe.hours

    def _enough(self, corpus: CorpusStatistics, update_subwords: float) -> int:
        """The updates to converge."""
        return max(
            _MIN_UPDATES,
            round(sizing.subwords_to_see(corpus, self.on_gpu, self._start_width) / update_subwords),
        )

    def _updates(self, choices: Choices, corpus: CorpusStatistics, pace: Pace, may_fail: bool = False) -> int:
        """Enough to converge, or as many as fit the recipe's hours."""
        enough = self._enough(corpus, pace.update_subwords)
        hours = self._budget
        if not hours:
            return enough
        resolved, slots = resolve(self.recipe, self.start, choices), self._slots(choices)

        def seconds(updates: int) -> float:
            length = {"max_update": updates}
            if not corpus.parts or choices.weights:
                return run_seconds(resolved, corpus, pace, slots, length)
            # A new plan's mixture follows from its length, and decides how long a transform works.
            longer = choices.model_copy(update={"training": choices.training | length})
            mixed = resolve(self.recipe, self.start, self._mixed(longer, corpus, pace.update_subwords))
            return run_seconds(mixed, corpus, pace, slots, length)

        lengths = range(_MIN_UPDATES, enough + 1)
        fitting = bisect_right(lengths, 3600 * hours, key=seconds)
        if not (fitting or may_fail):
            least = timedelta(seconds=round(seconds(_MIN_UPDATES)))
            raise InputError(f"{hours:g} hours leave no time to train: the other steps take about {least}")
        return lengths[fitting - 1] if fitting else 0


def _gpu_batches(choices: Choices) -> int | None:
    return int(str(choices.training["update_freq"])) if choices.shares_gpus else None


def _length(choices: Choices) -> int:
    return int(str(choices.training["max_update"]))


def basis_of(recipe: Recipe) -> str:
    """All that the choices follow from. A change in any of it would train every system again anyway."""
    assert recipe.corpus
    train = {flag: value for flag, value in recipe.train.items() if flag not in ("max_update", "max_epoch")}
    parts = [part.model_copy(update={"trees": None, "links": []}) for part in recipe.corpus.train]
    own_files = {"subword_model", "dictionary"}
    sides = [
        side.model_dump(mode="json", exclude_unset=True, exclude=own_files)
        for side in (recipe.source, recipe.target)
    ]
    extra = {name: part.model_copy(update={"trees": None}) for name, part in recipe.corpus.extra.items()}
    monolingual = recipe.corpus.monolingual
    further = recipe.start, extra, monolingual if monolingual.source or monolingual.target else None
    optional = filter(None, (*further, recipe.encoder))
    return digest([parts, recipe.corpus.fraction, sides, train, recipe.processes, *optional])
