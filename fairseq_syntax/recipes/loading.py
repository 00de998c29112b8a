"""From a recipe's name or path to a checked Recipe. Every message names the place of the fault."""

from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError

from fairseq_syntax.errors import InputError, excerpt
from fairseq_syntax.recipes.documents import Document, Key, read_document
from fairseq_syntax.recipes.schema import DEFAULT_PARSER, FORMAT_VERSION, Files, Recipe
from fairseq_syntax.storage import check_version

MAX_TRAININGS = 1000

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the recipes inside the package, and a checkout beside it.
CONFIGS = next((folder for folder in [_PACKAGE / "configs"] if folder.is_dir()), _PACKAGE.parent / "configs")


def shipped_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(CONFIGS.glob("*.yaml"))}


def nearest(name: object, known: Iterable[str]) -> str:
    """The end of a message about a misspelt `name`."""
    return "".join(f"; the nearest is {match}" for match in get_close_matches(str(name), list(known), 1, 0))


def parser_key(name: str) -> Key:
    return (name,) if name == DEFAULT_PARSER else ("parsers", name)


def load_recipe(name: str, assignments: Sequence[str] = ()) -> tuple[Recipe, Document]:
    document = _read_with_bases(find_recipe(name), ())
    for assignment in assignments:
        document.assign(assignment)
    _expand_parsers(document)
    _expand(document, "systems", {})
    try:
        recipe = Recipe.model_validate(document.data)
    except ValidationError as error:
        # A misspelt key also makes the real one missing, and is the better message.
        raise _explain(document, min(error.errors(), key=lambda e: e["type"] != "extra_forbidden")) from None
    _check_whole(recipe, document)
    return recipe, document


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


def _explain(document: Document, error: Any) -> InputError:
    key = tuple(part for part in error["loc"] if part != "[key]")
    if error["type"] == "extra_forbidden":
        known = [*_keys_at(key[:-1]), *["extends"] * (len(key) == 1 or key[:-2] == ("parsers",))]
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
    section: Any = Recipe
    named = False
    for part in key:
        if named or isinstance(part, int):
            named = False
            continue
        annotation = section.model_fields[part].annotation
        named, section = get_origin(annotation) is dict, _section_in(annotation)
    return list(section.model_fields)


def _section_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)


def _check_whole(recipe: Recipe, document: Document) -> None:
    """What no single section can tell."""
    if not (recipe.systems or recipe.all_parsers):
        raise document.error((), "there is nothing to train: give systems or a parser")
    if recipe.systems and not recipe.corpus:
        raise document.error(("corpus",), "this key is required to train systems")
    if recipe.source.lang == recipe.target.lang:
        raise document.error(
            ("target", "lang"), "the codes name the files, so it must differ from the source's"
        )
    if len(set(recipe.seeds)) < len(recipe.seeds):
        raise document.error(("seeds",), "a seed is given twice")
    for name, bank in recipe.treebanks.items():
        if recipe.has_phrases(bank.scheme) and bank.format != "brackets":
            cause = f"scheme {bank.scheme} has brackets too: give each format a scheme of its own"
            raise document.error(("treebanks", name), cause)
    for name, parser in recipe.all_parsers.items():
        for key in ("adapt", "calibrate", "confidence") if recipe.has_phrases(parser.scheme) else ():
            if getattr(parser, key):
                raise document.error((*parser_key(name), key), "this is for dependency parsers alone")
        banks = [bank for bank in recipe.treebanks.values() if bank.scheme == parser.scheme]
        if not (parser.model or all(any(bank.has(split) for bank in banks) for split in ("train", "valid"))):
            cause = f"treebanks of scheme {parser.scheme} must give train, and valid or hold_out.valid"
            raise document.error(parser_key(name), cause)
        if (parser.adapt or parser.tune_bert is not None) and not (parser.text or recipe.corpus):
            raise document.error(
                parser_key(name), "adapt and tune_bert need unlabelled text: give text or a corpus"
            )
    for name, system in recipe.systems.items():
        links: tuple[tuple[str, str | None, dict[str, Any]], ...] = (
            ("variant", system.variant, recipe.variants),
            *(("parser", one, recipe.all_parsers) for one in system.parser or ()),
            ("match_parameters", system.match_parameters, recipe.systems),
        )
        for key, value, known in links:
            if value and (value not in known or (value == name and key == "match_parameters")):
                raise document.error(
                    ("systems", name, key), f"there is no other {value}{nearest(value, known)}"
                )
        schemes = [recipe.all_parsers[one].scheme for one in system.parser or ()]
        if len(set(schemes)) < len(schemes):
            raise document.error(("systems", name, "parser"), "a system's parsers must differ in scheme")
        baseline = recipe.baseline_of(name)
        if baseline and recipe.trial_count(name) > recipe.trial_count(baseline):
            cause = f"{recipe.trial_count(name)} trials against {recipe.trial_count(baseline)} for {baseline}"
            raise document.error(("systems", name, "grid"), f"{cause}: give the baseline equal effort")
    if sum(recipe.trial_count(name) + len(recipe.seeds) - 1 for name in recipe.systems) > MAX_TRAININGS:
        raise document.error(("systems",), f"a recipe is limited to {MAX_TRAININGS} trainings")


def resolve_files(recipe: Recipe, locate: Callable[[Path, Key], Path]) -> Recipe:
    """A copy in which each path is what `locate` makes of it, and each group of files has its encoding."""

    def visit(value: Any, key: Key) -> Any:
        if isinstance(value, Path):
            return locate(value, key)
        if isinstance(value, list):
            return [visit(item, (*key, index)) for index, item in enumerate(value)]
        if isinstance(value, dict):
            return {name: visit(item, (*key, name)) for name, item in value.items()}
        if not isinstance(value, BaseModel):
            return value
        fields = {name: visit(getattr(value, name), (*key, name)) for name in type(value).model_fields}
        if isinstance(value, Files):
            fields["encoding"] = value.encoding or recipe.encoding
        return value.model_copy(update=fields)

    return visit(recipe, ())
