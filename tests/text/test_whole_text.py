"""Text to subwords and back, with nothing unknown and nothing changed."""

from collections import Counter
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from subword_nmt.apply_bpe import BPE

from fairseq_syntax.text.fallback import Fallback
from fairseq_syntax.text.joiners import without_joiners
from fairseq_syntax.text.lines import read_lines, squeeze
from fairseq_syntax.text.moses_scripts import as_in_dictionary, truecase
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import learn_subwords, load_subwords
from fairseq_syntax.trees.alignment import align
from fairseq_syntax.trees.tree import Tree

PUNCTUATED = [
    "“Close the door!” she said. “It’s cold.”",
    "We don’t know Li’s plan, or the ‘boys’ club’.",
    "The talk starts at 10:30.",
    "The R&D team uses an I/O card.",
    "Please visit https://example.org/help.",
]
AWKWARD = [*"￭￮@▁<>&;#.,'’\"“”-我们é1 ", "@@", "<0xE4>", "<unk>", "&#64;", "DOTMULTI", "￮0", "the", " "]
LINES = st.lists(st.sampled_from(AWKWARD) | st.characters(codec="utf-8"), max_size=16).map("".join)


@pytest.fixture(scope="module", params=[".codes", ".model"])
def subwords(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("subwords") / f"any{request.param}"
    learn_subwords(Counter(("the ￭, ￭. <0xE4> 我们 é " * 3 + "猫").split()), 40, path, any_text=True)
    return load_subwords(path)


@settings(max_examples=500)
@given(
    LINES,
    st.sampled_from([("en", "reversible"), ("zh", "reversible"), ("fr", "reversible"), ("en", "spaces")]),
)
def test_any_line_comes_back_from_known_subwords(subwords, line, language):
    segmenter = Segmenter(*language, full_width="words")
    encoded = subwords.encode(segmenter.split(line))
    assert set(encoded) <= set(subwords.all_subwords())
    assert segmenter.join(subwords.decode(" ".join(encoded).split())) == squeeze(line)


def test_real_references_come_back(shared, subwords):
    for path in (*shared.glob("data/wmt/wmt22/zh-en/*.ref.A.en"), *shared.glob("data/wmt/wmt22/zh-en/*.zh")):
        segmenter = Segmenter(path.suffix[1:], "reversible", full_width="words")
        lines = list(map(squeeze, read_lines(path)))
        assert [segmenter.join(subwords.decode(subwords.encode(segmenter.split(x)))) for x in lines] == lines


def test_joiners_keep_the_words_and_stand_on_punctuation():
    english = Segmenter("en", "reversible")
    assert english.split("(Well), no.") == ["(￭", "Well", "￭)", "￭,", "no", "￭."]
    assert Segmenter("zh", "reversible").split("我们 学习New York。") == [
        "我们",
        "￭学习",
        "New",
        "York",
        "。",
    ]
    for line in PUNCTUATED:
        assert list(map(without_joiners, english.split(line))) == english.unmarked().split(line)
    assert english.join(["a￭", "￭b", "￭", "c", "d￭"]) == "abc d"


@pytest.mark.parametrize("line", PUNCTUATED)
def test_moses_puts_punctuation_back(line):
    moses = Segmenter("en", "moses")
    assert moses.join(moses.split(line)) == line


def test_moses_keeps_other_languages_marks():
    for lang, line in [("de", "Er sagte „ja“ und ging."), ("fr", "Il dit qu’il aime l’eau.")]:
        moses = Segmenter(lang, "moses")
        assert moses.join(moses.split(line)) == line


def test_the_dictionary_shows_what_moses_scripts_did(write):
    moses = Segmenter("en", "moses")
    assert as_in_dictionary(moses, write("plain", "the 100\nThe 9\n's 5\n")) == moses
    assert as_in_dictionary(moses, write("ours", "the 100\n￭. 9\n")).tool == "reversible"
    found = as_in_dictionary(moses, write("scripts", "the 100\n&apos;s 5\n@-@ 3\n"))
    line, words = (
        'He said "well-known" of Li\'s.',
        ["said", "&quot;", "well", "@-@", "known", "&quot;", "of", "Li", "&apos;s", "."],
    )
    assert found.split(line) == ["He", *words]
    assert found.join(["he", *words]) == line
    codes = load_subwords(write("codes", "#version: 0.2\nh e</w>\nL i</w>\n"))
    assert [truecase(own, codes) for own in (['"', "He"], ["Li", "He"], ["I"])] == [
        ['"', "he"],
        ["Li", "He"],
        ["I"],
    ]


@given(
    st.sets(
        st.sampled_from(
            ["".join(p) + m for n in (1, 2, 3) for p in product("ab", repeat=n) for m in ("", "@@")]
        )
    ),
    st.text("ab", min_size=1, max_size=6),
)
def test_the_fallback_finds_the_shortest_known_spelling(vocabulary, word):
    cuts = product(["", "@@ "], repeat=len(word) - 1)
    spellings = ["".join(map("".join, zip(word, [*cut, ""], strict=True))).split() for cut in cuts]
    known = [spelling for spelling in spellings if vocabulary.issuperset(spelling)]
    found = Fallback(vocabulary, "@@")([word])
    assert found in spellings
    if known:
        assert found in known and len(found) == min(map(len, known))


def test_only_a_source_takes_a_character_from_another_place_in_the_word():
    assert Fallback(["猫", "粮"], "@@", twins=True)(["猫@@", "粮"]) == ["猫", "粮"]
    assert Fallback(["猫", "粮"], "@@")(["猫@@", "粮"]) == ["猫@@", "粮"]


def test_bytes_keep_their_words_tree(subwords):
    words = ["the", "狗粮", "Zoë"]
    groups = subwords.split(words)
    assert [tuple(group) for group in align(Tree.unparsed(words), subwords.encode(words)).subwords] == groups


def test_subword_nmt_reads_codes_with_a_vocabulary(tmp_path):
    learn_subwords(Counter({"the": 5, "then": 3}), 10, tmp_path / "codes", any_text=True)
    with (tmp_path / "codes").open() as codes:
        assert BPE(codes).segment("the then") == "the then"
