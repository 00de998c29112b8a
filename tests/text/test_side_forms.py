"""What is not one sentence a line is never read as sentences, by a corpus's reader or a test set's."""

import json

import pytest

from tests.text.test_corpus import tmx, zipped

ZH = ["面包师开了店门。", "两条船离开了港口。", "她把号码写在手上。"]
EN = ["The baker opened the shop.", "Two boats left the harbour.", "She wrote the number on her hand."]
OTHER_EN = ["A shop was opened by someone.", "A pair of ships sailed out.", "She noted it on her palm."]
RECORDS = [{"zh": zh, "en": en} for zh, en in zip(ZH, EN, strict=True)]


def rows(*columns, between="\t"):
    return "".join(between.join(row) + "\n" for row in zip(*columns, strict=True))


IDS = ["doc1-1", "doc1-2", "doc2-1"]
JSON_LINES = "".join(json.dumps({"translation": record}, ensure_ascii=False) + "\n" for record in RECORDS)
ONE_FILE = {
    "set.jsonl": JSON_LINES,
    "json-lines.txt": JSON_LINES,
    "set.json": json.dumps(RECORDS, indent=1),
    "set.tsv": rows(ZH, EN),
    "set.txt": rows(ZH, EN),
    "set.csv": "English,Chinese\n" + rows(EN, ZH, between=","),
    "set.tmx": tmx(RECORDS),
    "two.zip": zipped({"a.zh": rows(ZH), "a.en": rows(EN)}),
    "one.zip": zipped({"a.jsonl": JSON_LINES}),
}


@pytest.fixture
def extract(cli, tmp_path):
    def sides(*arguments):
        done = cli("extract", *arguments, "--out", tmp_path / "out")
        return done.err if done.code else [(tmp_path / f"out.{lang}").read_text() for lang in ("zh", "en")]

    return sides


@pytest.fixture
def bleu(cli):
    def score(output, *arguments):
        done = cli("score", output, "--json", "--ref", *arguments)
        return done.err if done.code else round(json.loads(done.out)["bleu"], 2)

    return score


@pytest.mark.parametrize("name", ONE_FILE)
def test_a_corpus_in_one_file_serves_as_references(write, extract, bleu, name):
    both = write(name, ONE_FILE[name])
    assert extract(both) == [rows(ZH), rows(EN)]
    assert bleu(write("en", rows(EN)), both) == 100


def test_the_languages_choose_the_side_to_score_against(write, bleu):
    output, both = write("zh", rows(ZH)), write("set.jsonl", JSON_LINES)
    assert "set.jsonl is the reference (-s and -t)" in bleu(output, both)
    assert bleu(output, both, "-s", "en", "-t", "zh") == 100


def test_a_test_set_that_needs_a_setting_is_sent_to_extract(write, extract, bleu):
    both = write("set.jsonl", JSON_LINES.replace('"zh"', '"src"'))
    said = bleu(write("en", rows(EN)), both)
    assert "line 1: no key 'zh' in this JSON, which has translation.src, translation.en" in said
    assert "`fairseq-syntax extract` with --keys" in said
    assert extract(both, "--keys", "src", "en") == [rows(ZH), rows(EN)]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("en.json", json.dumps(EN), "en.json is JSON"),
        ("en", json.dumps(EN, indent=1), "en, line 1: this is JSON"),
        (
            "en",
            "\n" + json.dumps({"text": dict(zip(IDS, EN, strict=True))}, indent=1),
            "line 2: this is JSON",
        ),
        ("en", "".join(json.dumps({"text": text}) + "\n" for text in EN), "line 1: this is JSON"),
        ("en", rows(EN, OTHER_EN), "line 1: this has columns between tabs"),
        ("en", rows(["news"] * 3, EN), "line 1: this has columns between tabs"),
        ("en", rows(IDS, EN, between=" ||| "), "line 1: this has columns between |||"),
        ("en.csv", rows(IDS, EN, between=","), "line 1: this is CSV"),
        ("en.tmx", tmx({"en": text} for text in EN), "en.tmx is TMX"),
    ],
    ids=range(9),
)
def test_another_form_in_place_of_one_side_stops(cli, write, extract, bleu, name, content, cause):
    side, plain = write(name, content), write("plain", rows(EN))
    assert cause in extract(write("zh", rows(ZH)), side)
    assert cause in bleu(side, plain)
    assert cause in cli("segment", "--lang", "en", "--input", side).err
    assert name in bleu(plain, side)


@pytest.mark.parametrize(
    "lines",
    [
        ["[Music] Hello.", "[1] A note.", "[2] Another."],
        ["{\\an8}Hello.", '{"a": 1} is JSON.', "Fine."],
        ['{"a": 1} is JSON.', "So is this.", "Fine."],
        ["A stray\ttab.", "None.", "\tIndented.\t"],
        ["We\tgo\t.", "It\tis\tlate\t.", "Go\t!"],
    ],
)
def test_sentences_that_only_resemble_another_form_stay(write, extract, lines):
    assert extract(write("zh", rows(ZH)), write("en", rows(lines)))[1] == rows(
        [" ".join(line.split()) for line in lines]
    )


def test_ids_before_a_tab_are_dropped(cli, write, extract, bleu):
    zh, en, plain = write("zh", rows(IDS, ZH)), write("en", rows(IDS, EN) + "\n"), write("plain", rows(EN))
    assert extract(zh, en) == extract(zh, plain) == [rows(ZH), rows(EN)]
    assert bleu(plain, en) == bleu(en, en) == 100
    assert cli("segment", "--lang", "en", "--segmenter", "spaces", "--input", en).out == rows(EN) + "\n"


def test_ids_that_differ_or_match_nothing_stop(write, extract, bleu):
    order = [0, 2, 1]
    shuffled = write("shuffled", rows([IDS[line] for line in order], [EN[line] for line in order]))
    cause = "line 2: the id before the tab is 'doc1-2', but 'doc2-1' in"
    assert cause in extract(write("zh", rows(IDS, ZH)), shuffled)
    assert cause in bleu(write("en", rows(IDS, EN)), shuffled)
    assert "drop the ids with `cut -f 2`" in bleu(shuffled, write("plain", rows(EN)))


def test_references_between_tabs(write, bleu):
    output = write("output", rows([EN[0], OTHER_EN[1], EN[2]]))
    references = write("refs.tsv", rows(EN[:2], OTHER_EN[:2]) + EN[2])
    assert "between tabs, not one sentence a line. If they are references, say how many (--refs-per" in bleu(
        output, references
    )
    assert bleu(output, references, "--refs-per-segment", 2) == 100
    quoted = write("quoted", rows(*([f'"{text}"' for text in texts] for texts in (EN, OTHER_EN))))
    assert bleu(output, quoted, "--refs-per-segment", 2) == 100
    three = write("three", rows(EN, EN, EN))
    assert "line 1: 3 references between tabs, not 2" in bleu(output, three, "--refs-per-segment", 2)
