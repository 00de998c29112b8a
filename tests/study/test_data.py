"""What a run finds in its data before it trains."""

import json
import shutil
from itertools import islice

import pytest

from fairseq_syntax.recipes.sample import sentences
from fairseq_syntax.trees.conll import format_tree, read_trees
from tests.support import SMALL_RECIPE, conllu


@pytest.fixture
def prepare(cli, corpus, tmp_path, monkeypatch):
    """`run --data-only`, in a folder with the sample's files."""
    for path in [*corpus.glob("*.words.*"), *corpus.glob("*.raw.*"), *corpus.glob("*.conllu")]:
        shutil.copy(path, tmp_path)
    (tmp_path / "r.yaml").write_text(SMALL_RECIPE)
    monkeypatch.chdir(tmp_path)

    def run(*assignments, out="out", code=0):
        done = cli("run", "r.yaml", "--out", out, "--data-only", *(f"--set={one}" for one in assignments))
        assert done.code == code, done.err
        return done.err

    return run


def lines_of(path):
    return path.read_text().splitlines()


def add_lines(path, lines):
    path.write_text(path.read_text() + "".join(f"{line}\n" for line in lines))


BASELINE = "systems={baseline: }", "corpus.train.trees=null"
GOLD = "systems={joint: {arch: transformer_share_equal, tree_source: gold}}"


def test_a_treebank_where_the_run_would_write_stays(prepare, tmp_path):
    mine = tmp_path / "treebanks/mine/train.conllu"
    mine.parent.mkdir(parents=True)
    mine.write_text(text := "# mine\n" + (tmp_path / "train.conllu").read_text())
    for fraction in (1, 1, 0.5):
        prepare(GOLD, f"treebanks.mine={{train: treebanks/mine/train.conllu, fraction: {fraction}}}", out=".")
        assert mine.read_text() == text
    assert not (tmp_path / "superseded").exists()


def test_a_corpus_where_the_run_would_write_is_refused(prepare, write, tmp_path):
    mine = write("text/words/train.zh", text := (tmp_path / "train.words.zh").read_text())
    assert "holds an input" in prepare(*BASELINE, f"corpus.train.source={mine}", out=".", code=1)
    assert mine.read_text() == text


def test_a_deleted_file_and_a_damaged_record_are_made_again(prepare, tmp_path):
    prepare(*BASELINE)
    path = tmp_path / "out/data-bin/train.zh-en.en.bin"
    before = path.read_bytes()
    path.unlink()
    (tmp_path / "out/steps/subwords.zh.json").write_text("{")
    (tmp_path / "out/data-bin/notes").write_text("mine")
    prepare(*BASELINE)
    assert path.read_bytes() == before
    assert (tmp_path / "out/data-bin/test.zh-en.en.bin").exists()
    assert [path.read_text() for path in tmp_path.glob("out/superseded/*/data-bin/*")] == ["mine"]


