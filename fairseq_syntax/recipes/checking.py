"""Refusing, before any work, what training would refuse hours later."""

from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from typing import Any

from fairseq_syntax.recipes.documents import Document, Key
from fairseq_syntax.recipes.flags import PARSING, PHRASE_PARSING, TRANSLATION, TUNING, FlagError, check_flags
from fairseq_syntax.recipes.loading import nearest, parser_key
from fairseq_syntax.recipes.needs import Needs, needs_of
from fairseq_syntax.recipes.schema import Parser, Recipe


def check_flags_of(recipe: Recipe, document: Document) -> None:
    for name, parser in recipe.all_parsers.items():
        key = parser_key(name)
        if not parser.model:
            fixed = PHRASE_PARSING if recipe.has_phrases(parser.scheme) else PARSING
            args = _check(parser.train, fixed, [(*key, "train")], document)
            if (args.arch == PHRASE_PARSING["arch"]) != (fixed is PHRASE_PARSING):
                cause = f"{args.arch} cannot learn from the format of the treebanks of scheme {parser.scheme}"
                raise document.error((*key, "train", "arch"), cause)
        if parser.tune_bert is not None:
            _check(parser.tune_bert, TUNING, [(*key, "tune_bert")], document)
        if parser.bert and not find_spec("transformers"):
            raise document.error(
                (*key, "bert"), "this needs the transformers extra: pip install transformers"
            )
    for name, settings in _cases(recipe):
        sections: list[Key] = [("systems", name, "grid"), ("systems", name), ("grid",), ("train",)]
        args = _check(recipe.flags_of(name, settings), TRANSLATION, sections, document)
        if not 0 <= getattr(args, "shared_layers", 0) <= getattr(args, "encoder_layers", 0):
            cause = f"must be from 0 to the encoder's {args.encoder_layers}"
            raise document.error(_key_of("shared_layers", sections, document), cause)


def check_trees_of(recipe: Recipe, document: Document) -> None:
    for name, settings in _cases(recipe):
        _check_trees(recipe, name, settings, document)


def _cases(recipe: Recipe) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each system with each value of its grid once, not in every combination."""
    for name in recipe.systems:
        grid = recipe.grid_of(name)
        first = {flag: values[0] for flag, values in (recipe.grid | grid).items()}
        yield name, first
        yield from ((name, first | {flag: value}) for flag, values in grid.items() for value in values[1:])


def _check(
    flags: Mapping[str, Any], fixed: Mapping[str, Any], sections: list[Key], document: Document
) -> Any:
    try:
        return check_flags(flags, fixed)
    except FlagError as error:
        raise document.error(_key_of(error.flag, sections, document), str(error)) from None


def _key_of(flag: str | None, sections: list[Key], document: Document) -> Key:
    """Where `flag` was written, in the first of `sections` that has it."""
    for section in sections:
        node: Any = document.data
        for part in section:
            node = node.get(part) or {}
        for name in node:
            if name.lstrip("-").replace("-", "_") == flag:
                return (*section, name)
    return sections[-1]


def _check_trees(recipe: Recipe, name: str, settings: dict[str, Any], document: Document) -> None:
    if recipe.role_of(name) != "syntax":
        return
    assert recipe.corpus
    flags, trees, key = recipe.flags_of(name, settings), recipe.trees_of(name, settings), ("systems", name)
    source, needs = flags.get("tree_source", "auto"), needs_of(flags)
    if needs.reads_trees and source != "auto":
        raise document.error(key, "a method that reads trees takes tree_source auto, or a control")
    if needs.reads_trees or needs.parser:
        first, *others = map(recipe.all_parsers.get, recipe.parsers_of(name))
        if others or (first and recipe.has_phrases(first.scheme)):
            raise document.error(key, "this system runs one parser, which must be a dependency parser")
        _check_parser(first, needs, key, document)
    if not needs.trees:
        return
    if source in ("auto", "both") and not (
        recipe.parser or recipe.parser_of(name) or recipe.corpus.train[0].trees
    ):
        raise document.error(key, "automatic trees need a parser, or trees with the corpus")
    known = {scheme for _, scheme in recipe.trees_of(name, settings | {"schemes": None})}
    for scheme in set(recipe.schemes_in(flags)) - known:
        raise document.error(
            (*key, "schemes"), f"there are no {source} trees of {scheme}{nearest(scheme, known)}"
        )
    for kind in {"auto": ["auto"], "gold": ["gold"], "both": ["auto", "gold"]}.get(source, []):
        if all(kind != other for other, _ in trees):
            raise document.error(key, f"no {kind} trees are left: see treebanks and this system's schemes")


def _check_parser(parser: Parser | None, needs: Needs, key: Key, document: Document) -> None:
    if parser is None:
        raise document.error(
            key, "this system runs a parser, so trees with the corpus are not enough: give one"
        )
    if needs.parser and (parser.bert or parser.train.get("arch", PARSING["arch"]) != PARSING["arch"]):
        cause = "sawr and soft_heads take a biaffine_parser without BERT: choose one of parsers with parser"
        raise document.error(key, cause)
