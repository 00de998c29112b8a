import json

import pytest
import sacrebleu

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


def test_several_test_sets_and_their_mean(cli, files):
    hyp, references = files
    found = score(cli, hyp, references[0], "--ref", *references, "--ref", references[0])
    alone = score(cli, hyp, "--ref", *references)["bleu"]
    assert [part["bleu"] for part in found["test_sets"]] == pytest.approx([alone, 100])
    assert found["bleu"] == pytest.approx((alone + 100) / 2)


@pytest.mark.parametrize(("flags", "expected"), [([], 54.33), (["--lowercase"], 67.65)])
def test_the_worked_nist_case(cli, shared, flags, expected):
    case = shared / "cases/nist"
    assert round(score(cli, case / "hyp.txt", "--ref", case / "ref.sgm", *flags)["bleu"], 2) == expected


@pytest.mark.parametrize(
    ("system", "both", "first", "chrf"),
    [
        ("JDExploreAcademy", 37.8815, 33.5112, 62.3963),
        ("LanguageX", 36.3988, 31.9435, 61.6664),
        ("Online-B", 33.3162, 28.7512, 59.3891),
        ("Online-A", 31.6229, 27.3073, 58.4244),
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
