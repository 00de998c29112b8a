"""`write_results` on the finished run that the first release stored."""

import json
import shutil

import pytest
import sacrebleu

from fairseq_syntax.report import figures
from fairseq_syntax.study.data_plan import DataPlan
from fairseq_syntax.study.parser_plan import ParserPlan
from fairseq_syntax.study.results import write_results
from fairseq_syntax.study.system_plan import SystemPlan
from tests.recipes.resolving import resolved
from tests.support import ROOT

pytestmark = pytest.mark.slow


def test_results_go_into_another_folder_with_the_counts_and_scores_by_the_present_tokeniser(
    tmp_path, monkeypatch
):
    monkeypatch.setitem(figures._STYLE, "pdf.use14corefonts", False)
    shutil.unpack_archive(ROOT / "tests/stored/version-1.tar.xz", tmp_path, filter="data")
    run, into = tmp_path / "run", tmp_path / "into"
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    recipe = resolved(tmp_path / "recipe.yaml", ["scoring.tokenize=char", "corpus.check=false"])
    leaks = [{"test_set": "test", "sentences": 40, "found_in": "corpus", "leaked": 3, "removed": 4}]
    monkeypatch.setattr(SystemPlan, "arcs_kept", lambda _, system, out: {"share-equal": 0.5}.get(system.name))
    write_results(SystemPlan(ParserPlan(DataPlan(recipe))), recipe.systems, run, leaks, into, "")

    assert {path: path.read_bytes() for path in run.rglob("*") if path.is_file()} == before
    assert (into / "report.html").is_file()
    assert b"/CIDFontType2" in (into / "figures/BLEU-by-source-length.pdf").read_bytes()
    assert (into / "tables/leaks.csv").read_text().splitlines()[1] == "test,40,corpus,3,4"
    results = json.loads((into / "results.json").read_text())
    assert results["leaks"] == leaks
    setup, updates = results["setup"], results["models"][0]["updates"]
    assert setup["System share-equal"].startswith(
        f"transformer_share_equal, 1 + 1 layers, 24 wide, {updates} updates"
    )
    assert setup["Source"].startswith("zh, segmenter rjieba, bpe") and setup["Hardware"] == "not recorded"
    assert f"LAS {results['parser']['parsing'][0]['las']:.1f} on sample" in setup["Parser"]
    assert [system.get("arcs_kept") for system in results["systems"]] == [0.5, None]
    references = (run / "text/words/held-out/test/ref0").read_text().splitlines()
    for found, system in zip(results["runs"], results["systems"], strict=True):
        translations = (run / found["translations"]).read_text().splitlines()
        expected = sacrebleu.corpus_bleu(translations, [references], tokenize="char").score
        assert (found["bleu"], system["bleu"]) == pytest.approx((expected, expected))
