"""From a recipe's name or path to a checked Recipe. Every message names the place of the fault."""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from fairseq_syntax.errors import InputError, excerpt, nearest
from fairseq_syntax.recipes.checking import check_recipe
from fairseq_syntax.recipes.documents import Document, Key, Node, read_document
from fairseq_syntax.recipes.schema import DEFAULT_PARSER, FORMAT_VERSION, Recipe
from fairseq_syntax.storage import check_version

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the recipes inside the package, and a checkout beside it.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"

DEFAULT_SYSTEMS = {
    "baseline": {},
    "share-equal": {"arch": "transformer_share_equal"},
    "stack-hidden": {"arch": "transformer_stack_hidden"},
}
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
    document: Document, assignments: Sequence[str] = (), begun_unsized: bool = False
) -> Recipe:
    """`begun_unsized` says that its run began under format version 2 or earlier."""
    for assignment in assignments:
        document.assign(assignment)
    document.drop_displaced()
    if "format_version" not in document.data:
        document.data["format_version"] = (
            2 if begun_unsized or _is_complete(document.data) else FORMAT_VERSION
        )
    check_version(
        document.origin_of(("format_version",)).place, document.data["format_version"], FORMAT_VERSION
    )
    if document.data["format_version"] >= 3 and "corpus" in document.data:
        document.data.setdefault("systems", deepcopy(DEFAULT_SYSTEMS))
        if document.data.get("treebanks") and document.data["systems"] == DEFAULT_SYSTEMS:
            document.data.setdefault("parser", {})
    _expand_parsers(document)
    _expand(document, "systems", {})
    try:
        recipe = Recipe.model_validate(document.data)
    except ValidationError as error:
        # A misspelt key also makes the real one missing, and is the better message.
        raise _explain(document, min(error.errors(), key=lambda e: e["type"] != "extra_forbidden")) from None
    if recipe.format_version == 1:
        recipe = recipe.with_full_width_apart()
    check_recipe(recipe, document)
    return recipe


def _is_complete(data: dict[str, Node]) -> bool:
    """Whether it says all that version 2 asked for, when a recipe did not have to state its version."""
    if "hours" in data:
        return False
    if not data.get("systems"):
        parser = data.get("parser")
        return bool(data.get("parsers")) or (
            isinstance(parser, dict) and bool(parser.keys() & {"train", "model"})
        )
    flags = set(_keys_in([data.get(key) for key in ("train", "systems", "grid")]))
    return bool(flags & {"max_tokens", "batch_size"} and flags & {"max_epoch", "max_update"})


def _keys_in(nodes: Iterable[Node]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, dict):
            yield from (key.lstrip("-").replace("-", "_") for key in node)
            yield from _keys_in(node.values())


def find_recipe(name: str, folder: Path = Path(), skip: Sequence[Path] = ()) -> Path:
    if (path := folder / name).is_file() and (path.resolve() not in skip or name not in shipped_recipes()):
        return path
    if name not in (shipped := shipped_recipes()):
        raise InputError(f"{name} is neither a file nor a shipped recipe ({', '.join(shipped)})")
    return shipped[name]


def _read_with_bases(path: Path, children: tuple[Path, ...]) -> Document:
    document = read_document(path)
    check_version(path, document.data.get("format_version", FORMAT_VERSION), FORMAT_VERSION)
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
    return list(section.model_fields)


def _section_in(annotation: object) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)
