"""What is held out shares no sentence with a given validation or test set."""

import pytest

from fairseq_syntax.recipes.loading import load_recipe, read_recipe
from fairseq_syntax.recipes.resolving import resolve
from fairseq_syntax.recipes.sources import Sources, resolve_files
from fairseq_syntax.study.data_plan import DataPlan
from fairseq_syntax.study.leaks import remove_leaks
from fairseq_syntax.study.preparation import Preparation, RunOptions
from fairseq_syntax.study.run import Study
from fairseq_syntax.trees.conll import read_trees
from tests.support import conllu

PAIRS = [(f"第 {number} 只 猫 。", f"Cat number {number} sleeps .") for number in range(40)]
RECIPE = """
source: {segmenter: spaces, subword_size: 20}
target: {segmenter: spaces, subword_size: 20}
systems: {baseline: }
train: {max_tokens: 99, max_epoch: 1}
corpus:
  train: {source: train.zh, target: train.en}
"""
GIVEN = "{source: given.zh, references: [given.en, second.en]}"
HELD_VALID = "corpus.hold_out={valid: 8}", f"corpus.tests.news={GIVEN}"


@pytest.fixture
def give(write, tmp_path, monkeypatch):
    """Write the corpus, and a set of these sources and second references."""
    monkeypatch.chdir(tmp_path)
    write("r.yaml", RECIPE)
    for side, lang in enumerate(("zh", "en")):
        write(f"train.{lang}", "".join(f"{pair[side]}\n" for pair in PAIRS))

    def given(pairs):
        write("given.zh", "".join(f"{source}\n" for source, _ in pairs))
        write("given.en", "A dog barks .\n" * len(pairs))
        write("second.en", "".join(f"{reference}\n" for _, reference in pairs))

    return given


def prepare(cli, *changes):
    done = cli("run", "r.yaml", "--out", "out", "--data-only", "--set", *changes)
    assert done.code == 0, done.err
    return done.err


def held_out(tmp_path, split):
    sources = (tmp_path / "out/text/words/held-out" / split / "source").read_text().splitlines()
    return {int(source.split()[1]) for source in sources}


def key_of_words(tmp_path, *changes):
    steps = Study(
        Preparation(read_recipe("r.yaml"), changes, RunOptions(tmp_path / "out", data_only=True))
    ).dry_run()
    return next(step.key for step in steps if step.name == "words")


@pytest.mark.parametrize(
    ("split", "changes"),
    [("valid", HELD_VALID), ("test", ("corpus.hold_out={test: 8}", f"corpus.valid={GIVEN}"))],
)
def test_neither_a_source_nor_a_reference_is_held_out(cli, give, tmp_path, split, changes):
    by_source = [(source.replace(" ", "", 1), "Other .") for source, _ in PAIRS[:14]]
    by_reference = [("狗 叫 。", target.upper()) for _, target in PAIRS[14:28]]
    give(by_source + by_reference)
    prepare(cli, *changes)
    taken = held_out(tmp_path, split)
    assert len(taken) == 8 and min(taken) >= 28


def test_a_run_is_made_again_only_if_it_had_held_out_a_test_sentence(cli, give, tmp_path):
    give([("狗 叫 。", "Other .")])
    # As release 0.3.0 computes it, which had no check.
    assert key_of_words(tmp_path, *HELD_VALID, "corpus.check=false").startswith("b58a3762aae954a1")
    prepare(cli, *HELD_VALID)
    first = held_out(tmp_path, "valid")
    give([pair for number, pair in enumerate(PAIRS) if number not in first][:5])
    assert "segment the corpus" not in prepare(cli, *HELD_VALID)
    give([PAIRS[min(first)]])
    assert "segment the corpus" in prepare(cli, *HELD_VALID)
    assert first - held_out(tmp_path, "valid") == {min(first)}


def test_a_corpus_that_is_all_in_the_test_set_needs_a_validation_set(cli, give):
    give(PAIRS)
    done = cli("run", "r.yaml", "--out", "out", "--data-only", "--set", *HELD_VALID)
    assert "40 of them share a sentence with a given validation or test set" in done.err


@pytest.mark.parametrize(
    ("split", "others"),
    [
        ("valid", "test: given.conllu, hold_out: {valid: 0.4}"),
        ("test", "valid: given.conllu, hold_out: {test: 0.4}"),
        ("valid", "hold_out: {valid: 0.4}"),
    ],
)
def test_held_out_trees_are_in_no_given_set(give, write, tmp_path, cli, split, others):
    trees = [f"第/2/dep {number}/0/root 只/2/dep 猫/2/dep 。/2/punct" for number in range(40)]
    write("all.conllu", conllu(*trees))
    write("given.conllu", conllu(*trees[:20]))
    give([("狗 叫 。", "Other .")] if "given" in others else PAIRS[:20])
    changes = *HELD_VALID, f"treebanks.mine={{train: all.conllu, {others}}}"
    prepare(cli, *changes)
    data = DataPlan(resolve(resolve_files(*recipe_and_finder(changes))))
    remove_leaks(data, tmp_path / "out")
    stage = data.treebank_file("mine", split).step.call
    before = [int(tree.words[1]) for tree in read_trees(tmp_path / "out" / stage.arguments["trees"])]
    kept = [number for place, number in enumerate(before) if place not in stage.arguments["numbers"]]
    assert min(before) < 20 and kept == [number for number in before if number >= 20]


def recipe_and_finder(changes):
    recipe, document = load_recipe("r.yaml", changes)
    return recipe, Sources(document, None).find
