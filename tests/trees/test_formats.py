"""Dependency trees as other tools write them, multiword tokens, and files with faulty trees."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_syntax.errors import InputError
from fairseq_syntax.trees.conll import format_tree, read_treebank, read_trees
from fairseq_syntax.trees.corpus import CorpusFiles, clean_corpus, with_trees
from fairseq_syntax.trees.files import read_constituency_trees
from fairseq_syntax.trees.tree import Multiword, Tree, find_cycle, merge_words
from tests.support import conllu, trees


def table(*rows):
    """Rows with spaces for tabs."""
    return "".join(f"{row if row.startswith('#') else row.replace(' ', chr(9))}\n" for row in rows) + "\n"


def arcs(text):
    return [" ".join(row.split("\t")[i] for i in (1, 6, 7)) for row in text.splitlines() if row]


CAT = Tree(["小猫", "喝"], [2, 0], ["nsubj", "root"], [None, None], ["NN", "VV"])
FORMATS = {
    "CoreNLP": table("1 小猫 _ NN O 2 nsubj", "2 喝 _ VV O 0 root"),
    "CoNLL-2009": table(
        "1 小猫 小猫 小猫 NN NR _ _ 2 0 nsubj dep _ _ A0", "2 喝 喝 喝 VV VV _ _ 0 1 root dep Y 喝.01 _"
    ),
    "CoNLL-2009 from a parser": table(
        "1 小猫 _ _ _ NN _ _ -1 2 _ nsubj _ _", "2 喝 _ _ _ VV _ _ _ 0 _ root _ _"
    ),
    "CoNLL-U Plus": table(
        "# global.columns = ID FORM UPOS HEAD DEPREL", "1 小猫 NN 2 nsubj", "2 喝 VV 0 root"
    ),
    "ten columns in another order": table(
        "# global.columns = ID FORM XPOS DEPREL HEAD A B C D E",
        "1 小猫 NN nsubj 2 _ 0 x _ _",
        "2 喝 VV root 0 _ 1 x _ _",
    ),
    "all text quoted by a spreadsheet": table(
        '1 "小猫" "_" "NN" "_" "_" 2 "nsubj" "_" "_"', '2 "喝" "_" "VV" "_" "_" 0 "root" "_" "_"'
    ),
    "CoNLL-X with PHEAD": table("1 小猫 _ NN NN _ 2 nsubj 0 x", "2 喝 _ VV VV _ 0 root 1 x"),
}
BREAD = table(
    "1-2 du _ _ _ _ _ _ _ _",
    "1 de _ ADP _ _ 3 case _ _",
    "2 le _ DET _ _ 3 det _ _",
    "3 pain _ NOUN _ _ 0 root _ _",
)
JOHNS = table("1-2 John's _ _ _ _ _ _ _ _")[:-1] + conllu("John/3/nmod 's/1/case dog/0/root")


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gives_the_same_trees(write, name):
    text = FORMATS[name]
    again = text.partition("\n")[2] if text.startswith("#") else text
    assert list(read_trees(write("t", text + again))) == [CAT, CAT]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#1:1.[1] S(agent:NP(Head:Nab:小貓)|Head:VC2:喝)#。(PERIODCATEGORY)\n", "line 1: .*no known format"),
        ("(S (N a))\n", "line 1: brackets, where dependency trees are expected"),
        ("小猫喝牛奶\n", "line 1: .*no known format"),
        (table("1 a _ X _ _ 0"), "line 1: expected 8 or 10"),
        (table("1 a _ X _ _ 0 root _ _ _ _ _ _"), "line 1: expected 8 or 10"),
        (table("1 a _ X _ _ 0 root _ _", "2 b _ X _ 1 obj"), "line 2: 7 columns, unlike"),
        (table("# global.columns = ID FORM HEAD", "1 a 0 root"), "line 2: global.columns names 3"),
        (table("# global.columns = ID HEAD", "1 0"), "line 1: global.columns must"),
        (table("# global.columns = ID FORM", "1-2 du"), "line 2: this sentence has no word"),
        (BREAD.replace("1-2", "3-4"), "line 1: the range 3-4"),
        (table("1 a a - - - 0 root 31.0 -"), "line 1: an arc's probability in column 9"),
        (table("1 a a - - - 0 root #N/A -"), "line 1: an arc's probability in column 9"),
    ],
    ids=range(12),
)
def test_what_no_format_explains_is_refused(write, text, message):
    with pytest.raises(InputError, match=message):
        list(read_trees(write("t", text)))


def test_sinicas_notation_is_no_bracket_file_either(write):
    with pytest.raises(InputError, match="no known format"):
        list(read_constituency_trees(write("t", "#1:1.[1] S(Head:VC2:喝)#。(PERIODCATEGORY)\n")))


def test_a_spreadsheets_quotes_are_undone_and_no_others(write):
    rows = table('1 """" _ X _ _ 2 punct _ _', '2 "1,000" _ X _ _ 0 root _ _')
    saved = '"# text = ""1,000"' + "\t" * 9 + "\n" + rows
    assert next(read_trees(write("saved", saved))).words == ['"', "1,000"]
    assert next(read_trees(write("literal", rows))).words == ['""""', '"1,000"']


