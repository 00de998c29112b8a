"""Recipes as a run resolves them, with no file read."""

import fairseq_syntax.study.transforms  # noqa: F401
from fairseq_syntax.recipes.choices import provisional
from fairseq_syntax.recipes.loading import load_recipe
from fairseq_syntax.recipes.resolving import resolve
from fairseq_syntax.recipes.system_checks import check_comparisons, check_flags_of, check_trees_of


def resolved(name, changes=()):
    """The rule chooses as for a large corpus."""
    recipe, _ = load_recipe(str(name), changes)
    return resolve(
        recipe, choices=provisional(recipe) if recipe.preset == "rule" and recipe.systems else None
    )


def checked(name, changes=()):
    recipe, document = load_recipe(str(name), changes)
    check_comparisons(resolve(recipe), document)
    check_trees_of(resolve(recipe), document)
    check_flags_of(found := resolved(name, changes), document)
    return found
