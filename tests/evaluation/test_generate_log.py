"""What fairseq-generate prints for one of our models scores as the text that `translate` writes."""

import json

import pytest

ENGLISH = {
    "The baker didn ￭'t open the shop at 6 ￭:￭ 30 ￭.": "The baker didn't open the shop at 6:30.",
    "Zo<0xC3><0xAB> wrote &#60;unk> on the (￭ red ￭) door ￭.": "Zoë wrote <unk> on the (red) door.",
    "Two boats left": "Two boats left",
}
CHINESE = {
    "他 在 6 : 30 到 了 New York 。": "他在6:30到了New York。",
    "<0xE7><0x8C><0xAB> ￭在 B ￭52 上 睡觉 。": "猫 在B52上睡觉。",
}


def log(lines):
    return "".join(f"D-{number}\t-0.25\t{line}\n" for number, line in reversed(list(enumerate(lines))))


@pytest.mark.parametrize("texts", [ENGLISH, CHINESE], ids=["en", "zh"])
@pytest.mark.parametrize("form", [log, "\n".join], ids=["log", "cut out"])
def test_joiners_bytes_and_escapes_are_read(cli, write, texts, form):
    output, reference = write("output", form(texts)), write("reference", "\n".join(texts.values()))
    # Words between spaces show a wrong space, which the default tokenisers would hide.
    for flags in ([], ["--tokenize", "none"]):
        scores = json.loads(cli("score", output, "--ref", reference, "--json", *flags).out)
        assert (scores["chrf"], scores["length_ratio"]) == (100, 1)
    compared = json.loads(cli("compare", reference, output, "--ref", reference, "--json").out)
    assert [system["bleu"] for system in compared["systems"]] == pytest.approx([100, 100])


def test_references_that_were_cut_out_of_the_log(cli, write):
    done = cli("score", write("log", log(ENGLISH)), "--ref", write("reference", "\n".join(ENGLISH)), "--json")
    assert json.loads(done.out)["bleu"] == pytest.approx(100)


@pytest.mark.parametrize("line", ["The ba@@ ker came ￭.", "面包@@ 师 ￭来 了 。"])
def test_subword_marks_beside_joiners_are_still_refused(cli, write, line):
    assert (
        "--post-process" in cli("score", write("log", log([line])), "--ref", write("reference", "Come.")).err
    )


def test_a_bullet_is_no_joiner(cli, write):
    with_bullets = write("output", "￭ one two three four\n￭five ￭ six seven eight\n")
    without = write("reference", "one two three four\nfive six seven eight\n")
    done = cli("score", with_bullets, "--ref", without, "--json")
    assert json.loads(done.out)["length_ratio"] == 10 / 8
