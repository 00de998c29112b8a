"""A run's own trees, to tell which of its test sentences combine words in new ways."""

from collections.abc import Sequence
from pathlib import Path

from fairseq_syntax.evaluation.analysis import TestOutputs
from fairseq_syntax.evaluation.novelty import new_pair_percentages
from fairseq_syntax.study.parser_plan import ParserPlan
from fairseq_syntax.study.tree_plan import TreePlan


def add_new_pairs(parsers: ParserPlan, tests: Sequence[TestOutputs], out: Path) -> None:
    """By the first system that learnt or read the corpus's dependency trees, and parsed the test sets."""
    recipe = parsers.data.recipe
    for system in tests[0].tree_files if tests else ():
        parser = recipe.parsers_of(system)[0]
        own_schemes = {trees.scheme for trees in recipe.trees_of(system, {})}
        if not recipe.parses_corpus(system) or own_schemes - {recipe.parser_settings(parser).scheme}:
            continue
        training = out / TreePlan(parsers).corpus_trees(recipe.systems[system].variant, parser).path
        if not (training / "train.conllu").exists():
            continue
        parsed = []
        for test in tests:
            # A joint model's mistakes would count as new pairs, so the parser's own trees come first.
            path = out / parsers.data.test_trees_folder(test.name, parser) / "test.conllu"
            trees = test.trees_in(path if path.exists() else test.tree_files[system])
            parsed += [(test, index, tree) for index, tree in trees.items()]
            test.new_pairs = [0] * len(test.sources)
        shares = new_pair_percentages([tree for _, _, tree in parsed], training / "train.conllu")
        for (test, index, _), share in zip(parsed, shares, strict=True):
            test.new_pairs[index] = share
        return
