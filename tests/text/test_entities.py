"""HTML entities in raw text are decoded, and Moses's escapes never reach a tokeniser or a parser."""

import json

import pytest

from fairseq_syntax.text.corpus import read_corpus
from fairseq_syntax.text.entities import without_entities
from fairseq_syntax.text.segmenters import Segmenter

ESCAPED = "The baker didn &apos;t say &quot; hello &quot; to the miller &apos;s son ."
PLAIN = "The baker didn't say \"hello\" to the miller's son."


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("The miller&apos;s son didn&#39;t come.", "The miller's son didn't come."),
        ("Smith &amp; Sons said &quot;no&quot;.", 'Smith & Sons said "no".'),
        ("It&#x2019;s a caf&eacute;&nbsp;&mdash; 3 &lt; 4.", "It’s a café — 3 < 4."),
        ("He said &amp;quot;go&amp;quot;.&#10;Now.", 'He said "go". Now.'),
        ("他说&ldquo;好&rdquo;。", "他说“好”。"),
    ],
)
def test_entities_in_raw_text_are_decoded(write, written, meant):
    files = write("zh", "好。\n走。\n"), write("en", f"Good.\n{written}\n")
    assert list(read_corpus(files, ("zh", "xx"))) == [("好。", "Good."), ("走。", meant)]


@pytest.mark.parametrize(
    "line",
    [
        "They cut R&D; then came a Q&A; AT&T won.",
        "See http://example.org/?a=1&copy=2&lt=3.",
        "In HTML, write &nbsp; for a space.",
        "Write &amp; for an ampersand.",
        "Here &lt; stands for <.",
        "<b>AT&amp;T</b> is bold.",
        "实体&gt;表示大于号。",
    ],
)
def test_text_that_means_its_entities_keeps_them(line):
    assert list(without_entities(["Good.", line], "text")) == ["Good.", line]
    assert Segmenter("en", "moses").normalize(line) == line


@pytest.mark.parametrize(
    "lines", [[ESCAPED, "Salt &amp; oil ."], ["他 说 &quot; 好 &quot; 。", "盐 &amp; 油 。"]]
)
def test_tokenised_text_keeps_its_escapes_for_its_own_subwords(lines):
    assert list(without_entities(lines, "text")) == lines
    for tool in ("spaces", "none"):
        assert " ".join(Segmenter("en", tool).split(lines[0])) == lines[0]


@pytest.mark.parametrize(
    ("lang", "tool", "escaped", "plain"),
    [
        ("en", "moses", ESCAPED, PLAIN),
        ("en", "reversible", ESCAPED, PLAIN),
        ("en", "moses", "A well @-@ known &#91; old &#93; firm .", "A well-known [old] firm."),
        ("en", "moses", "Salt &amp; oil .", "Salt & oil."),
        ("fr", "moses", "C&apos; est l&apos; eau .", "C'est l'eau."),
        ("zh", "rjieba", "他 说 &quot; 好 &quot; 。", '他 说 " 好 " 。'),
    ],
)
def test_an_escaped_line_is_split_and_parsed_as_its_plain_text(lang, tool, escaped, plain):
    segmenter = Segmenter(lang, tool)
    assert segmenter.split(escaped) == segmenter.split(plain)
    assert segmenter.unsegmented().split(escaped) == [plain]


def test_a_source_with_trees_stays_as_they_spell_it(write):
    files = write("zh", "盐&amp;油。\n"), write("en", "Salt &amp; oil.\n")
    assert list(read_corpus(files, ("zh", "en"), source_has_trees=True)) == [("盐&amp;油。", "Salt & oil.")]


def test_score_decodes_raw_references_unless_forced(cli, write):
    output, reference = write("output", PLAIN), write("reference", PLAIN.replace("'", "&apos;"))
    done = cli("score", output, "--ref", reference, "--json")
    assert json.loads(done.out)["chrf"] == 100 and "decoded HTML entities in 1 lines" in done.err
    assert json.loads(cli("score", output, "--ref", reference, "--json", "--force").out)["chrf"] < 100
