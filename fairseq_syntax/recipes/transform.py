"""What a recipe knows of a transform. `study/transform.py` adds the hooks that make steps."""

from typing import TYPE_CHECKING, ClassVar, Literal

from fairseq_syntax.models.plugins import load_transforms, register
from fairseq_syntax.recipes.flags import FlagValues

if TYPE_CHECKING:
    from fairseq_syntax.recipes.schema import Recipe

Role = Literal["plain", "control", "syntax"]

_TRANSFORMS: dict[str, type["TransformKey"]] = {}


class TransformKey:
    """One system's use of a key."""

    key: ClassVar[str]
    rank: ClassVar[int] = 0  # A lower one is applied earlier.
    is_flag: ClassVar[bool] = False  # Training reads it too, and `train` or a grid may set it.
    needs_links: ClassVar[bool] = False
    needs_trees: ClassVar[bool] = False  # Dependency trees of the source.
    extends_dictionary: ClassVar[bool] = False
    role: Role = "syntax"
    scheme: str | None = None  # Of the trees that a head then learns, in place of the parser's.
    earlier_system: str | None = None  # Whose model it needs.

    def __init_subclass__(cls, key: str | None = None) -> None:
        if key:
            cls.key = key
            register(_TRANSFORMS, "transforms", key, cls)

    def __init__(self, recipe: "Recipe", system: str, value: object) -> None:
        self.recipe = recipe
        self.system = system
        self.value = value

    @classmethod
    def twin(cls, value: object) -> object:
        """The value for the same system without syntax. A twin's own value stays as it is."""
        return value

    def obstacle(self, settings: FlagValues) -> str | None:
        """Why its value or its system cannot work, at this point of a grid."""
        return None


def all_transforms() -> dict[str, type[TransformKey]]:
    load_transforms()
    return dict(sorted(_TRANSFORMS.items(), key=lambda item: (item[1].rank, item[0])))
