"""Recipes that recombine and reorder, with twins, named comparisons and outside scores."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import fairseq_syntax
from fairseq_syntax.bitext.reordering import ReorderingRules
from fairseq_syntax.data.binarize import load_source
from fairseq_syntax.data.checkpoint_files import read_state
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.translator import Options, Translator
from fairseq_syntax.recipes.sections import ParallelText
from fairseq_syntax.recipes.sections import TestSet as Files
from fairseq_syntax.study.stages import corpus, links
from fairseq_syntax.text.segmenters import Segmenter
from tests.recipes.resolving import checked, resolved
from tests.support import SMALL_RECIPE

SYSTEMS = """systems={baseline: , best: {arch: transformer_share_equal, recombine: deep, reorder: source},
    twin: {twin_of: best}, signal: {arch: transformer_share_equal, recombine: shallow, reorder: signal},
    student: {distill_from: best}}"""
SCORER = "import sys\nfor line in open(sys.argv[1]): print(len(line.split()))"


@pytest.mark.slow
def test_from_trees_to_verdicts_and_an_exported_model_that_reorders(
    cli, corpus, plain_parser, write, monkeypatch
):
    folder = write("r.yaml", SMALL_RECIPE).parent
    for path in corpus.glob("*.*"):
        shutil.copy(path, folder)
    write("groups", "one\ntwo\n" * 10)
    write("words.py", SCORER)
    monkeypatch.chdir(folder)
    changes = [SYSTEMS, f"parser.model={plain_parser}", "corpus.train.trees=null", "train.min_confidence=0"]
    changes += [
        "corpus.tests.news.groups=groups",
        "corpus.tests.news.lines=[3,12]",
        "train.max_target_positions=30",
    ]
    changes += ["comparisons=[{system: best, against: twin, test_set: news, metric: words}]"]
    scorer = f"words={sys.executable} words.py {{hypothesis}}"
    done = cli("run", "r.yaml", "--out", "out", "--jobs", 2, "--segment-scorer", scorer, "--set", *changes)
    assert done.code == 0, done.err

    results = json.loads(Path("out/results.json").read_text())
    assert [system["role"] for system in results["systems"]] == [
        "baseline",
        "syntax",
        "control",
        "syntax",
        "syntax",
    ]
    controls = [(c["system"], c["against"]) for c in results["comparisons"] if c["against_role"] == "control"]
    assert controls == [("best", "twin")]
    words = {
        run["system"]: len(Path("out", run["translations"]).read_text().split()) / 10
        for run in results["runs"]
    }
    assert {run["system"]: run["means"]["words"] for run in results["runs"]} == pytest.approx(words)
    assert results["main_comparisons"][0]["difference"] == pytest.approx(words["best"] - words["twin"])
    assert {"tree depth", "dependency distance", "reordering", "new pairs"} < set(results["breakdowns"])
    assert {name: found["segments"] for name, found in results["breakdowns"]["group of news"].items()} == {
        "one": 5,
        "two": 5,
    }
    assert Path("out/figures/BLEU-by-tree-depth.pdf").read_bytes().startswith(b"%PDF")
    assert "nrefs:1" in Path("out/tables/paper.tex").read_text()

    models = {name: Path(f"out/systems/{name}/seed1/model") for name in ("best", "twin", "signal")}
    task = read_state(models["twin"] / "model.pt")["cfg"]["task"]
    assert (task["recombine"], task["tree_source"]) == ("deep-control", "chain")
    assert ReorderingRules.load(models["twin"] / "reordering.json").control
    assert not (models["signal"] / "parser").exists()

    text = Path("out/text/subwords")
    options = "--data-bin", "out/data-bin+reorder-source", "--subwords", text / "zh.codes", text / "en.codes"
    packing = cli(
        "pack", "out/systems/best/seed1/checkpoints/checkpoint_last.pt", *options, "--out", "packed"
    )
    assert "give --reordering" in packing.err and not Path("packed").exists()

    learnt = load_source(Path("out/systems/best/seed1/distilled-data-bin"), ("en", "zh"), "train", None)
    first = Path("out/text/words/train.zh").read_text().splitlines()[0]
    teacher = Translator(models["best"])
    ((best,),) = teacher.search(teacher.reader.prepare([(1, first)]).sources, Options())
    assert teacher.engine.task.target_dictionary.string(learnt[0]).split() == best.subwords

    # Translating sees its input as training did.
    lines = Path("valid.words.zh").read_text().splitlines()
    trained_on = Path("out/text/reorder-source/valid.zh").read_text().splitlines()
    assert trained_on != lines
    original = fairseq_syntax.load(models["best"])
    exported = original.export("ctranslate2", "fast")
    for model in (original, exported):
        sources = Translator(model.folder).reader.prepare(list(enumerate(lines, 1))).sources
        assert [" ".join(subwords).replace("@@ ", "") for subwords in sources] == trained_on
    assert exported.translate(lines) == original.translate(lines)
    Path("fast/reordering.json").write_text('{"format_version": 1, "control": false, "weights": {}}')
    with pytest.raises(InputError, match="reordering.json is cut off, changed"):
        Translator(Path("fast"))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (["systems.baseline.recombine=wide"], "takes one of shallow, deep"),
        (["systems.baseline.reorder=source"], "trees with the corpus are not enough|validation set's trees"),
        (["systems.baseline.recombine=deep", "corpus.train.trees=null"], "needs a parser"),
        (["systems.baseline.reorder=signal", "corpus.valid.trees=v"], "learnt by a parser head"),
        (["systems.twin.twin_of=baseline"], "baseline uses no syntax"),
        (["systems.twin.twin_of=share-equl"], "there is no other share-equl"),
        (["comparisons=[{system: baseline}]"], "name another system"),
        (["comparisons=[{system: share-equal, metric: compound_error}]"], "has compounds"),
        (["corpus.tests.news.lines=[5,2]"], "first line and then the last"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(write, changes, cause):
    with pytest.raises(InputError, match=cause):
        checked(write("r.yaml", SMALL_RECIPE), changes)


def test_the_twin_of_a_span_head_learns_balanced_spans():
    recipe = resolved("tatoeba-phrases", ["systems.twin.twin_of=span-head"])
    assert recipe.systems["twin"].flags["tree_source"] == "balanced"


def test_given_links_follow_their_pairs_through_cleaning(write, tmp_path):
    files = {"source": write("a.zh", "a b\n\nc d\ne\n"), "target": write("a.en", "B A\nx\nC D\nE\n")}
    part = ParallelText(**files, links=[write("a.links", "0-1 1-0\n\n0-0 1-1\n0-0\n")], encoding="utf-8")
    segmenters = Segmenter("zh", "spaces"), Segmenter("en", "spaces", lowercase=True)
    write("words/train.zh", "c d\na b\n")
    write("words/train.en", "c d\nb a\n")
    links.take_links([part], segmenters, tmp_path / "words", tmp_path / "links")
    assert (tmp_path / "links/links.rev").read_text() == "0-0 1-1\n0-1 1-0\n"
    write("words/train.zh", "cd\na b\n")
    with pytest.raises(InputError, match="splits this pair in another way: 'cd'"):
        links.take_links([part], segmenters, tmp_path / "words", tmp_path / "other")


def test_every_fifth_compound_is_for_validation(write, tmp_path):
    nouns = "abcdefghij"
    keys = {
        "source": write("source", "".join(f"{noun}{line}\n" for noun in nouns for line in range(5))),
        "references": write("reference", "x\n" * 50),
        "compounds": write("compounds", "".join(f"the {noun}\n" * 5 for noun in nouns)),
        "lexicon": write("lexicon", "the\t/\n" + "".join(f"{noun}\tx\n" for noun in nouns)),
        "encoding": "utf-8",
    }
    for part, expected in (("valid", "ej"), ("test", "abcdfghi")):
        corpus.copy_test_set(Files(**keys, part=part), tmp_path / part)
        sources = [f"{noun}{line}" for noun in expected for line in range(5)]
        assert (tmp_path / part / "source").read_text().split() == sources
        assert (tmp_path / part / "compounds").read_text().split()[1::2] == [line[0] for line in sources]
    with pytest.raises(InputError, match="lines 40 to 51 of .*source, which has 50"):
        corpus.copy_test_set(Files(**keys, lines=(40, 51)), tmp_path / "past")
    with pytest.raises(InputError, match="2 lines in .*groups"):
        corpus.copy_test_set(Files(**keys, groups=write("groups", "a\nb\n")), tmp_path / "short")