def test_test_sentences_leave_the_corpus_and_the_treebanks(prepare, tmp_path):
    sources, targets = (lines_of(tmp_path / f"train.words.{lang}") for lang in ("zh", "en"))
    # Three pairs, a source with another translation, and a reference with another source.
    add_lines(tmp_path / "test.words.zh", [*sources[:3], sources[3].replace(" ", "", 1), "猫 。"])
    add_lines(tmp_path / "test.words.en", [*targets[:3], "Other .", targets[4].upper()])
    trees = list(read_trees(tmp_path / "train.conllu"))
    (tmp_path / "held.conllu").write_text(format_tree(trees[9]))
    treebank = "treebanks.mine={train: train.conllu, test: held.conllu}"
    said = prepare(treebank, "systems.share-equal.tree_source=both")
    assert "news: 5 of 25 sentences are in the corpus too" in said
    assert "news: 4 of 25 sentences are in the treebank mine too" in said
    assert lines_of(tmp_path / "out/text/words-without-tests/train.zh") == sources[5:]
    stored = {kind: tmp_path / f"out/data-bin/trees/ud/{kind}.train/sizes.bin" for kind in ("auto", "gold")}
    assert {kind: path.stat().st_size // 4 for kind, path in stored.items()} == {"auto": 395, "gold": 395}
    prepare(treebank, "systems.share-equal.tree_source=both", "keep_test_sentences=true")
    assert [path.stat().st_size // 4 for path in stored.values()] == [400, 400]


def test_a_corpus_that_is_its_own_test_set_is_refused(prepare):
    own = "corpus.tests.news={source: train.words.zh, references: train.words.en}"
    assert "keep_test_sentences" in prepare(*BASELINE, own, code=1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("corpus.train={source: train.words.en, target: train.words.zh}", "the two sides are swapped"),
        ("corpus.train={source: train.words.en, target: train.words.en}", "source.lang"),
        ("corpus.tests.news={source: test.words.en, references: test.words.zh}", "news"),
        ("treebanks.mine={train: english}", "treebank mine (train): the text is in Latin script"),
        ("treebanks.mine={train: traditional}", "set source.simplify: true"),
        ("target.lowercase=true", "set scoring.lowercase: true"),
        ("scoring.metric=mteval", "mteval-v11b"),
        ("corpus.tests.news.source=test.raw.zh", "give each split its trees or a segmented source"),
    ],
)
def test_files_that_do_not_belong_together(prepare, write, tmp_path, change, cause):
    write("english", conllu("cats/2/nsubj sleep/0/root"))
    write("traditional", conllu("我們/2/nsubj 學習/0/root 漢語/2/obj 這個/2/obj"))
    assert cause in prepare(*BASELINE, change, code=1)
    assert not (tmp_path / "out/data-bin").exists()


def test_simplify_reconciles_the_scripts(prepare, write):
    write("traditional", conllu("我們/2/nsubj 學習/0/root 漢語/2/obj 這個/2/obj"))
    prepare(*BASELINE, "treebanks.mine={train: traditional}", "source.simplify=true")


@pytest.fixture
def by_characters(tmp_path, prepare):
    """The splits raw, with trees that take each character for a word."""
    for split in ("train", "valid", "test"):
        lines = lines_of(tmp_path / f"{split}.raw.zh")
        trees = (" ".join(f"{char}/{number}/dep" for number, char in enumerate(line)) for line in lines)
        (tmp_path / f"{split}.conllu").write_text(conllu(*trees))
    places = ["train", "valid", "tests.news"]
    splits = ["train", "valid", "test"]
    return [f"corpus.{place}.source={split}.raw.zh" for place, split in zip(places, splits, strict=True)]


def test_trees_with_other_words_than_the_segmenters_stop_the_run(prepare, by_characters):
    said = prepare(*by_characters, "source.segmenter=rjieba", code=1)
    assert "the given trees and rjieba split 400 of 400 sentences differently" in said


def test_every_split_takes_the_words_of_its_trees(prepare, by_characters, tmp_path):
    trees = "corpus.valid.trees=valid.conllu", "corpus.tests.news.trees=test.conllu"
    assert "will take segmented text" in prepare(*by_characters, *trees, "source.segmenter=null")
    for split, folder in (("valid", "words/held-out/valid"), ("test", "test-sets/news")):
        expected = [" ".join(line) for line in lines_of(tmp_path / f"{split}.raw.zh")]
        assert lines_of(tmp_path / "out/text" / folder / "source") == expected
    assert (tmp_path / "out/data-bin/trees/ud/auto.valid").is_dir()
    assert json.loads((tmp_path / "out/resolved.json").read_text())["segmenters"][0]["tool"] == "spaces"


def test_a_spreadsheet_is_a_corpus(prepare, write, tmp_path):
    pairs = [
        (" ".join(tree.words), f"{english[:-1]} {english[-1]}") for tree, english in islice(sentences(3), 30)
    ]
    write("pairs.csv", "\ufeffEnglish,中文\r\n" + "".join(f"{json.dumps(en)},{zh}\r\n" for zh, en in pairs))
    prepare(*BASELINE, "corpus.train={file: pairs.csv}")
    assert lines_of(tmp_path / "out/text/words/train.zh") == [zh for zh, _ in pairs]
