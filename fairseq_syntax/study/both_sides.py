"""The fourth system of `train`: stack-hidden with a decoder that also learns the target's syntax."""

from collections.abc import Sequence
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.parsers.outside.spacy_pipeline import download_advice, installed_pipeline
from fairseq_syntax.recipes.loading import BOTH_SIDES
from fairseq_syntax.recipes.schema import Recipe
from fairseq_syntax.recipes.sections import Parser, System
from fairseq_syntax.recipes.transform import all_transforms
from fairseq_syntax.runner.records import RECORDS
from fairseq_syntax.study.stored_plan import stored_pipeline
from fairseq_syntax.text.languages import base_language

_PARSER = "target"
_SYSTEM = {"arch": "transformer_stack_hidden", "target_syntax": _PARSER}


def add_both_sides(out: Path, chosen: Sequence[str], recipe: Recipe) -> None:
    """Add the system to the default ones, if the user named it, the run has it, or it is likely to help.

    `chosen` are the names after `--systems`.
    """
    lang = base_language(recipe.target.lang)
    stored = stored_pipeline(out, _PARSER)
    run_has_it = stored is not None and base_language(stored) == lang
    pipeline = stored if run_has_it else installed_pipeline(lang)
    is_named = BOTH_SIDES in (*chosen, *recipe.systems)
    if is_named and not pipeline:
        raise InputError(f"{BOTH_SIDES} needs a parser of {lang}: {download_advice(lang)}")
    is_offered = _can_take_it(recipe) and (run_has_it or _suits_a_new_run(out, recipe))
    if pipeline and (is_named or is_offered):
        own = recipe.systems.get(BOTH_SIDES, System()).model_dump(exclude_unset=True)
        recipe.parsers = {_PARSER: Parser(spacy=pipeline, side="target")} | recipe.parsers
        recipe.systems = recipe.systems | {BOTH_SIDES: System.model_validate(_SYSTEM | own)}


def _suits_a_new_run(out: Path, recipe: Recipe) -> bool:
    """A run that began without the system does not gain it, since a finished run must stay finished."""
    # It takes time from the others, has shown no gain with an encoder, and is untried from a starting model.
    return not (out / RECORDS).exists() and not recipe.encoder and not recipe.start


def _can_take_it(recipe: Recipe) -> bool:
    """Whether the recipe has the target's words, and leaves the pairs and the parser's name to it."""
    assert recipe.corpus
    has_words = not recipe.corpus.data_bin and recipe.target.segmenter != "none"
    has_transform = any(key in recipe.train and not kind.is_for_all for key, kind in all_transforms().items())
    return has_words and not has_transform and _PARSER not in recipe.parsers
