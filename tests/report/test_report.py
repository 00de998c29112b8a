"""What the report and the closing tables say of a run, from results written by hand."""

import pytest
from lxml import html

from fairseq_syntax.report.formats import Table
from fairseq_syntax.report.page import write_report
from fairseq_syntax.report.tables import closing_tables

INTERVAL = {"bleu": 30.0, "low": 29.0, "high": 31.0}
SCORES = {"bleu": 30.0, "chrf": 50.0, "brevity_penalty": 1.0, "length_ratio": 1.0, "signature": "tok:13a"}
SCORES["chrf_signature"] = "nc:6"
SYSTEM = {"trials": [], "flags": {}, "at_edge": [], "still_improving": False, "undertrained": None}
MODEL = {"parsing": [], "curve": [], "valid_bleu": 1, "parameters": 1, "updates": 1}
MODEL |= {"train_seconds": 1, "sentences_per_second": 1}


@pytest.fixture
def results():
    roles = {"baseline": "baseline", "joint": "syntax"}
    difference = {"difference": 5.0, "low": 4.0, "high": 6.0, "p_value": 0.0001, "p_adjusted": 0.0001}
    difference |= {"system": "joint", "against": "baseline", "against_role": "baseline"}
    return {
        "description": "",
        "seeds": [1],
        "runs": [{"system": name, "seed": 1, "test_set": "news", **SCORES} for name in roles],
        "systems": [
            {"system": name, "role": role, **INTERVAL, "test_sets": {"news": INTERVAL}, **SYSTEM}
            for name, role in roles.items()
        ],
        "comparisons": [{**difference, "covers_seeds": False, "verdict": "needs more seeds"}],
        "models": [{"system": name, **MODEL} for name in roles],
        **dict.fromkeys(["parser", "untouched", "train_further"]),
        **dict.fromkeys(["main_comparisons", "comparisons_by_test_set", "comparisons_by_novelty"], ()),
        **dict.fromkeys(["leaks", "corpus", "parsers"], ()),
        "breakdowns": {},
        "setup": {},
    }


@pytest.fixture
def shown(tmp_path):
    def texts(results):
        """What the terminal shows, and the report's section of verdicts."""
        write_report(results, [], tmp_path)
        (verdicts,) = html.parse(tmp_path / "report.html").xpath("//*[@id='verdicts']")
        terminal = " ".join(f"{table.header} {table.rows} {table.note}" for table in closing_tables(results))
        return terminal, " ".join(verdicts.text_content().split())

    return texts


def leak(leaked, removed, found_in="corpus"):
    return {"test_set": "news", "sentences": 40, "found_in": found_in, "leaked": leaked, "removed": removed}


def test_one_seed_shows_no_p_value(results, shown, tmp_path):
    for text in (*shown(results), (tmp_path / "tables/comparisons.csv").read_text()):
        assert "needs more seeds" in text.lower()
        assert "0.001" not in text


def test_a_mean_over_test_sets_says_that_it_is_one(results, shown):
    assert "mean of" not in shown(results)[1]
    for system in results["systems"]:
        system["test_sets"]["talks"] = INTERVAL
    results["runs"] += [{**run, "test_set": "talks"} for run in results["runs"]]
    assert "30.00 BLEU mean of 2 test sets" in shown(results)[1]


def test_the_share_of_arcs_stands_beside_the_verdict(results, shown):
    results["systems"][1]["arcs_kept"] = 0.634
    terminal, report = shown(results)
    assert "'needs more seeds', '63.4%'" in terminal
    assert "[+4.00, +6.00] 63.4% of the corpus's automatic arcs" in report


@pytest.mark.parametrize(
    ("leaks", "sentence"),
    [
        ([leak(0, 0)], "No test or validation sentence is in the training data"),
        (
            [leak(34, 51), leak(2, 2, "treebank gsd"), leak(0, 0, "treebank pud")],
            "Removed from training: 34 of the 40 sentences of news (corpus), "
            "2 of the 40 sentences of news (treebank gsd).",
        ),
        ([leak(34, 0)], "Kept in training: 34 of the 40 sentences of news (corpus). The models have seen"),
    ],
)
def test_test_sentences_in_training_are_counted(results, shown, leaks, sentence):
    for text in shown(results | {"leaks": leaks}):
        assert sentence in text


def test_a_run_without_syntax_is_not_asked_whether_syntax_helped(results, tmp_path):
    def title():
        write_report(results, [], tmp_path)
        return html.parse(tmp_path / "report.html").findtext(".//title")

    assert title() == "Did syntax help?"
    results["systems"][1]["role"] = "control"
    assert title() == "Translation results"


def test_the_report_deletes_nothing(results, write, tmp_path):
    mine = write("tables/leaks.csv", "mine")
    write_report(results, [], tmp_path)
    assert mine.read_text() == "mine"


def test_a_group_that_looks_like_a_date_stays_text():
    rows = [["1-2", "-1.5"], ["10-19", "3/4"]]
    assert Table("t", "", ["Group", "BLEU"], rows).as_csv() == "Group,BLEU\n'1-2,-1.5\n'10-19,'3/4\n"


def test_a_control_below_the_baseline_is_said_to_be(results, shown):
    results["comparisons"][0]["difference"] = -1.5
    assert "BLEU below" not in shown(results)[1]
    results["systems"][1]["role"] = "control"
    assert "joint is 1.50 BLEU below baseline" in shown(results)[1]
