import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_syntax.errors import InputError
from fairseq_syntax.trees.attachment_scores import attachment_scores, paired_trees
from fairseq_syntax.trees.conll import format_tree, read_trees, write_trees
from tests.support import conllu, trees

FULL = """# text = a comment
1-2\tdon't\t_\t_\t_\t_\t_\t_\t_\t_
1\t10 000\t_\tNUM\t_\t_\t2\tnummod\t_\tSpaceAfter=No|HeadProb=0.5
2\t_\t_\tSYM\t_\t_\t0\troot\t_\t_
2.1\tghost\t_\t_\t_\t_\t_\t_\t2:conj\t_
3\t#\t_\t_\tPU\t_\t_\t_\t_\t_


# a block of comments alone

1\t好\t_\tVA\t_\t_\t-1\tnone\t_\t_"""


def test_everything_that_conllu_may_hold(write):
    first, second = read_trees(write("t", FULL))
    assert first.words == ["10 000", "_", "#"]
    assert first.heads == [2, 0, None]
    assert first.confidences == [0.5, None, None]
    assert first.tags == ["NUM", "SYM", "PU"]
    assert (second.heads, second.labels, second.line) == ([None], [None], 11)


@pytest.mark.parametrize("extra", ["", "\t_\t_", "\t2\tSBJ"])
def test_conll_x(write, extra):
    (tree,) = read_trees(
        write("t", f"1\t我\t我\tPN\tPN\t_\t2\tSBJ{extra}\r\n2\t来\t来\tVV\tVV\t_\t0\tROOT{extra}\r\n")
    )
    assert (tree.words, tree.heads, tree.labels) == (["我", "来"], [2, 0], ["SBJ", "ROOT"])


@given(st.lists(trees(), max_size=3))
def test_reading_undoes_writing(tmp_path_factory, written):
    write_trees(path := tmp_path_factory.getbasetemp() / "written.conllu", written)
    assert list(read_trees(path)) == written


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (conllu("a/0/x b/3/x c/2/x"), "line 4: the heads of words .* form a cycle"),
        (conllu("a/1/x"), "line 3: .* cycle"),
        (conllu("a/0/x b/7/x"), "line 4: head 7 is out of range"),
        (conllu("a/0/x b/one/x"), "line 4: HEAD must be"),
        (conllu("a/0/x b/1/x").replace("2\tb", "3\tb"), "line 4: IDs are out of order"),
        (conllu("a/0/x").replace("\t", " "), r"line 3: .*spaces do not separate columns"),
        (conllu("a/0/x").replace("_\n", "HeadProb=nan\n"), "line 3: HeadProb must be"),
        ("# comment\n" * 20_000, "line 3: .* limit"),
    ],
    ids=range(8),
)
def test_a_bad_tree_names_the_file_and_the_line(write, text, message):
    with pytest.raises(InputError, match=f"bank.conllu, {message}"):
        list(read_trees(write("bank.conllu", conllu("fine/0/root") + text)))


def test_scores_leave_out_unannotated_words_and_punctuation_if_asked(write):
    gold = write("gold", conllu("我/2/nsubj 吃/0/root 了/_/_ 饭/2/obj 。/2/punct"))
    predicted = write("predicted", conllu("我/2/obj 吃/0/root 了/1/aux 饭/2/obj 。/4/punct"))
    scores = attachment_scores(paired_trees(predicted, gold))
    assert (scores.uas, scores.las, scores.words) == (75, 50, 4)
    scores = attachment_scores(paired_trees(predicted, gold), punctuation=False)
    assert (scores.uas, scores.las) == (100, pytest.approx(200 / 3))


@pytest.mark.parametrize(
    ("other", "message"), [(["乙/0/root"], "(?s)words differ.*乙.*甲"), ([], "0 trees in .*, but 1")]
)
def test_scores_need_the_same_words(write, other, message):
    with pytest.raises(InputError, match=message):
        attachment_scores(
            paired_trees(write("predicted", conllu(*other)), write("gold", conllu("甲/0/root")))
        )


def test_a_dropped_arc_is_written_as_an_underscore(write):
    assert format_tree(next(read_trees(write("t", conllu("a/-1/x"))))) == "1\ta\t_\tX\t_\t_\t_\t_\t_\t_\n\n"
