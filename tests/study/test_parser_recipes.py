"""Recipes with several parsers, BERT and rounds of adaptation."""

import json
import shutil

import pytest
from lxml import html

import fairseq_syntax
from fairseq_syntax.recipes.loading import load_recipe
from fairseq_syntax.study.data_plan import DataPlan
from fairseq_syntax.study.parser_plan import ParserPlan
from fairseq_syntax.study.records import write_record
from fairseq_syntax.study.stages.adaptation import gather
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.trees.conll import read_trees
from tests.recipes.resolving import resolved
from tests.support import SCALED_DOWN, conllu

SMALL = {"word_embed_dim": 16, "char_embed_dim": 8, "lr": 0.03, "parser_dropout": 0}
SMALL |= {
    "max_tokens": 200,
    "max_update": 25,
    "save_interval": 9,
    "validate_interval": 9,
}
BIAFFINE = SMALL | {"char_lstm_dim": 8, "parser_lstm_dim": 16, "parser_lstm_layers": 1, "parser_arc_dim": 16}
CORPUS = ["corpus.hold_out={valid: 4, test: 4}", "source.segmenter=rjieba"]


@pytest.fixture
def run(cli, stand_ins, tmp_path_factory):
    def run_recipe(name, *changes):
        recipe = load_recipe(name)[0]
        # One folder for all, so that each recipe does only what no earlier one did.
        run_recipe.out = tmp_path_factory.getbasetemp() / "parser-recipes"
        for parser, settings in recipe.all_parsers.items():
            flags = SMALL | {"arch": settings.train["arch"]} if "arch" in settings.train else BIAFFINE
            key = parser if parser == "parser" else f"parsers.{parser}"
            changes = (f"{key}.train={json.dumps(flags)}", *changes)
        if recipe.systems:
            changes = (*SCALED_DOWN, "seeds=1", *changes)
        if recipe.corpus:
            changes = (*CORPUS, *changes)
        done = cli(
            "run", name, "--data-dir", stand_ins, "--out", run_recipe.out, "--jobs", 2, "--set", *changes
        )
        assert done.code == 0, done.err
        run_recipe.err = done.err
        results = json.loads((run_recipe.out / "results.json").read_text())
        assert [found["parser"] for found in results["parsers"]] == list(recipe.all_parsers)
        assert [found["system"] for found in results["runs"]] == list(recipe.systems)
        return results

    return run_recipe


@pytest.mark.slow
def test_parser_adaptation(run, tmp_path):
    adapting = [name for name, parser in load_recipe("parser-adaptation")[0].parsers.items() if parser.adapt]
    changes = [f"parsers.{name}.adapt.rounds=1" for name in adapting]
    found = {parser["parser"]: parser for parser in run("parser-adaptation", *changes)["parsers"]}
    parsers, gold = run.out / "parsers", list(read_trees(run.out / "parser/data/train.conllu"))
    for name in adapting:
        rounds, trained_on = (
            found[name]["rounds"],
            list(read_trees(parsers / name / "round1/member0/data/train.conllu")),
        )
        assert trained_on[: len(gold)] == gold
        assert [entry["added"] for entry in rounds] == [0, len(trained_on) - len(gold)]
        assert f"{name}/round1/member0: {rounds[1]['added']} sentences added; validation UAS" in run.err
        assert found[name]["valid_las"] == max(entry["valid_las"] for entry in rounds)
    text = list(read_trees(parsers / "self/text/text.conllu"))
    added = {name: found[name]["rounds"][1]["added"] for name in adapting}
    assert added["self"] == round(len(text) / 2)
    assert 0 < added["v-tri"] <= min(added["c-tri"], added["i-tri"]) < len(text)
    # Three models of round 0 serve every method, and the last round needs no helpers.
    assert len(list((run.out / "logs").glob("*member*.train.log"))) == 2 + 4 + 2 + 1

    weights = [
        (parsers / name / "model/bert/model.safetensors").read_bytes() for name in ("bert", "tuned-bert")
    ]
    assert weights[0] != weights[1]
    moved = shutil.copytree(parsers / "tuned-bert-v-tri/model", tmp_path / "moved", symlinks=True)
    assert fairseq_syntax.load(moved).parse(["我喜欢学习汉语。"])[0].heads.count(0) == 1

    page = html.parse(run.out / "report.html")
    assert {"parsers", "rounds", "calibration", "relations"} <= set(page.xpath("//section/@id"))
    charts = " ".join(page.xpath("//img/@alt"))
    assert all(part in charts for part in ("over rounds", "against accuracy", "v-tri, by domain (PCA)"))
    run("parser-adaptation", *changes)
    assert "0:00" not in run.err


