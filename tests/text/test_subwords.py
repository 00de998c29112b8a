import io
import pickle
from collections import Counter

import pytest
import sentencepiece
from hypothesis import given
from hypothesis import strategies as st
from subword_nmt import apply_bpe, learn_bpe

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.bpe_learning import learn_merges
from fairseq_syntax.text.escapes import escape, unescape
from fairseq_syntax.text.files import count_words, numbered_subwords, subword_lines
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import learn_subwords, load_subwords
from fairseq_syntax.trees.alignment import group_subwords
from tests.support import AWKWARD_WORDS, WORDS

TEXT = Counter(AWKWARD_WORDS * 3 + ["我们", "学习", "汉语", "我们", "学习", "abc", "abc", "cab"])


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("subwords")
    for name in ("ours.codes", "ours.model"):
        learn_subwords(TEXT, 70, folder / name)
    # A user's own model, with SentencePiece's default normalisation.
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=TEXT.elements(),
        model_prefix=folder / "default",
        vocab_size=70,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    return {path.name: load_subwords(path) for path in folder.iterdir() if path.suffix != ".vocab"}


@pytest.mark.parametrize("name", ["ours.codes", "ours.model", "default.model", None])
@given(rows=st.lists(st.lists(st.sampled_from([*TEXT, "</s>"]), max_size=5), min_size=1, max_size=5))
def test_numbering_distinct_words_gives_the_subwords_of_each_line(models, name, rows):
    model = models.get(name)
    lines = list(map(" ".join, rows))
    expected = [[*(model.encode(line.split()) if model else line.split()), "</s>"] for line in lines]
    ((lengths, subwords, places),) = numbered_subwords(lines, "</s>", model)
    assert lengths == list(map(len, expected))
    assert [subwords[place] for place in places] == sum(expected, [])
    assert len(subwords) == len(set(subwords))


@given(WORDS)
def test_escaping_is_reversible(word):
    assert unescape(escape(word)) == word


@pytest.mark.parametrize("name", ["ours.codes", "ours.model", "default.model"])
@given(words=st.lists(WORDS, min_size=1, max_size=6))
def test_every_word_has_subwords_and_none_is_a_control_symbol(models, name, words):
    subwords = models[name].split(words)
    line = " ".join(models[name].encode(words))
    assert all(subwords)
    assert line.split() == [subword for word in subwords for subword in word]
    assert not {"<unk>", "<pad>", "<s>", "</s>"} & set(line.split())
    assert list(map(tuple, group_subwords(words, line))) == subwords


@pytest.mark.parametrize("name", ["ours.codes", "ours.model"])
@given(words=st.lists(WORDS, max_size=6))
def test_decoding_undoes_encoding(models, name, words):
    assert models[name].decode(models[name].encode(words)) == words


@pytest.mark.parametrize("name", ["ours.codes", "ours.model"])
def test_each_awkward_word_comes_back(models, name):
    assert models[name].decode(models[name].encode(AWKWARD_WORDS)) == AWKWARD_WORDS


def test_words_are_found_in_the_output_of_plain_sentencepiece(models):
    words = ["我们", "，", "……", "学习"]
    subwords = models["default.model"].processor.encode(" ".join(words), out_type=str)
    assert ["".join(group) for group in group_subwords(words, " ".join(subwords))] == [
        "▁我们",
        "▁,",
        "▁......",
        "▁学习",
    ]


def stock_merges(counts, limit):
    codes = io.StringIO()
    learn_bpe.learn_bpe([f"{word} {count}" for word, count in counts.items()], codes, limit, is_dict=True)
    return [tuple(line.split(" ")) for line in codes.getvalue().splitlines()[1:]]


@given(st.dictionaries(st.text("abc中", min_size=2, max_size=7), st.integers(1, 9), min_size=1))
def test_merges_are_subword_nmts(counts):
    assert list(learn_merges(counts, 30)) == stock_merges(counts, 30)


