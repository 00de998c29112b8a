"""The layer of the model that a run starts from: its text settings, and what a recipe may not change."""

from fairseq_syntax.inference.folder import ENCODER_FOLDER, SIDES, Side
from fairseq_syntax.inference.start import Start
from fairseq_syntax.recipes.checking import check_text_settings, flag_key, flag_sections
from fairseq_syntax.recipes.documents import Document
from fairseq_syntax.recipes.resolved import Resolved
from fairseq_syntax.recipes.schema import Recipe
from fairseq_syntax.recipes.sections import Language, Parser
from fairseq_syntax.text.languages import base_language


def with_text_of(start: Start, recipe: Recipe, document: Document) -> Recipe:
    """`recipe` with the model's text settings, subwords and dictionaries, and any parser of its words."""
    if not recipe.systems:
        raise document.error(("from",), "there is no system to start from it: give a corpus")
    changes: dict[str, object] = {side: _language(side, start, recipe, document) for side in SIDES}
    if outside := start.translation.outside:
        parser = Parser(spacy=outside.spacy) if outside.spacy else Parser(external=True)
        changes["parser"] = recipe.parser or parser
    if start.translation.carries_encoder:
        if recipe.encoder:
            raise document.error(("encoder",), "the model to start from has its own: leave it out")
        changes["encoder"] = start.folder / ENCODER_FOLDER
    recipe = recipe.model_copy(update=changes)
    if outside and not (recipe.parser and recipe.parser.spacy == outside.spacy and recipe.parser_segments):
        name = f"spaCy's {outside.spacy}" if outside.spacy else "a --parser-command"
        cause = (
            f"the model takes its words from {name}, so that must be the parser, and the corpus have no trees"
        )
        raise document.error(("from",), cause)
    check_text_settings(recipe, document)
    return recipe


def _language(side: Side, start: Start, recipe: Recipe, document: Document) -> Language:
    assert recipe.corpus
    own: Language = getattr(recipe, side)
    text = start.settings.segmenter(side)
    has_parsers_words = side == "source" and bool(start.translation.outside)
    model = {
        "lang": text.lang,
        "segmenter": None if has_parsers_words else text.tool,
        "simplify": text.simplify,
        "lowercase": text.lowercase,
        "full_width": text.full_width,
        "subword_model": start.folder / start.translation.subword_file(side),
        "dictionary": None if recipe.corpus.data_bin else start.folder / start.settings.dictionary_file(side),
    }
    given = own.model_dump(exclude_unset=True)
    # Only the user knows what segmented the text of a model that takes it so.
    free = {"simplify", "segmenter"} if model["segmenter"] == "spaces" else {"simplify"}
    if base_language(own.lang) == base_language(text.lang):
        free.add("lang")
    if fixed := [key for key in given if key not in free and given[key] != model.get(key)]:
        has = f"has {model[fixed[0]]}" if model.get(fixed[0]) else "decides this"
        raise document.error((side, fixed[0]), f"the model to start from {has}: leave it out")
    return own.model_copy(update=model | given)


def check_shapes(start: Start, recipe: Resolved, document: Document) -> None:
    """Each system can start out translating as the model does."""
    for name, system in recipe.systems.items():
        for point in system.points:
            if changed := [flag for flag, value in start.shape.items() if point.flags.get(flag) != value]:
                cause = f"the model to start from has {start.shape[changed[0]]}: leave it out"
                raise document.error(flag_key(changed[0], flag_sections(name), document), cause)
            if start.needs_own_arch and point.flags["arch"] != start.arch:
                cause = f"the model to start from translates with parts that only a {start.arch} has"
                remedy = "keep such systems alone, with --systems, or start from the baseline of its run"
                raise document.error(("systems", name), f"{cause}: {remedy}")
            if system.match_parameters or not point.abilities.can_widen:
                raise document.error(
                    ("systems", name), "it would not have the shape of the model to start from"
                )
