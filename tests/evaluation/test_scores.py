import json
import math
import random
import tracemalloc

import pytest
import sacrebleu

from fairseq_syntax.evaluation.bleu import Scorer
from fairseq_syntax.evaluation.significance import compare_outputs

HYP = ["the cat sat on the mat today", "He Went Home early that night"]
REFS = [["the cat sat on a mat today", "he went home early that night"], ["a cat sat on the mat", ""]]


def score(cli, *arguments):
    done = cli("score", *arguments, "--json")
    assert done.code == 0, done.err
    return json.loads(done.out)


@pytest.fixture
def files(write):
    return write("hyp", "\n".join(HYP)), [
        write(f"ref{i}", "\n".join(lines) + "\n") for i, lines in enumerate(REFS)
    ]


@pytest.mark.parametrize("lowercase", [False, True])
def test_scores_are_sacrebleus_with_a_blank_reference_absent(cli, files, lowercase):
    found = score(cli, files[0], "--ref", *files[1], *["--lowercase"] * lowercase)
    references = [[text or None for text in lines] for lines in REFS]
    assert found["bleu"] == sacrebleu.corpus_bleu(HYP, references, lowercase=lowercase).score
    assert found["chrf"] == sacrebleu.CHRF(lowercase=lowercase).corpus_score(HYP, references).score
    assert f"nrefs:var|case:{'lc' if lowercase else 'mixed'}" in found["signature"]


def test_a_blank_reference_does_not_lift_the_brevity_penalty(cli, write):
    found = score(
        cli, write("hyp", "a b c d\n"), "--ref", write("r0", "a b c d e f g h i j\n"), write("r1", "\n")
    )
    assert found["bleu"] == pytest.approx(100 * 2.718281828 ** (1 - 10 / 4))


def test_empty_hypotheses_score_zero(cli, write, files):
    assert score(cli, write("empty", "\n\n"), "--ref", *files[1])["bleu"] == 0


def test_a_short_output_is_an_error_and_no_score(cli, write, files):
    done = cli("score", write("short", HYP[0]), "--ref", *files[1])
    assert (done.code, done.out) == (1, "")
    assert "1 segments in" in done.err
    assert "but 2 in" in done.err


def test_chinese_references_use_the_zh_tokeniser(cli, write):
    found = score(
        cli, write("hyp", "我今天去图书馆看书。\n"), "--ref", write("ref", "我明天去图书馆看书。\n")
    )
    assert "tok:zh" in found["signature"]
    assert found["bleu"] > 70


@pytest.mark.parametrize(
    ("output", "reference"),
    [
        ("わたしはまいにちコーヒーをのみました。", "わたしはまいにちコーヒーをのみます。"),
        ("東京都内の大学図書館で勉強した。", "東京都内の大学図書館で勉強する。"),
        ("나는 오늘 도서관에서 책을 읽었다.", "나는 오늘 도서관에서 책을 읽는다."),
        ("ฉันดื่มกาแฟทุกเช้า", "ฉันดื่มกาแฟทุกวัน"),
    ],
)
def test_japanese_korean_and_thai_are_scored_on_characters(cli, write, output, reference):
    found = score(cli, write("hyp", output), "--ref", write("ref", reference))
    assert "tok:char" in found["signature"]
    assert found["bleu"] == sacrebleu.corpus_bleu([output], [[reference]], tokenize="char").score > 70


SHORT = "the old man walked slowly to the harbour"
SHORT_REFERENCES = [f"{SHORT} alone", "he walked there slowly"]
NO_FOURGRAM = 100 * (4 / 5 * 2 / 4 * 1 / 3 * 0.5 / 2) ** 0.25


# In the order sacrebleu, multi-bleu, mteval-v11b, mteval-v13a.
@pytest.mark.parametrize(
    ("output", "references", "flags", "expected"),
    [
        (SHORT, SHORT_REFERENCES, [], [88.25, 88.25, 100, 88.25]),
        ("a b c x e", ["a b c d e"], [], [NO_FOURGRAM, 0, 0, NO_FOURGRAM]),
        ("a b c", ["a b c"], [], [0, 0, 0, 100]),
        ("", ["a b c"], [], [0, 0, 0, 0]),
        ("a b c d/e", ["a b c d/f"], [], [100 * (2 / 6) ** 0.25, 0, *[100 * (2 / 6) ** 0.25] * 2]),
        ("A b c d É", ["a b c d é"], ["--lowercase"], [100, *[100 * (1 / 5) ** 0.25] * 3]),
    ],
    ids=["reference length", "smoothing", "no 4-gram", "empty", "tokens", "case"],
)
def test_each_metric_follows_its_scripts_rules(cli, write, output, references, flags, expected):
    files = [write(f"ref{number}", text) for number, text in enumerate(references)]
    for metric, bleu in zip(["sacrebleu", "multi-bleu", "mteval-v11b", "mteval-v13a"], expected, strict=True):
        found = score(cli, write("hyp", output + "\n"), "--ref", *files, "--metric", metric, *flags)
        assert found["bleu"] == pytest.approx(bleu, abs=0.005), metric
        assert found["signature"].startswith("nrefs" if metric == "sacrebleu" else f"metric:{metric}|")


