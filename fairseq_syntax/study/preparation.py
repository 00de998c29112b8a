"""From a recipe's text to the resolved recipe: check it, find its files, read its corpus, and choose."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import fairseq_syntax.study.transforms  # noqa: F401  (registers them)
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.start import read_start
from fairseq_syntax.parsers.outside.settings import ParserCommand
from fairseq_syntax.recipes import chinese_treebanks, sample
from fairseq_syntax.recipes.choices import provisional
from fairseq_syntax.recipes.documents import Document, Key
from fairseq_syntax.recipes.loading import checked_recipe
from fairseq_syntax.recipes.resolved import Resolved
from fairseq_syntax.recipes.resolving import resolve
from fairseq_syntax.recipes.sections import Parser
from fairseq_syntax.recipes.sources import Sources, fetch, resolve_files
from fairseq_syntax.recipes.start import check_shapes, with_text_of
from fairseq_syntax.recipes.system_checks import check_comparisons, check_flags_of, check_trees_of
from fairseq_syntax.runner.machine import Machine, usable_gpus
from fairseq_syntax.runner.records import StepRecords
from fairseq_syntax.runner.steps import digest, step_name
from fairseq_syntax.study.both_sides import add_both_sides
from fairseq_syntax.study.corpus_form import in_form_of
from fairseq_syntax.study.data_checks import with_words_of_trees
from fairseq_syntax.study.stored_plan import (
    Planned,
    began_unchecked,
    begun_earlier,
    stand_in_parser,
    stored_plan,
)

TEXT_STAGES = ["fairseq_syntax.study.stages.data_bin", "sacremoses"]
ALL_STAGES = ["fairseq_syntax.study.preload"]


@dataclass(frozen=True)
class RunOptions:
    """What belongs to a machine or to one call, not to a recipe."""

    out: Path
    data_dir: Path | None = None
    jobs: int | None = None
    launcher: Sequence[str] = ()
    data_only: bool = False
    redo: Sequence[str] = ()
    parser_command: ParserCommand | None = None
    segment_scorers: Mapping[str, str] = field(default_factory=dict)  # Commands, by name.
    systems: Sequence[str] = ()  # The only ones to train.
    is_dry: bool = False
    offers_both_sides: bool = False  # As `train` does. A recipe trains the same systems on every machine.


class Preparation:
    """Making one checks the recipe. It writes nothing but a model that it has to convert."""

    def __init__(self, document: Document, assignments: Sequence[str], options: RunOptions) -> None:
        self.document = document
        self.assignments = assignments
        self.options = options
        self._scratch = tempfile.TemporaryDirectory()
        self._stored = stored_plan(options.out)
        self.begun = begun_earlier(options.out)
        self._sources = sources = Sources(document, options.data_dir)
        add = partial(add_both_sides, options.out, options.systems) if options.offers_both_sides else None
        written = checked_recipe(document, assignments, self.begun, options.systems, add)
        self.began_unchecked = began_unchecked(options.out)
        if self.began_unchecked and written.corpus and "check" not in written.corpus.model_fields_set:
            written.corpus.check = False
        self.written = resolve_files(written, sources.find)
        self.records = StepRecords(options.out, sources.found)
        self._start = read_start(self._model_folder(self.written.start)) if self.written.start else None
        self._layered = with_text_of(self._start, self.written, document) if self._start else self.written
        self._has_rule = written.preset == "rule" and bool(written.systems)
        self._spacy = stand_in_parser(self._outline(), self._stored) if self._has_rule else None
        if self._spacy:
            self.written.parser = self._layered.parser = Parser(spacy=self._spacy)
        outline = self._outline()
        self.records = StepRecords(options.out, [*sources.found, *self._outside_parser_files(outline)])
        self.trains = not options.data_only or any(not one.model for one in outline.own_parsers.values())
        check_comparisons(outline, document, options.segment_scorers)
        # Importing fairseq to check flags that will not be used would take longer than a small corpus does.
        if self.trains:
            choices = provisional(self._layered) if self._has_rule else None
            self._check(resolve(self._layered, self._start, choices))
        check_trees_of(outline, document)
        self.redo = outline.with_dependents(options.redo)

    def _outline(self) -> Resolved:
        """All that follows from the recipe alone. The rule's choices need the corpus."""
        return resolve(self._layered, self._start)

    def _check(self, recipe: Resolved) -> None:
        if self._start:
            check_shapes(self._start, recipe, self.document)
        check_flags_of(recipe, self.document)

    @contextmanager
    def _making_inputs(self, name: str) -> Iterator[tuple[Path, Path]]:
        """A folder to write into, and the one where its files then stand: the run's, unless that is dry."""
        records = StepRecords(Path(self._scratch.name)) if self.options.is_dry else self.records
        with records.locked(), records.publishing(name) as draft:
            yield draft, records.out.absolute()

    def _model_folder(self, model: Path) -> Path:
        """A Hugging Face translator is converted once, and stays in the run's folder."""
        if model.is_absolute() and not (model / "config.json").exists():
            return model
        folder = Path("start", digest([model, self.written.langs])[:12])
        if (self.options.out / folder).is_dir():
            return self.options.out.absolute() / folder
        from fairseq_syntax.inference.huggingface.importing import import_translator

        with self._making_inputs("start") as (draft, home):
            import_translator(str(model), self.written.langs, draft / folder)
        return home / folder

    def _outside_parser_files(self, recipe: Resolved) -> list[Path]:
        """Opening an outside parser runs nothing, and tells whether it is there."""
        command = self.options.parser_command
        outside = {name: parser for name, parser in recipe.all_parsers.items() if parser.is_outside}
        if command and not any(parser.external for parser in outside.values()):
            raise InputError("--parser-command is for a recipe with parser: {external: true}")
        parsers = [
            recipe.outside_settings(name).open(recipe.langs[parser.side == "target"], command)
            for name, parser in outside.items()
            if not recipe.is_idle(name)
        ]
        return [part for parser in parsers for part in parser.identity() if isinstance(part, Path)]

    def _fetch(self, path: Path, key: Key) -> Path:
        """The demo's sample and the joined treebanks stay in the run's folder, for users to look at."""
        name = path.as_posix()
        if name in sample.FILES:
            return self._generated(path, f"sample.{path.name}", sample.write_file)
        if name in chinese_treebanks.FILES.values():
            write = partial(
                chinese_treebanks.write_file, locate=lambda file: fetch(self._sources.find(file, key), key)
            )
            return self._generated(path, step_name(path), write)
        return fetch(path, key)

    def _generated(self, path: Path, step: str, write: Callable[[str, Path], object]) -> Path:
        with self._making_inputs(step) as (draft, home):
            write(path.as_posix(), draft)
        return home / path

    @cached_property
    def resolved(self) -> tuple[Resolved, Planned | None]:
        """With its plan, if the rule sizes it. This reads the corpus, and may time the machine."""
        fetched = resolve_files(self._layered, self._fetch)
        recipe = with_words_of_trees(in_form_of(self._start, fetched) if self._start else fetched)
        if not self._has_rule:
            return resolve(recipe, self._start), None
        from fairseq_syntax.study.planner import Planner, basis_of  # It imports torch.

        planner = Planner(
            recipe,
            self._start,
            basis_of(fetched),
            self.machine,
            self._check,
            self.preload,
            self.options.parser_command,
            is_timed=not (self.options.launcher or self.plans_data_alone),
        )
        planned = planner.plan(self._stored, self._spacy)
        return planned.recipe, planned

    @property
    def plans_data_alone(self) -> bool:
        """The data does not depend on this machine's speed, and another machine may train on it."""
        return self.options.data_only and not self.written.hours

    @property
    def preload(self) -> list[str]:
        """With GPUs, torch must wait for the step's share of them."""
        return ALL_STAGES if self.trains and not self.machine.gpus else TEXT_STAGES

    @cached_property
    def machine(self) -> Machine:
        parsers = sum(3 if parser.adapt else 1 for parser in self._layered.own_parsers.values())
        trainings = max(self._outline().training_count, parsers)
        is_launched = bool(self.options.launcher)
        gpus = [] if is_launched else usable_gpus(are_wanted=not self.written.train.get("cpu"))
        parameters = self._start.settings.parameters if self._start else None
        return Machine(trainings, gpus, self.options.jobs, is_launched, parameters)