@pytest.mark.slow
def test_gsd_parsers_with_word_vectors(run, write):
    vectors = write("vectors", "喜歡 1 2 3\n未见 3 2 1\n".encode("gb18030"))
    results = run(
        "gsd-parsers", f"parsers.transition.vectors={vectors}", "parsers.transition.encoding=gb18030"
    )
    assert "\n喜欢 1.0 2.0 3.0\n" in (run.out / "parsers/transition/vectors.txt").read_text()
    for parser in results["parsers"]:
        assert [scores["treebank"] for scores in parser["parsing"]] == ["gsd", "beginner"]
        rows = parser["parsing"][0]["calibration"]
        assert len(rows) == (2 if parser["parser"] == "transition" else 4)
        assert [row["calibrated"] for row in rows if row["used"]] == [True]


@pytest.mark.slow
def test_each_system_learns_from_its_own_parser(run):
    run("tree-quality")
    stores = [run.out / name / "trees/ud/auto.train" for name in ("data-bin", "data-bin+bert")]
    assert len({(store / "confidences.bin").read_bytes() for store in stores}) == 2
    assert "data-bin+bert" in (run.out / "logs/systems.stack-hidden-bert.seed1.train.log").read_text()
    run("tatoeba-bert")
    model, trees = (
        fairseq_syntax.load(run.out / "parser/model"),
        list(read_trees(run.out / "text/trees/valid.conllu")),
    )
    assert (model.folder / "bert").is_dir()
    assert [tree.heads for tree in model.parse(tree.words for tree in trees)] == [
        tree.heads for tree in trees
    ]


def planned(method, *changes):
    recipe = resolved(
        "parser-adaptation", [f"parsers={{a: {{adapt: {{method: {method}}}}}}}", "parser=null", *changes]
    )
    return ParserPlan(DataPlan(recipe))


@pytest.mark.parametrize(
    ("method", "teachers"),
    [
        ("self", ["round1/member0"]),
        ("v-tri", ["round1/member0", "round1/member1", "round1/member2"]),
        ("c-tri", ["round1/member1", "round1/member2"]),
        ("i-tri", ["round1/member0", "round0/member0"]),
    ],
)
def test_who_teaches_the_main_model_of_round_two(method, teachers):
    plan = planned(method)
    plan.model("a")
    parses = plan.data.steps["parsers.a.round2.member0.data"].call.arguments["parses"]
    assert [str(path.parent.relative_to("parsers/a")) for path in parses] == teachers


@pytest.mark.parametrize(
    ("scores", "rounds", "last"),
    [([5] * 30, 20, 5), ([1, 3, 2, 2, 2, 2, 4] + [4] * 20, 20, 11), ([*range(30)], 12, 12), ([5] * 30, 2, 2)],
)
def test_rounds_stop_after_five_without_a_gain(tmp_path, scores, rounds, last):
    def train(steps):
        for step in steps:
            record = step.outputs[1]
            write_record(tmp_path / record, {"valid_las": scores[int(record.parts[2].removeprefix("round"))]})
        return True

    plan = planned("v-tri", f"parsers.a.adapt.rounds={rounds}")
    plan.settle_rounds(train, tmp_path)
    (keep,) = plan.model("a")[1]
    assert len(keep.call.arguments["rounds"]) == last + 1
    assert not [
        name for name in plan.data.steps if f"round{last}.member1" in name or f"round{last + 1}." in name
    ]


def test_unlabelled_text_leaves_out_repeats_and_held_out_sentences(write, tmp_path):
    text = write("text", f"我 来\n\n你 去\n我 来\n他们 走\n她 看\n{'字 ' * 300}\n".encode("gb18030"))
    held_out = write("test", conllu("他/3/x 们/1/x 走/0/x"))
    for limit, count in ((10, 3), (2, 2)):
        gather([text], (Segmenter("zh", "spaces"), "gb18030"), [held_out], limit, tmp_path / "out")
        found = ["".join(tree.words) for tree in read_trees(tmp_path / "out/text.conllu")]
        assert len(set(found)) == len(found) == count and set(found) <= {"我来", "你去", "她看"}


def test_a_parser_starts_from_an_earlier_one_and_its_paths_stay_those_of_their_file(write, tmp_path):
    write("base/r.yaml", "extends: gsd-parser\nparser: {vectors: v.txt, calibrate: true}\n")
    path = write(
        "r.yaml",
        "extends: base/r.yaml\nparsers:\n"
        "  a: {extends: parser, calibrate: false, train: {lr: 1, clip_norm: null}}\n",
    )
    recipe, document = load_recipe(str(path))
    expected = {flag: value for flag, value in recipe.parser.train.items() if flag != "clip_norm"} | {"lr": 1}
    assert (recipe.parsers["a"].train, recipe.parsers["a"].calibrate) == (expected, False)
    assert document.origin_of(("parsers", "a", "vectors")).folder == tmp_path / "base"
