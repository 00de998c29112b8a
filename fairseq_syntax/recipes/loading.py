"""From a recipe's name or path to a checked Recipe. Every message names the place of the fault."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from fairseq_syntax.errors import InputError, excerpt, nearest
from fairseq_syntax.recipes.checking import check_recipe
from fairseq_syntax.recipes.documents import Document, Key, read_document
from fairseq_syntax.recipes.schema import DEFAULT_PARSER, Recipe
from fairseq_syntax.recipes.versions import Begun, name_preset, upgrade

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the recipes inside the package, and a checkout beside it.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"

DEFAULT_SYSTEMS = {
    "baseline": {},
    "share-equal": {"arch": "transformer_share_equal"},
    "stack-hidden": {"arch": "transformer_stack_hidden"},
}
BOTH_SIDES = "both-sides"  # `train` may add it to those.
# The other shipped ones repeat a single study.
STARTING_RECIPES = (
    "demo",
    "defaults-tatoeba",
    "coursera",
    "ldc-nist",
    "cognition-best",
    "gsd-parser",
    "gum-parser",
)


def shipped_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(CONFIGS.glob("*.yaml"))}


def load_recipe(name: str, assignments: Sequence[str] = ()) -> tuple[Recipe, Document]:
    document = read_recipe(name)
    return checked_recipe(document, assignments), document


def read_recipe(name: str) -> Document:
    return _read_with_bases(find_recipe(name), ())


def checked_recipe(
    document: Document,
    assignments: Sequence[str] = (),
    begun: Begun | None = None,
    systems: Sequence[str] = (),
    add_systems: Callable[[Recipe], None] | None = None,
) -> Recipe:
    """`begun` describes a run of it that an earlier release began. `systems` are the only ones to keep.

    `add_systems` is called on a recipe that has the default systems.
    """
    defaults = deepcopy(DEFAULT_SYSTEMS)
    with_own_arch = ["share-equal", "stack-hidden", *([BOTH_SIDES] if add_systems else [])]
    for assignment in assignments:
        # Or it would make a new system of that name, with the baseline's architecture.
        if any(assignment.startswith(f"systems.{name}.") for name in with_own_arch):
            document.data.setdefault("systems", defaults)
        document.assign(assignment)
        if assignment.startswith("format_version="):
            document.data.pop("preset", None)
    upgrade(document, begun)
    if document.data["preset"] == "rule" and "corpus" in document.data:
        document.data.setdefault("systems", defaults)
        if document.data.get("treebanks") and document.data["systems"] == DEFAULT_SYSTEMS:
            document.data.setdefault("parser", {})
    # Not by equality: `--set` may have changed their flags, and a user's own list may repeat their names.
    has_default_systems = document.data.get("systems") is defaults
    _expand_parsers(document)
    _expand(document, "systems", {})
    try:
        recipe = Recipe.model_validate(document.data)
    except ValidationError as error:
        # A misspelt key also makes the real one missing, and is the better message.
        raise _explain(document, min(error.errors(), key=lambda e: e["type"] != "extra_forbidden")) from None
    if add_systems and has_default_systems:
        add_systems(recipe)
    if systems:
        recipe = _only(systems, recipe)
    check_recipe(recipe, document)
    return recipe


def _only(names: Sequence[str], recipe: Recipe) -> Recipe:
    if unknown := [name for name in names if name not in recipe.systems]:
        raise InputError(f"--systems: there is no {unknown[0]}, only {', '.join(recipe.systems)}")
    recipe.systems = {name: system for name, system in recipe.systems.items() if name in names}
    if recipe.comparisons:
        recipe.comparisons = [
            one for one in recipe.comparisons if {one.system, one.against} <= {*names, None}
        ]
    return recipe


def find_recipe(name: str, folder: Path = Path(), skip: Sequence[Path] = ()) -> Path:
    if (path := folder / name).is_file() and (path.resolve() not in skip or name not in shipped_recipes()):
        return path
    if name not in (shipped := shipped_recipes()):
        raise InputError(f"{name} is neither a file nor a shipped recipe ({', '.join(shipped)})")
    return shipped[name]


def _read_with_bases(path: Path, children: tuple[Path, ...]) -> Document:
    document = read_document(path)
    name_preset(document)
    if (name := document.data.pop("extends", None)) is None:
        return document
    seen = (*children, path.resolve())
    try:
        base_path = find_recipe(str(name), path.parent, seen)
    except InputError as error:
        raise document.error(("extends",), str(error)) from None
    if base_path.resolve() in seen:
        raise document.error(("extends",), "the recipe extends itself")
    base = _read_with_bases(base_path, seen)
    base.extend(document)
    return base


def _expand_parsers(document: Document) -> None:
    """An entry of `parsers` may start from `parser` too."""
    if isinstance(parsers := document.data.get("parsers"), dict) and DEFAULT_PARSER in parsers:
        raise document.error(("parsers", DEFAULT_PARSER), "this name stands for the recipe's own parser key")
    has_own = isinstance(document.data.get("parser"), dict)
    _expand(document, "parsers", {DEFAULT_PARSER: ("parser",)} if has_own else {})


def _expand(document: Document, group: str, known: dict[str, Key]) -> None:
    """An entry of `group` may start from an earlier one."""
    entries = document.data.get(group)
    if not isinstance(entries, dict):
        return
    for name, section in entries.items():
        if section is None and group == "systems":
            section = entries[name] = {}
        if isinstance(section, dict):
            if (base := section.pop("extends", None)) is not None:
                if str(base) not in known:
                    cause = f"there is no earlier {group.removesuffix('s')} {base}{nearest(base, known)}"
                    raise document.error((group, name, "extends"), cause)
                document.inherit((group, name), known[str(base)])
            known[name] = (group, name)


def _explain(document: Document, error: ErrorDetails) -> InputError:
    key = tuple(part for part in error["loc"] if part != "[key]")
    if error["type"] == "extra_forbidden":
        known = _keys_at(key[:-1])
        if len(key) == 1 or key[:-2] == ("parsers",):
            known.append("extends")
        return document.error(key, f"unknown key{nearest(key[-1], known)}")
    if error["type"] == "missing":
        return document.error(key, "this key is required")
    if error["type"] == "value_error":
        return document.error(key, str(error["ctx"]["error"]))
    if error["type"] == "model_type":
        return document.error(key, f"expected keys such as {', '.join(_keys_at(key)[:4])}")
    cause = "this name takes other characters" if error["type"] == "string_pattern_mismatch" else error["msg"]
    return document.error(key, f"{cause[0].lower()}{cause[1:]} (found {excerpt(str(error['input']), 60)})")


def _keys_at(key: Key) -> list[str]:
    """The keys of the section at `key`, which may pass through names and list positions."""
    section: type[BaseModel] = Recipe
    is_name = False
    for part in key:
        if is_name or isinstance(part, int):
            is_name = False
            continue
        annotation = section.model_fields[part].annotation
        is_name = get_origin(annotation) is dict
        section = _section_in(annotation) or section
    return [field.alias or name for name, field in section.model_fields.items()]


def _section_in(annotation: object) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)
