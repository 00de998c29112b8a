"""A run's own trees, to tell which of its test sentences combine words in new ways."""

from collections.abc import Sequence
from pathlib import Path

from fairseq_syntax.evaluation.analysis import TestOutputs
from fairseq_syntax.evaluation.novelty import new_pair_percentages
from fairseq_syntax.study.data_plan import DataPlan
from fairseq_syntax.study.tree_plan import TreePlan
from fairseq_syntax.trees.tree import Tree


def add_new_pairs(plan: TreePlan, tests: Sequence[TestOutputs], out: Path) -> None:
    """By the first system that learnt or read the corpus's dependency trees, and parsed the test sets."""
    if not tests:
        return
    recipe = plan.data.recipe
    for name in tests[0].tree_files:
        system = recipe.systems[name]
        parser = system.parsers[0]
        own_schemes = {trees.scheme for trees in system.trees}
        if not system.parses_corpus or own_schemes - {recipe.parser_settings(parser).scheme}:
            continue
        folder = plan.corpus_trees(system.variant, parser).path
        if (training := out / folder / "train.conllu").exists():
            _add_shares(tests, [_test_trees(plan.data, test, name, out) for test in tests], training)
            return


def _test_trees(data: DataPlan, test: TestOutputs, system: str, out: Path) -> dict[int, Tree]:
    """A joint model's mistakes would count as new pairs, so the parser's own trees come first."""
    path = out / data.test_trees_folder(test.name, data.recipe.systems[system].parsers[0]) / "test.conllu"
    return test.trees_in(path) if path.exists() else test.trees(system)


def _add_shares(tests: Sequence[TestOutputs], trees: Sequence[dict[int, Tree]], training: Path) -> None:
    """One pass over the training trees serves all test sets. A blank source has no tree, and gets 0."""
    shares = iter(new_pair_percentages([tree for own in trees for tree in own.values()], training))
    for test, own in zip(tests, trees, strict=True):
        test.new_pairs = [next(shares) if index in own else 0 for index in range(len(test.sources))]