@pytest.mark.parametrize("unsure", ["0.31", "0,31", "3e-05", "3.1E-01", "0"])
def test_ddparsers_probability_is_the_confidence(cli, write, unsure):
    rows = [
        "1 小猫 小猫 - - - 2 nsubj 0.99 -",
        "2 喝 喝 - - - 0 root 1.0 -",
        f"3 奶 奶 - - - 2 obj {unsure} -",
    ]
    done = cli("project", "--trees", write("t", table(*rows)), "--subwords", write("s", "小@@ 猫 喝 奶\n"))
    assert arcs(done.out) == ["小@@ 2 subword", "猫 3 nsubj", "喝 0 root", "奶 _ _"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("du pain", ["du 2 case", "pain 0 root"]),
        ("▁d u ▁pain", ["▁d 2 subword", "u 3 case", "▁pain 0 root"]),
        ("de le pain", ["de 3 case", "le 3 det", "pain 0 root"]),
    ],
)
def test_a_multiword_token_carries_the_arcs_of_its_head_word(cli, write, line, expected):
    assert arcs(cli("project", "--trees", write("t", BREAD), "--subwords", write("s", line)).out) == expected


@pytest.mark.parametrize(
    ("tree", "line"),
    [(BREAD, "du pain"), (BREAD, "de le pain"), (JOHNS, "John's dog"), (JOHNS, "John 's dog")],
)
def test_a_corpus_gets_the_reading_that_its_text_has(write, tree, line):
    ((_, _, found),) = with_trees(iter([(line, "x")]), "text", write("t", tree))
    assert (found.words, found.multiwords, found.heads[-1]) == (line.split(), (), 0)


def test_clean_keeps_the_surface_token_and_refuses_a_tree_too_many(write, tmp_path):
    corpus = CorpusFiles(write("fr", "du pain\n"), write("en", "some bread\n"), write("t", BREAD))
    out = CorpusFiles(*(tmp_path / f"out.{name}" for name in ("fr", "en", "conllu")))
    clean_corpus(corpus, out)
    assert arcs(out.trees.read_text()) == ["du 2 case", "pain 0 root"]
    with pytest.raises(InputError, match="2 trees in .* but 1 sentences"):
        clean_corpus(corpus._replace(trees=write("two", BREAD * 2)), out)


def test_a_treebank_is_read_as_tokenisers_split_text(write):
    path = write("t", BREAD + JOHNS)
    assert [tree.words for tree in read_treebank(path)] == [["du", "pain"], ["John", "'s", "dog"]]
    assert "".join(map(format_tree, read_trees(path))) == BREAD + JOHNS


