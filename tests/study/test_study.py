"""A study with a grid, seeds and a control, and its report."""

import csv
import json
import os
import shutil
import subprocess

import pytest
from lxml import html

from fairseq_syntax.cli.main import main
from fairseq_syntax.report.formats import Table
from fairseq_syntax.report.page import answer
from tests.support import SMALL_RECIPE, own_output

pytestmark = pytest.mark.slow

SCRIPT = "<script>document.title='ran'</script>"
FORMULA = "=1+1"
BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


@pytest.fixture(scope="module")
def out(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "r.yaml").write_text(SMALL_RECIPE)
    for side in ("zh", "en"):
        lines = (corpus / f"test.words.{side}").read_text().splitlines()
        (folder / f"marked.{side}").write_text("".join(f"{line} {SCRIPT}\n" for line in lines) + "\n")
    systems = {"baseline": {}, FORMULA: {"arch": "transformer_share_equal", "tree_source": "chain"}}
    systems[SCRIPT] = {"arch": "transformer_share_equal"}
    changes = [
        f"systems={json.dumps(systems)}",
        "seeds=[1, 2]",
        "grid={lr: [0.00001, 0.005]}",
        "grid_for=baseline",
    ]
    changes += [f"corpus.tests.news={{source: {folder / 'marked.zh'}, references: {folder / 'marked.en'}}}"]
    changes += ["decoding={beam: 2, average: [1, 2], stops: 2, lenpen: [1, 3]}", "train.max_epoch=3"]
    assert (
        main(
            [
                "run",
                str(folder / "r.yaml"),
                "--data-dir",
                str(corpus),
                "--out",
                str(folder / "out"),
                "--set",
                *changes,
            ]
        )
        == 0
    )
    return folder / "out"


@pytest.fixture(scope="module")
def results(out):
    return json.loads((out / "results.json").read_text())


def test_settings_checkpoints_and_length_penalty_are_chosen_on_validation_bleu(out, results):
    trials = results["systems"][0]["trials"]
    assert trials[0]["valid_bleu"] < trials[1]["valid_bleu"] == results["models"][0]["valid_bleu"]
    assert [system["settings"] for system in results["systems"]] == [{"lr": 0.005}] * 3
    assert not list(out.glob("trials/**/test"))
    assert len(list(out.glob("logs/*.train.log"))) == 2 + 5
    for model in results["models"]:
        assert len(model["tried"]) == 2 * 2 + 1
        assert model["valid_bleu"] == max(entry["valid_bleu"] for entry in model["tried"])
        assert (
            json.loads((out / model["model"] / "model.json").read_text())["translation"]["lenpen"]
            == model["lenpen"]
        )


def test_the_commands_reproduce_a_runs_translations_and_score(cli, out, results):
    run, test_set = results["runs"][-1], out / "text/test-sets/news"
    model, scored = out / results["models"][-1]["model"], (out / run["translations"]).read_text().splitlines()
    sources = (test_set / "source").read_text().splitlines()
    assert own_output(model, sources) == scored
    translated = cli("translate", model, "--input", test_set / "source", "--keep-segments").out.splitlines()
    for source, ours, raw in zip(sources, translated, scored, strict=True):
        # A run scores the model's own output, and `translate` brings markup through too.
        assert "<script>" in ours if "<script>" in source else ours == raw
    assert (
        json.loads(cli("score", out / run["translations"], "--ref", test_set / "ref0", "--json").out)["bleu"]
        == run["bleu"]
    )


def test_each_system_meets_the_baseline_and_the_control(results):
    pairs = [(found["system"], found["against"], found["against_role"]) for found in results["comparisons"]]
    assert pairs == [
        (FORMULA, "baseline", "baseline"),
        (SCRIPT, "baseline", "baseline"),
        (SCRIPT, FORMULA, "control"),
    ]
    assert all(
        found["covers_seeds"] and found["p_adjusted"] >= found["p_value"] for found in results["comparisons"]
    )
    assert results["models"][0]["curve"] != results["models"][1]["curve"]


def check_page(page):
    assert page.findtext(".//title") == "Did syntax help?"
    assert not page.xpath("//script | //link")
    assert all(address.startswith("data:") for address in page.xpath("//@src | //@href"))
    assert page.xpath("//section/@id")[0] == "verdicts"
    assert [title.text.strip() for title in page.xpath("//*[@id='verdicts']//h3")] == [
        "baseline",
        FORMULA,
        SCRIPT,
    ]
    # The recipe's trees cover the training split alone, so parsing has no learning curve.
    assert len(page.xpath("//img")) == 6
    assert SCRIPT in page.xpath("//*[@class='change']//dd")[0].text
    assert SCRIPT in page.xpath("//*[@class='tree']/*[@class='word']/text()")


def test_the_report_is_one_file_in_which_users_text_stays_text(out):
    check_page(html.parse(out / "report.html"))


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_the_report_in_a_browser(out, tmp_path):
    options = [
        "--headless",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        "--disable-gpu",
        "--disable-background-networking",
        f"--user-data-dir={tmp_path}",
    ]
    options += ["--enable-logging=stderr", "--dump-dom", (out / "report.html").as_uri()]
    done = subprocess.run([BROWSER, *options], capture_output=True, text=True, timeout=120, check=True)
    check_page(html.fromstring(done.stdout))
    assert "CONSOLE" not in done.stderr


def test_tables_keep_users_text_as_text(out):
    with (out / "tables/comparisons.csv").open() as stream:
        rows = list(csv.reader(stream))
    assert [row[0] for row in rows[1:]] == [f"'{FORMULA}", SCRIPT, SCRIPT]
    assert all(abs(float(row[2])) < 100 for row in rows[1:])
    latex = Table("t", "", ["a_b"], [[r"[\input{x} 5% & $]"]]).as_latex()
    assert r"a\_b \\" in latex
    assert r"{[}\textbackslash{}input\{x\} 5\% \& \${]} \\" in latex


@pytest.mark.parametrize(
    ("baseline", "controls", "seeds", "opening"),
    [
        ("better", ["better", "better"], True, "Yes"),
        ("better", ["better", "not distinguishable"], True, "Not shown"),
        ("better", [], True, "It gains, but with no control"),
        ("not distinguishable", ["better"], True, "Not shown"),
        ("worse", ["better"], True, "No:"),
        ("not distinguishable", [], False, "Unknown"),
    ],
)
def test_syntax_helped_only_if_it_beat_the_baseline_and_every_control(baseline, controls, seeds, opening):
    found = [("baseline", baseline), *(("control", verdict) for verdict in controls)]
    assert answer(
        [{"against_role": role, "verdict": verdict, "covers_seeds": seeds} for role, verdict in found]
    ).startswith(opening)


@pytest.mark.parametrize(("other", "opening"), [("worse", "At a cost"), ("not distinguishable", "In part")])
def test_a_gain_in_one_named_comparison_does_not_hide_a_loss_in_another(other, opening):
    found = [{"against_role": "baseline", "verdict": one, "covers_seeds": True} for one in ("better", other)]
    assert answer(found).startswith(opening)
