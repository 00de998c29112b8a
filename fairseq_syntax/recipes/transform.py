"""What a recipe knows of a transform. `study/transform.py` adds the hooks that make steps."""

from typing import ClassVar, NamedTuple

from fairseq_syntax.models.plugins import has_plugins, register
from fairseq_syntax.recipes.choices import Choices
from fairseq_syntax.recipes.flags import FlagValues, register_all
from fairseq_syntax.recipes.resolved import Resolved, ResolvedSystem, Role
from fairseq_syntax.recipes.schema import Recipe
from fairseq_syntax.recipes.sizing import CorpusStatistics

_TRANSFORMS: dict[str, type["TransformKey"]] = {}


class Work(NamedTuple):
    """What a transform has a model do before its systems can train, in target subwords."""

    trained: float = 0
    translated: float = 0


class TransformKey:
    """One system's use of a key."""

    key: ClassVar[str]
    rank: ClassVar[int] = 0  # A lower one is applied earlier.
    is_flag: ClassVar[bool] = False  # Training reads it too, and `train` or a grid may set it.
    needs_links: ClassVar[bool] = False
    needs_trees: ClassVar[bool] = False  # Dependency trees of the source.
    extends_dictionary: ClassVar[bool] = False
    takes_parts: ClassVar[bool] = False  # It works on a corpus that has further parts.
    takes_encoder: ClassVar[bool] = True  # Its system reads the run's pretrained encoder.
    reads_source_text: ClassVar[bool] = False  # Monolingual text, in the source language.
    is_for_all: ClassVar[bool] = False  # The corpus calls for it, and no system names it.
    role: Role = "syntax"
    scheme: str | None = None  # Of the trees that a head then learns, in place of the parser's.
    earlier_system: str | None = None  # Whose model it needs. If that uses syntax, so does this.
    # Resolving reads the attributes above. The hooks have its result too.
    recipe: Resolved
    system: ResolvedSystem

    def __init_subclass__(cls, key: str | None = None) -> None:
        if key:
            cls.key = key
            register(_TRANSFORMS, "transforms", key, cls)

    def __init__(self, value: object) -> None:
        self.value = value

    @classmethod
    def twin(cls, value: object) -> object:
        """The value for the same system without syntax. A twin's own value stays as it is."""
        return value

    @classmethod
    def value_for_all(cls, recipe: Recipe, choices: Choices | None) -> object:
        return None

    def work(self, corpus: CorpusStatistics, subwords: float) -> Work:
        """For the plan's time. A system's training sees that many `subwords`."""
        return Work()

    def obstacle(self, settings: FlagValues) -> str | None:
        """Why its value or its system cannot work, at this point of a grid."""
        return None


def all_transforms() -> dict[str, type[TransformKey]]:
    """Those of `study.transforms`, which a run imports, and those of plugins."""
    if has_plugins():
        register_all()
    return dict(sorted(_TRANSFORMS.items(), key=lambda item: (item[1].rank, item[0])))


def transform_keys(recipe: Resolved, system: ResolvedSystem) -> list[TransformKey]:
    transforms = [all_transforms()[key](value) for key, value in system.transforms.items()]
    for transform in transforms:
        transform.recipe = recipe
        transform.system = system
    return transforms