def test_merges_and_subwords_are_subword_nmts_on_real_text(shared, tmp_path):
    counts = count_words([shared / "data/wmt/wmt19/zh-en/newstest2019.en"])
    assert list(learn_merges(counts, 1500)) == stock_merges(counts, 1500)
    learn_subwords(counts, 1500, tmp_path / "codes")
    stock = apply_bpe.BPE(io.StringIO((tmp_path / "codes").read_text()))
    assert load_subwords(tmp_path / "codes").encode(counts) == stock.segment_tokens(counts)


def test_whole_words_keep_the_most_frequent(tmp_path):
    learn_subwords(Counter({"我": 3, "<unk>": 2, "稀": 1}), 2, tmp_path / "zh.words")
    model = pickle.loads(pickle.dumps(load_subwords(tmp_path / "zh.words")))
    assert model.decode(model.encode(["我", "<unk>", "稀"])) == ["我", "<unk>", "<rare>"]


def test_a_vocabulary_smaller_than_the_character_set(tmp_path):
    with pytest.raises(InputError, match=r"subword size of 10: the text's characters alone need \d+"):
        learn_subwords(TEXT, 10, tmp_path / "zh.model")
    assert not list(tmp_path.iterdir())


def test_models_of_another_kind(write):
    with pytest.raises(InputError, match="text.codes, line 1: BPE codes have two symbols"):
        load_subwords(write("text.codes", "not a merge\n"))
    with pytest.raises(InputError, match="holds no BPE codes"):
        load_subwords(write("empty.codes", ""))
    with pytest.raises(InputError, match="not a SentencePiece model"):
        load_subwords(write("zh.model", "t h\n"))


def test_fastbpes_codes(write):
    model = load_subwords(write("codes", "l o 9\nlo w</w> 7\ne r</w> 5\n"))
    assert model.encode(["low", "lower"]) == ["low", "lo@@", "w@@", "er"]


RAW_LINES = ["我们学习汉语，也学 New York 的地图。", "We learn  it @@ well…", " 学习 汉语 ", "３．５万", ""]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"add_dummy_prefix": False, "split_by_whitespace": False},
        {"byte_fallback": True, "normalization_rule_name": "identity", "remove_extra_whitespaces": False},
    ],
)
def test_raw_text_is_encoded_and_decoded_as_sentencepiece_does(tmp_path, options):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(RAW_LINES[:3] * 5),
        model_prefix=tmp_path / "raw",
        model_type="bpe",
        vocab_size=330 if options.get("byte_fallback") else 70,
        hard_vocab_limit=False,
        minloglevel=2,
        **options,
    )
    stock = sentencepiece.SentencePieceProcessor(model_file=str(tmp_path / "raw.model"))
    model = pickle.loads(pickle.dumps(load_subwords(tmp_path / "raw.model", raw=True)))
    segmenter = Segmenter("zh", "none", full_width="ascii")
    expected = stock.encode(RAW_LINES, out_type=str)
    assert [model.encode(segmenter.split(line)) for line in RAW_LINES] == expected
    assert list(subword_lines(RAW_LINES, model.path, raw=True)) == list(map(" ".join, expected))
    for subwords in expected:
        assert segmenter.join(model.decode(subwords)) == stock.decode_pieces(subwords)
    assert "</s>" not in model.encode(["学</s>学"])


def test_raw_text_needs_sentencepiece(write):
    with pytest.raises(InputError, match="needs a SentencePiece model"):
        load_subwords(write("zh.codes", "a b\n"), raw=True)


def test_a_joint_model_has_the_merges_of_both_sides(write, cli, tmp_path):
    sides = write("zh", "我们 我们\n"), write("en", "we we\n")
    assert not cli("learn-subwords", *sides, "--out", tmp_path / "joint.codes").code
    assert load_subwords(tmp_path / "joint.codes").encode(["我们", "we"]) == ["我们", "we"]