def test_the_head_word_is_the_one_nearest_to_the_root(write):
    (tree,) = read_trees(write("t", conllu("me/2/iobj lo/4/obj ya/2/advmod da/0/root")))
    merged = merge_words(tree, [Multiword(0, 2, "melo")])
    assert (merged.heads, merged.labels) == ([3, 1, 0], ["obj", "advmod", "root"])


@given(trees(), st.data())
def test_merging_words_never_makes_a_cycle(tree, data):
    for word in data.draw(st.sets(st.integers(0, len(tree) - 1), max_size=2)):
        tree.heads[word] = tree.heads[word] and None
    start = data.draw(st.integers(0, len(tree) - 1))
    merged = merge_words(tree, [Multiword(start, data.draw(st.integers(start + 1, len(tree))), "token")])
    assert (find_cycle(merged.heads), merged.heads.count(0)) == ([], 1)


FAULTY = {
    read_trees: (conllu("a/0/x", "b/1/x", "c/0/x", "d/5/x", "e/0/x"), [3, 7], ["a", "c", "e"]),
    read_constituency_trees: (
        "(S (N a))\n(S (N b)\n(S (N c))\n(S\n  (NP (N d)))\n  (VP (V d))\n)\n(S (N e))\n(S (N f)\n",
        [2, 7, 9],
        ["a", "c", "e"],
    ),
}


@pytest.mark.parametrize("read", FAULTY)
def test_faulty_trees_are_listed_at_once_or_skipped_and_counted(write, caplog, read):
    text, lines, sound = FAULTY[read]
    path = write("bank", text)
    passed_on = []
    with pytest.raises(InputError, match="skip_bad_trees") as refusal:
        passed_on.extend(read(path))
    assert [line for line in range(12) if f"bank, line {line}:" in str(refusal.value)] == lines
    assert len(passed_on) == 1
    assert [tree.words[0] for tree in read(path, skip_bad=True)] == sound
    assert f"skipped {len(lines)} of {len(lines) + 3} trees" in caplog.text


def test_skipping_does_not_hide_a_file_of_faults_alone(write):
    with pytest.raises(InputError, match="2 of 2 trees"):
        list(read_trees(write("t", conllu("a/1/x", "b/1/x")), skip_bad=True))
    with pytest.raises(InputError, match="more than 200 faulty trees"):
        list(read_trees(write("t", conllu("a/1/x") * 5000)))


@pytest.mark.parametrize(
    ("predicted", "gold", "options", "expected"),
    [
        # Two of four predicted and three gold words are aligned.
        (
            conllu("小/2/amod 猫/3/nsubj 喝/0/root 奶/3/obj"),
            conllu("小猫/2/nsubj 喝/0/root 奶/2/obj"),
            [],
            [57.14] * 3,
        ),
        # An aligned word whose head is not aligned is wrong.
        (conllu("猫/3/nsubj 喝/3/x 光/0/root"), conllu("猫/2/nsubj 喝光/0/root"), [], [40, 0, 0]),
        (conllu("du/2/case pain/0/root"), BREAD, [], [40, 40, 40]),
        (conllu("de/3/case le/3/x pain/0/root"), BREAD, [], [100, 100, 66.67]),
        (conllu("小/2/amod 猫/3/nsubj 喝/0/root"), conllu("小猫/_/_ 喝/0/root"), [], [100] * 3),
        (conllu("喝/0/root …/1/x …/1/x"), conllu("喝/0/root ……/1/punct"), ["--no-punctuation"], [100] * 3),
    ],
    ids=range(6),
)
def test_other_word_boundaries_give_f1_on_aligned_words(cli, write, predicted, gold, options, expected):
    done = cli(
        "score-trees", write("p", predicted), "--gold", write("g", gold), "--json", "--relations", *options
    )
    assert [round(json.loads(done.out)[key], 2) for key in ("words_f1", "uas", "las")] == expected
