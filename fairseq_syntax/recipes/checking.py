"""Refusing, before any work, a recipe whose sections do not fit each other."""

from itertools import takewhile
from math import prod

from fairseq_syntax.errors import InputError, nearest
from fairseq_syntax.recipes.documents import Document, Key
from fairseq_syntax.recipes.schema import DEFAULT_PARSER, Recipe
from fairseq_syntax.recipes.sections import Parser
from fairseq_syntax.text.subwords import subword_tool

MAX_TRAININGS = 1000
TOO_MANY = f"a recipe is limited to {MAX_TRAININGS} trainings"


def check_recipe(recipe: Recipe, document: Document) -> None:
    """What no single section can tell."""
    if not (recipe.systems or recipe.own_parsers):
        raise document.error((), "there is nothing to train: give systems or a parser")
    if recipe.systems and not recipe.corpus:
        raise document.error(("corpus",), "this key is required to train systems")
    if recipe.preset == "fairseq":
        _check_nothing_to_choose(recipe, document)
    if recipe.source.lang == recipe.target.lang:
        raise document.error(
            ("target", "lang"), "the codes name the files, so it must differ from the source's"
        )
    if not recipe.start:  # Its model will bring them.
        check_text_settings(recipe, document)
    if len(set(recipe.seeds)) < len(recipe.seeds):
        raise document.error(("seeds",), "a seed is given twice")
    for name, bank in recipe.treebanks.items():
        if recipe.has_phrases(bank.scheme) and bank.format != "brackets":
            cause = f"scheme {bank.scheme} has brackets too: give each format a scheme of its own"
            raise document.error(("treebanks", name), cause)
    for name, parser in recipe.own_parsers.items():
        _check_parser_data(recipe, parser, parser_key(name), document)
    for name in recipe.systems:
        _check_system_names(recipe, name, document)
    _check_target_parsers(recipe, document)


def _check_nothing_to_choose(recipe: Recipe, document: Document) -> None:
    advice = "or set preset: rule to have that chosen"
    if recipe.hours:
        cause = f"the recipe sets its own batch and length: remove this, {advice}"
        raise document.error(("hours",), cause)
    if corpus := recipe.corpus:
        if not (corpus.valid or "valid" in corpus.hold_out):
            raise document.error(("corpus",), f"give either valid or hold_out.valid, {advice}")
        if not (corpus.tests or "test" in corpus.hold_out):
            raise document.error(("corpus",), f"give tests or hold_out.test, {advice}")


def check_text_settings(recipe: Recipe, document: Document) -> None:
    data_bin = recipe.corpus and recipe.corpus.data_bin
    for key, side in (("source", recipe.source), ("target", recipe.target)):
        try:
            is_raw = side.text("spaces" if key == "source" and recipe.parser_segments else None).is_raw
        except InputError:
            cause = (
                f"{side.lang} is written without spaces, and no segmenter for it is built in. For segmented "
                f"text set {key}.segmenter: spaces. For raw text set {key}.segmenter: none and "
                f"{key}.subwords: sentencepiece"
            )
            raise document.error((key,), cause) from None
        tool = subword_tool(side.subword_model) if side.subword_model else side.subwords
        if is_raw and tool in ("bpe", "words"):
            raise document.error(
                (key, "segmenter"), f"none needs {key}.subwords: sentencepiece, or such a subword_model"
            )
        if (data_bin or side.dictionary) and not side.subword_model:
            raise document.error((key,), "give the subword_model that the dictionary was made with")
        if data_bin and side.dictionary:
            raise document.error((key, "dictionary"), "the data_bin has its own")
    if bool(recipe.source.dictionary) != bool(recipe.target.dictionary):
        raise document.error(("target", "dictionary"), "give a dictionary for both sides, or for neither")
    for name, variant in recipe.variants.items():
        if (variant.source_subwords or variant.source_subword_size) and recipe.source.subword_model:
            raise document.error(
                ("variants", name), "source.subword_model is given, so no subwords are learnt"
            )
    if recipe.joined_dictionary and not (recipe.source.subword_model or recipe.target.subword_model):
        for key in ("subwords", "subword_size"):
            if key in recipe.target.model_fields_set and getattr(recipe.target, key) != getattr(
                recipe.source, key
            ):
                cause = "with joined_dictionary one subword model serves both sides: give them the same value"
                raise document.error(("target", key), cause)


