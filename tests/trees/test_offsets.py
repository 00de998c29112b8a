"""Projection by character offsets, for subwords that cross word boundaries."""

import gzip
import io
import json
import random
from itertools import accumulate, pairwise

import pytest
import sentencepiece
from hypothesis import given
from hypothesis import strategies as st

from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.trees.alignment import align
from fairseq_syntax.trees.conll import read_trees, write_trees
from fairseq_syntax.trees.constituency import binarize, project_phrases, unbinarize
from fairseq_syntax.trees.projection import project
from fairseq_syntax.trees.tree import Tree, find_cycle
from tests.support import conllu, phrase_trees, trees

WORDS = st.text("我们的书，", min_size=1, max_size=3)


@pytest.fixture
def projected(cli, write):
    def run(tree_file, lines):
        return cli("project", "--trees", write("trees", tree_file), "--subwords", write("subwords", lines))

    return run


def arcs(text):
    rows = (row.split("\t") for row in text.splitlines() if row)
    return " ".join(f"{row[1]}/{row[6]}/{row[7]}" for row in rows)


def cut(data, words, at_word_ends=False):
    """The words' characters in random subwords, as SentencePiece writes them, and where each ends."""
    text = "".join(words)
    ends = data.draw(st.sets(st.integers(1, len(text)))) | {len(text)}
    ends = sorted(ends | set(accumulate(map(len, words))) if at_word_ends else ends)
    first, *others = (text[start:end] for start, end in pairwise([0, *ends]))
    return [f"▁{first}", *others], ends


@pytest.mark.parametrize(
    ("sentence", "line", "expected"),
    [
        ("我/3/nmod 的/1/case 书/0/root", "▁ 我的 书", "▁/2/subword 我的/3/nmod 书/0/root"),
        ("在/2/case 中国/0/root", "▁在中 国", "▁在中/2/case 国/0/root"),
        ("来/0/root ，/4/punct 我/4/nsubj 走/1/conj", "▁来 ,我 走", "▁来/0/root ,我/3/nsubj 走/1/conj"),
        ("好/0/root ……/1/punct", "▁好... ...", "▁好.../0/root .../1/punct"),
        ("好/0/root \ufffd/1/dep 吗/1/aux", "▁好 ▁ 吗", "▁好/0/root ▁/3/subword 吗/1/aux"),
        ("\ufffd/0/root 好/1/dep 吗/2/aux", "▁好 吗", "▁好/0/root 吗/1/aux"),
        ("Ｅ\u0301/2/dep ㈱/0/root", "▁É( 株)", "▁É(/2/dep 株)/0/root"),
        ("吃/0/root 饕餮/1/obj 吧/1/aux", "▁吃 <unk> 吧", "▁吃/0/root <unk>/1/obj 吧/1/aux"),
        (
            "吃/0/root 餮/1/obj",
            "▁吃 <0xE9> <0xA4> <0xAE>",
            "▁吃/0/root <0xE9>/3/subword <0xA4>/4/subword <0xAE>/1/obj",
        ),
        ("do/3/aux n't/3/advmod go/0/root", "don '@@ t go", "don/4/aux '@@/3/subword t/4/advmod go/0/root"),
    ],
    ids=range(10),
)
def test_a_word_goes_to_the_subword_with_its_last_character(projected, sentence, line, expected):
    done = projected(conllu(sentence), line)
    assert arcs(done.out) == expected
    assert "1 of 1 sentences by character offsets" in done.err


def test_a_shared_subword_stands_in_the_phrases_of_its_main_word(projected):
    tree = "(IP (NP (DNP (NP (PN 我们)) (DEG 的)) (NP (NN 猫))) (VP (VV 走) (AS 了)) (PU 。))"
    assert projected(tree, "▁我们的 猫 走 了。").out == (
        "(TOP (IP (NP (DNP (PN ▁我们的)) (NP (NN 猫))) (VP (VV 走) (AS 了。))))\n"
    )


