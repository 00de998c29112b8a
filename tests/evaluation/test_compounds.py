import json

import pytest

from fairseq_syntax.errors import InputError
from fairseq_syntax.evaluation.compounds import is_right, read_compounds, read_lexicon

LEXICON = (
    "the\t/\nevery\t每/所有\nred\t红\ncat\t狗\nfed\t喂\nliked\t喜欢/\nunder\t下\ncat\t猫/喵\n"
    "mod0\t他喜欢的\nmod2\t地上\n"
)


@pytest.fixture
def score(cli, write):
    def run(compounds, translations, *options):
        files = "--compounds", write("compounds", compounds), "--lexicon", write("lexicon", LEXICON)
        return cli("score-compounds", write("hyp", translations), *files, *options)

    return run


@pytest.mark.parametrize(
    ("compound", "translation", "right"),
    [
        ("the cat", "一只 猫", True),
        ("the cat", "一只 狗", False),  # The later entry counts.
        ("every red cat", "所 有 红@@ 色 的 喵", True),
        ("every red cat", "每只 猫", False),
        ("every red cat", "每只 猫 是 红 的", False),
        ("every red cat", "红 猫 每天 叫", False),
        ("every red cat", "猫 和 每只 红 喵", True),  # The noun's last match.
        ("the red cat", "红 猫 很 红", True),  # The adjective's first.
        ("liked the cat", "爱 猫", True),  # An empty translation always matches.
        ("fed the cat", "猫 吃 了", False),
        ("the cat he liked", "他 喜欢 的 猫", True),
        ("the cat he liked", "猫 是 他 喜欢 的", False),
        ("under the cat on the floor", "猫 下 的 地上", False),
        ("under the cat on the floor", "地上 的 猫 下", True),
        ("fed the cat on the floor", "喂 猫 在 地上", True),
        ("fed the cat on the floor", "喂 猫", False),
    ],
)
def test_the_rule(write, compound, translation, right):
    lexicon = read_lexicon(write("lexicon", LEXICON))
    (parsed,) = read_compounds(write("compounds", compound), lexicon)
    assert is_right(translation, parsed, lexicon) == right


def errors(outcome):
    scores = json.loads(outcome.out)
    return scores["instance_error"], scores["aggregate_error"]


def test_one_wrong_line_of_five_makes_a_compound_wrong(score):
    assert errors(score("the cat\n" * 10, "猫\n" * 9 + "\n", "--json")) == (10, 50)
    assert "10.000" in score("the cat\n" * 10, "猫\n" * 9 + "狗\n\n\n").out


def test_parts_and_chosen_lines(score, write):
    compounds = ("the cat\n" * 5 + "the red cat\n" * 5) * 3
    lines = ["红猫\n"] * 30
    lines[0] = lines[20] = lines[21] = "狗\n"
    everything = "".join(lines)
    assert errors(score(compounds, everything, "--json", "--part", "valid")) == (40, 100)
    assert errors(score(compounds, "".join(lines[20:25]), "--json", "--part", "valid")) == (40, 100)
    assert errors(score(compounds, everything, "--json", "--part", "test")) == (4, 20)
    chosen = write("chosen", "1\n2\n6\n23\n")
    assert errors(score(compounds, everything, "--json", "--lines", chosen)) == (25, pytest.approx(100 / 3))


@pytest.mark.parametrize(
    ("compounds", "translations", "message"),
    [
        ("the cat\nthe cat\n", "猫\n", "1 lines in"),
        ("the cat\n", "猫\n猫\n", "2 lines in"),
        ("the cat\nthe owl\n", "猫\n猫\n", "compounds, line 2: the lexicon lacks 'owl'"),
        ("the cat\n\nthe cat\n", "猫\n猫\n猫\n", "compounds, line 2: expected"),
        ("red cat\n", "猫\n", "compounds, line 1: expected"),
        ("", "", "no compound"),
    ],
)
def test_bad_input(score, compounds, translations, message):
    outcome = score(compounds, translations)
    assert (outcome.code, outcome.out) == (1, "")
    assert message in outcome.err


@pytest.mark.parametrize("numbers", ["1\n3\n", "2\n1\n", "1\n1\n", "1\nx\n"])
def test_bad_line_numbers(score, write, numbers):
    assert "chosen, line 2" in score("the cat\n" * 2, "猫\n" * 2, "--lines", write("chosen", numbers)).err


def test_a_lexicon_entry_needs_translations(write):
    with pytest.raises(InputError, match="lexicon, line 2"):
        read_lexicon(write("lexicon", "the\t/\ncat\n"))


def test_the_references_have_the_errors_that_the_authors_scorer_gives(cli, shared):
    folder = shared / "data/parallel/cognition"
    files = "--compounds", folder / "cg-test.compound", "--lexicon", folder / "lexicon"
    found = errors(cli("score-compounds", folder / "cg-test.zh", *files, "--json"))
    assert found == pytest.approx((2.620, 9.815), abs=0.0005)