def parser_key(name: str) -> Key:
    return (name,) if name == DEFAULT_PARSER else ("parsers", name)


def _check_parser_data(recipe: Recipe, parser: Parser, key: Key, document: Document) -> None:
    for_dependencies = [name for name in ("adapt", "calibrate", "confidence") if getattr(parser, name)]
    if for_dependencies and recipe.has_phrases(parser.scheme):
        raise document.error((*key, for_dependencies[0]), "this is for dependency parsers alone")
    banks = [bank for bank in recipe.treebanks.values() if bank.scheme == parser.scheme]
    can_train = all(any(bank.has(split) for bank in banks) for split in ("train", "valid"))
    if not (parser.model or can_train):
        cause = f"treebanks of scheme {parser.scheme} must give train, and valid or hold_out.valid"
        raise document.error(key, cause)
    if (parser.adapt or parser.tune_bert is not None) and not (parser.text or recipe.corpus):
        raise document.error(key, "adapt and tune_bert need unlabelled text: give text or a corpus")


def _check_system_names(recipe: Recipe, name: str, document: Document) -> None:
    system = recipe.systems[name]

    def require(key: str, value: str | None, known: list[str]) -> None:
        if value and value not in known:
            raise document.error(("systems", name, key), f"there is no other {value}{nearest(value, known)}")

    require("variant", system.variant, list(recipe.variants))
    require("match_parameters", system.match_parameters, [other for other in recipe.systems if other != name])
    require("twin_of", system.twin_of, [other for other in recipe.systems if other != name])
    of_target = [other for other, parser in recipe.parsers.items() if parser.side == "target"]
    for parser in system.parser or ():
        require("parser", parser, [other for other in recipe.all_parsers if other not in of_target])
    schemes = [recipe.all_parsers[parser].scheme for parser in system.parser or ()]
    if len(set(schemes)) < len(schemes):
        raise document.error(("systems", name, "parser"), "a system's parsers must differ in scheme")
    require("start_from", system.start_from, list(takewhile(name.__ne__, recipe.systems)))
    if system.start_from and system.checkpoint:
        raise document.error(("systems", name, "start_from"), "give this or checkpoint, not both")
    assert recipe.corpus
    if system.checkpoint and not (recipe.corpus.data_bin or recipe.source.dictionary):
        cause = "its embeddings fit only its own dictionaries: give its data_bin, or each side's dictionary"
        raise document.error(("systems", name, "checkpoint"), cause)
    grid = recipe.grid_of(name)
    if None in grid.get("arch", [(recipe.train | system.others).get("arch", "transformer")]):
        cause = "name an architecture, such as transformer, or leave the key out"
        raise document.error(flag_key("arch", flag_sections(name), document), cause)
    if prod(map(len, grid.values())) > MAX_TRAININGS:
        raise document.error(("systems",), TOO_MANY)


def flag_sections(system: str) -> list[Key]:
    return [("systems", system, "grid"), ("systems", system), ("grid",), ("train",)]


def flag_key(flag: str, sections: list[Key], document: Document) -> Key:
    """Where `flag` was written, in the first of `sections` that has it."""
    for section in sections:
        for name in document.at(section):
            if name.lstrip("-").replace("-", "_") == flag:
                return (*section, name)
    return sections[-1]


def _check_target_parsers(recipe: Recipe, document: Document) -> None:
    if recipe.parser and recipe.parser.side == "target":
        raise document.error(("parser", "side"), "this one parses the source: put the target's in parsers")
    source_schemes = {parser.scheme for parser in recipe.all_parsers.values() if parser.side == "source"}
    for name, parser in recipe.parsers.items():
        if parser.side == "target" and parser.scheme in source_schemes:
            raise document.error(("parsers", name, "scheme"), "a parser of the source has it: choose another")
