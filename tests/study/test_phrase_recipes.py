"""The recipes with phrase trees, scaled down."""

import json

import pytest

from fairseq_syntax.errors import InputError
from fairseq_syntax.recipes.loading import load_recipe
from fairseq_syntax.recipes.sections import Treebank
from fairseq_syntax.study.stages.treebanks import prepare
from fairseq_syntax.text.segmenters import Segmenter
from tests.recipes.resolving import checked
from tests.support import SCALED_DOWN


@pytest.mark.slow
def test_english_to_chinese_with_either_head_and_both(cli, stand_ins, tmp_path):
    small = {"word_embed_dim": 8, "parser_lstm_dim": 8, "parser_lstm_layers": 1, "max_update": 4}
    changes = [
        *SCALED_DOWN,
        *(f"parser.train.{flag}={value}" for flag, value in small.items()),
        "parser.bert=null",
    ]
    changes += [
        "seeds=1",
        "corpus.hold_out={valid: 4, test: 4}",
        "target.segmenter=rjieba",
        "source.subword_size=200",
    ]
    changes += ["treebanks.ewt.hold_out={valid: 0.2, test: 0.2}"]
    done = cli(
        "run", "tatoeba-phrases", "--data-dir", stand_ins, "--out", tmp_path, "--jobs", 2, "--set", *changes
    )
    assert done.code == 0, done.err
    results = json.loads((tmp_path / "results.json").read_text())
    assert all("tok:zh" in found["signature"] for found in results["runs"])
    scored = {model["system"]: ["f1" in found for found in model["parsing"]] for model in results["models"]}
    assert list(scored.values()) == [[], [], [False], [True], [True, False]]
    assert {path.suffix for path in (tmp_path / "systems/both-heads/seed1/test").glob("test.*")} == {
        ".txt",
        ".conllu",
        ".ptb",
    }
    rows = (tmp_path / "tables/phrases.csv").read_text().splitlines()
    assert [row.split(",")[0] for row in rows] == ["Model", "stand-alone parser", "span-head", "both-heads"]
    assert (
        "Labelled brackets" in done.out
        and "Learning constituency trees" in (tmp_path / "report.html").read_text()
    )


def test_gum_parsers_has_each_model():
    recipe = checked("gum-parsers")
    assert len({parser.train["phrase_model"] for parser in recipe.all_parsers.values()}) == 11


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("parser.calibrate=true", "parser.calibrate: this is for dependency parsers alone"),
        ("treebanks.ewt.scheme=ptb", "give each format a scheme of its own"),
        ("systems.both-heads.parser=[arcs, arcs]", "must differ in scheme"),
    ],
)
def test_a_faulty_recipe(change, message):
    with pytest.raises(InputError, match=message):
        load_recipe("tatoeba-phrases", [change])


def test_a_folder_of_bracket_files_is_one_treebank(write, tmp_path):
    for name, content in [
        ("02/b.mrg", "( (S (N b)) )"),
        ("01/a.mrg", "(NP-SBJ (N a))"),
        (".DS_Store", b"\xff\x00"),
    ]:
        write(f"wsj/{name}", content)
    bank = Treebank(train=tmp_path / "wsj", format="brackets", encoding="utf-8")
    prepare(bank, Segmenter("en", "moses"), tmp_path / "out")
    assert (tmp_path / "out/train.ptb").read_text() == "(TOP (NP (N a)))\n(TOP (S (N b)))\n"
    with pytest.raises(InputError, match="a.mrg holds brackets: .*format: brackets"):
        prepare(bank.model_copy(update={"format": "conll"}), Segmenter("en", "moses"), tmp_path / "out")
