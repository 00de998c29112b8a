"""The places where a transform may change a system's corpus. Each file in `transforms/` has one."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast

from fairseq_syntax.bitext.pairs import AlignedPair, read_pairs, write_pairs
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.parts import FolderPart
from fairseq_syntax.models.plugins import sources_of
from fairseq_syntax.recipes.flags import FlagValues
from fairseq_syntax.recipes.resolved import Resolved, ResolvedSystem
from fairseq_syntax.recipes.transform import TransformKey, all_transforms, transform_keys
from fairseq_syntax.runner.steps import Step, call, digest, stage
from fairseq_syntax.storage import staged
from fairseq_syntax.study.data_plan import DataPlan
from fairseq_syntax.study.stages.links import bitext_files, links_of
from fairseq_syntax.study.text_plan import TEXT, Artifact, Part, steps_of

if TYPE_CHECKING:
    from fairseq_syntax.study.trainings import Trainings

__all__ = ["AlignedPair", "Text", "Transform"]  # What a transform's file takes from here.


@dataclass(frozen=True)
class Text:
    """The folders that a system trains on. Trees and links are planned only if they are asked for."""

    words: Artifact
    trees: Callable[[], Artifact]
    links: Callable[[], Artifact]
    label: str  # It tells these folders from other systems', after the name of a step that reads them.
    changes: str = ""  # Likewise after the data-bin's name.
    learnt_trees: Artifact | None = None  # What the data-bin gets in place of the parser's trees.
    tree_rules: Artifact | None = None  # What makes those from a new pair's tree.
    # The files with which a model folder changes its input as this source was changed.
    carried: Mapping[type[FolderPart], Artifact] = field(default_factory=dict)


class Plan(Protocol):
    """What a transform may ask of the run's plan. `TreePlan` gives it."""

    data: DataPlan
    trainings: "Trainings"
    models: dict[tuple[str, int], Artifact]  # By system and seed.

    def text(self, system: ResolvedSystem) -> Text: ...
    def data_bin(self, system: ResolvedSystem) -> Artifact: ...
    def stored_parts(self, system: ResolvedSystem) -> list[Step]: ...
    def parses_input(self, system: ResolvedSystem) -> bool: ...
    def corpus_trees(self, variant: str | None, name: str) -> Artifact: ...
    def parsed_targets(self, variant: str | None, name: str) -> Artifact: ...


class Transform(TransformKey):
    """`class Mine(Transform, key="mine")` makes `mine: VALUE` a key of a system.

    One that changes the training pairs needs only `pairs`. The other hooks plan steps of its own.
    """

    @property
    def is_alone(self) -> bool:
        """Whether its system has no trees and no other transform."""
        named = [key for key in self.system.transforms if not all_transforms()[key].is_for_all]
        return len(named) == 1 and not self.system.abilities.needs_trees

    @staticmethod
    def pairs(pairs: Iterator[AlignedPair], value: object, is_twin: bool) -> Iterator[AlignedPair]:
        """The new training pairs. Any that comes with a tree goes with one."""
        raise NotImplementedError

    def text(self, data: DataPlan, text: Text) -> Text:
        if type(self).pairs is Transform.pairs:
            return text
        is_twin = bool(self.system.twin_of)
        trees = text.trees() if self.system.parses_corpus else None
        links = text.links() if self.needs_links else None
        change = f"+{self.key}-{digest([self.value, is_twin, bool(trees)])[:8]}"
        label = text.label + change
        stage = call(
            change_pairs,
            self.key,
            self.value,
            is_twin,
            sources_of(type(self).__mro__),
            data.langs,
            (text.words.path, trees and trees.path, links and links.path),
            TEXT / f"words{label}",
        )
        needs = steps_of(*filter(None, (text.words, trees, links)))
        new = data.make(f"words{label}", f"apply {self.key} to the corpus", stage, needs)
        return replace(
            text,
            words=new,
            trees=lambda: new,
            links=lambda: new if links else links_of(data, new, label),
            label=label,
            changes=text.changes + change,
            learnt_trees=trees and new,
        )

    def parts(self, plan: Plan) -> dict[str, Part]:
        """Further pairs to train on, by name."""
        return {}

    def data_bin(self, plan: Plan, data_bin: Artifact, settings: FlagValues) -> Artifact:
        """The one whose dictionaries the model has."""
        return data_bin

    def training_bin(self, plan: Plan, data_bin: Artifact, seed: int) -> Artifact:
        """The one that this seed trains on, with the same dictionaries."""
        return data_bin

    def before_training(self, plan: Plan) -> list[Step]:
        return []


def transforms_of(recipe: Resolved, system: ResolvedSystem) -> list[Transform]:
    return cast(list[Transform], transform_keys(recipe, system))


@stage("transform.change_pairs")
def change_pairs(
    key: str,
    value: object,
    is_twin: bool,
    code: list[Path],
    langs: tuple[str, str],
    folders: tuple[Path, Path | None, Path | None],
    out: Path,
) -> None:
    """`folders` have the words, trees and links. `code` is there for the step's key."""
    words, trees, links = folders
    pairs = read_pairs(bitext_files(words, langs, "train", trees, links))
    with staged(out) as draft:
        files = bitext_files(draft, langs, "train", trees and draft, links and draft)
        write_pairs(cast(Transform, all_transforms()[key]).pairs(pairs, value, is_twin), files)
        if not files.source.stat().st_size:
            raise InputError(f"{key} leaves no training pair")
        for path in bitext_files(words, langs, "valid", trees):
            if path and path.exists():
                shutil.copyfile(path, draft / path.name)