@pytest.mark.parametrize(
    ("metric", "base", "references", "difference"),
    [
        ("mteval-v11b", SHORT, SHORT_REFERENCES, 0),
        ("mteval-v13a", SHORT, SHORT_REFERENCES, 100 - 100 * math.exp(1 - 9 / 8)),
        ("multi-bleu", "a b c x e", ["a b c d e"], 100),
        ("sacrebleu", "a b c x e", ["a b c d e"], 100 - NO_FOURGRAM),
    ],
)
def test_compare_tests_the_chosen_metric_and_shows_the_length_ratio(
    cli, write, metric, base, references, difference
):
    files = [write(f"ref{number}", text) for number, text in enumerate(references)]
    arguments = "compare", write("base", base), files[0], "--ref", *files, "--metric", metric
    first, second = json.loads(cli(*arguments, "--json").out)["systems"]
    assert [second[key] for key in ("difference", "low", "high")] == pytest.approx([difference] * 3)
    ratio = {"mteval-v11b": 8 / 4, "mteval-v13a": 8 / 9}.get(metric, 1)
    assert first["length_ratio"] == ratio
    assert f"{ratio:.3f}" in cli(*arguments).out


@pytest.mark.slow
def test_memory_does_not_grow_with_the_references_ngrams():
    rng = random.Random(1)
    lines = [" ".join(f"w{rng.randrange(5000)}" for _ in range(6)) for _ in range(5000)]
    tracemalloc.start()
    result = compare_outputs([("a", [lines]), ("b", [lines[::-1]])], Scorer([lines]), "bootstrap")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result["systems"][0]["bleu"] == pytest.approx(100)
    assert peak < 45e6


def test_a_long_test_set_scores_as_sacrebleu_does_in_one_go():
    rng = random.Random(1)
    output, first, second = ([" ".join(rng.choices("abcd", k=5)) for _ in range(600)] for _ in range(3))
    references = [first, [None] * 300 + second[300:]]
    found = Scorer(references).score(output)
    bleu, chrf = sacrebleu.BLEU(), sacrebleu.CHRF()
    assert found.bleu == bleu.corpus_score(output, references).score
    assert found.chrf == chrf.corpus_score(output, references).score
    assert (found.signature, found.chrf_signature) == (str(bleu.get_signature()), str(chrf.get_signature()))


@pytest.mark.parametrize(
    ("output", "references", "flags", "expected"),
    [
        ("wmt-testsuite/hyp.txt", ["all.xml"], [], 100),
        ("wmt-testsuite/hyp-with-suite.txt", ["all.xml"], [], 100),
        ("wmt-testsuite/hyp.txt", ["ref-placeholder.txt"], [], 100),
        ("wmt-testsuite/hyp-with-suite.txt", ["ref-placeholder.txt"], [], 100),
        ("cwmt-site/hyp.txt", ["ref.xml"], [], 100),
        ("xml-bare-ampersand/hyp.sgm", ["ref.sgm"], [], 100),
        ("xml-bare-ampersand/hyp.txt", ["ref.sgm"], [], 100),
        ("generate-log/generate-test.txt", ["ref.txt"], [], 100),
        ("generate-log/grepped.txt", ["ref.txt"], [], 100),
        ("scoring/ja.hyp", ["ja.ref"], [], 85.66),
        ("v11b-brevity/hyp.txt", ["ref0", "ref1"], [], 88.25),
        ("v11b-brevity/hyp.txt", ["ref0", "ref1"], ["--metric", "mteval-v11b"], 100),
    ],
)
def test_forms_found_in_public_corpora(cli, cases, output, references, flags, expected):
    path = cases / "inputs" / output
    assert round(score(cli, path, "--ref", *map(path.with_name, references), *flags)["bleu"], 2) == expected


@pytest.mark.slow
def test_wmts_own_sample_scores_alike_as_text_and_as_xml(cli, shared):
    folder = shared / "data/formats/wmt-xml"
    text, xml = (
        score(cli, folder / name, "--ref", folder / "sample-src-ref.xml")
        for name in ("sample-hyp.ha", "sample-hyp.xml")
    )
    assert text["bleu"] == xml["bleu"]
    assert text["segments"] == xml["segments"] == 1000


def test_several_test_sets_and_their_mean(cli, files):
    hyp, references = files
    found = score(cli, hyp, references[0], "--ref", *references, "--ref", references[0])
    alone = score(cli, hyp, "--ref", *references)["bleu"]
    assert [part["bleu"] for part in found["test_sets"]] == pytest.approx([alone, 100])
    assert found["bleu"] == pytest.approx((alone + 100) / 2)


@pytest.mark.parametrize(("flags", "expected"), [([], 54.33), (["--lowercase"], 67.65)])
def test_the_worked_nist_case(cli, cases, flags, expected):
    case = cases / "nist"
    assert round(score(cli, case / "hyp.txt", "--ref", case / "ref.sgm", *flags)["bleu"], 2) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("system", "both", "first", "chrf"),
    [
        ("JDExploreAcademy", 37.8815, 33.5112, 62.3963),
        ("NiuTrans", 30.5039, 26.2163, 57.2099),
    ],
)
def test_the_published_wmt22_scores(cli, shared, system, both, first, chrf):
    folder = shared / "data/wmt/wmt22/zh-en"
    hyp = folder / f"systems/generaltest2022.zh-en.hyp.{system}.en"
    references = sorted(folder.glob("*.ref.*"))
    # Where two references tie, chrF takes the first, and the published scores have B first.
    found = score(cli, hyp, "--ref", *reversed(references))
    assert (found["bleu"], found["chrf"]) == pytest.approx((both, chrf), abs=1e-4)
    assert score(cli, hyp, "--ref", references[0])["bleu"] == pytest.approx(first, abs=1e-4)