@given(trees(WORDS), st.data(), st.sampled_from(["next", "last"]))
def test_any_subwords_give_a_tree_of_the_words_own_arcs(tree, data, attach):
    subwords, ends = cut(data, tree.words)
    found = project(*align(tree, subwords)[:2], attach)
    assert (found.words, found.heads.count(0), find_cycle(found.heads)) == (subwords, 1, [])
    word_ends = accumulate(map(len, tree.words))
    holder = [0, *(1 + sum(end < word_end for end in ends) for word_end in word_ends)]
    given_arcs = {
        (holder[word], holder[head], label, confidence)
        for word, (head, label, confidence) in enumerate(
            zip(tree.heads, tree.labels, tree.confidences, strict=True), 1
        )
    }
    for subword, arc in enumerate(zip(found.heads, found.labels, found.confidences, strict=True), 1):
        assert (subword, *arc) in given_arcs if subword in holder else arc[1] == "subword"


@given(trees(WORDS) | phrase_trees(), st.data())
def test_where_no_boundary_is_crossed_the_tree_is_unchanged(tree, data):
    subwords, _ = cut(data, tree.words, at_word_ends=True)
    found = align(tree, subwords)
    assert found.tree == tree
    assert ["".join(group).lstrip("▁") for group in found.subwords] == tree.words


@given(phrase_trees(), st.data())
def test_any_subwords_give_nested_phrases_with_no_new_label(tree, data):
    subwords, _ = cut(data, tree.words)
    found = project_phrases(*align(tree, subwords)[:2])
    assert found.words == subwords
    assert unbinarize(found.words, found.tags, binarize(found)) == found
    assert set(found.labels) <= set(tree.labels)


@given(trees(WORDS), st.data())
def test_an_unknown_subword_never_moves_an_arc(tree, data):
    subwords, _ = cut(data, tree.words)
    hidden = [data.draw(st.sampled_from([subword, "<unk>"])) for subword in subwords]
    found = align(tree, hidden)
    assert project(*found[:2]).heads in (project(*align(tree, subwords)[:2]).heads, [None] * len(hidden))


def test_what_cannot_be_projected_keeps_its_place_and_is_counted(projected):
    sentences = ["饕餮/0/root 饕/1/obj", "\ufffd/0/root", "“/2/punct 好/0/root", "走/0/root", "\u200b/0/root"]
    done = projected(conllu(*sentences), '▁ <unk> <unk>\n\n▁" 好\n\n▁走\n\n')
    assert (done.code, arcs(done.out)) == (0, '▁/_/_ <unk>/_/_ <unk>/_/_ ▁"/_/_ 好/_/_ ▁走/0/root')
    assert "4 of the trees could not be projected" in done.err


@pytest.mark.parametrize("line", ["▁他的 书", "▁我的", "▁我的 书 吗", "▁他 <unk> 书", "我 的 书 。"])
def test_another_sentence_still_stops_with_both_versions(projected, line):
    done = projected(conllu("我/3/nmod 的/1/case 书/0/root"), line)
    assert (done.code, done.out) == (1, "")
    assert "'我 的 书'" in done.err and repr(line) in done.err


@pytest.mark.slow
def test_news_commentary_under_a_joined_sentencepiece_model(shared, projected, tmp_path):
    with gzip.open(shared / "data/parallel/news-commentary-10k/train_10k.jsonl.gz", "rt") as stream:
        pairs = [json.loads(line) for line in stream][:2000]
    model = io.BytesIO()
    sides = (pair[lang] for pair in pairs for lang in ("zh", "en"))
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=sides, model_writer=model, model_type="bpe", vocab_size=6000, minloglevel=2
    )
    encoder = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    lines = [" ".join(encoder.encode(pair["zh"], out_type=str)) for pair in pairs]
    chance = random.Random(1)
    bank = []
    for words in filter(None, (Segmenter("zh", "rjieba").split(pair["zh"]) for pair in pairs)):
        heads = [chance.randint(1, word) if word else 0 for word in range(len(words))]
        bank.append(Tree(words, heads, ["dep"] * len(words), [None] * len(words), [None] * len(words)))
    write_trees(tmp_path / "words", bank)
    done = projected((tmp_path / "words").read_bytes(), "\n".join(lines))
    (tmp_path / "out").write_text(done.out)
    found = list(read_trees(tmp_path / "out"))
    assert [tree.words for tree in found] == [line.split() for line in lines if line]
    assert all(tree.heads.count(0) == 1 and None not in tree.heads for tree in found)
    assert "by character offsets" in done.err
