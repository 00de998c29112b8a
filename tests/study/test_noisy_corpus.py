"""The check of a run's pairs: what it leaves out, where it stops, and which runs go without it."""

import json
from itertools import islice

import pytest

from fairseq_syntax.recipes.sample import sentences
from fairseq_syntax.text.languages import chinese_spellings

TREES, ENGLISH = map(list, zip(*islice(sentences(5), 300), strict=True))
CHINESE = ["".join(tree.words) for tree in TREES]
TO_CHINESE = "-s", "en", "-t", "zh"
HALF_TRADITIONAL = [chinese_spellings(line)[3 * (row % 2)] for row, line in enumerate(CHINESE)]
HALF_SEGMENTED = CHINESE[:150] + [" ".join(tree.words) for tree in TREES[150:]]


@pytest.fixture
def train(cli, write, tmp_path):
    def make_data(sources, targets, *options):
        files = (write(name, "\n".join(lines)) for name, lines in (("a.txt", sources), ("b.txt", targets)))
        return cli(
            "train", *files, "--out", tmp_path / "run", "--systems", "baseline", "--data-only", *options
        )

    return make_data


def lines_of(run, *patterns):
    return [
        line for pattern in patterns for path in run.glob(pattern) for line in path.read_text().splitlines()
    ]


def test_faulty_pairs_are_counted_listed_and_in_no_split(train, tmp_path):
    sources, targets = CHINESE[:], ENGLISH[:]
    targets[100:160] = sources[100:160]
    sources[200:230], targets[200:230] = targets[200:230], sources[200:230]
    sources[4] = sources[4].encode().decode("gbk", "replace")
    sources[2] = ""
    done = train(sources, targets)
    assert (
        "left out 91 of 299 lines (copy of the source: 60, wrong language: 30, damaged encoding: 1)"
        in done.err
    )
    run = tmp_path / "run"
    header, *rows = (line.split("\t") for line in lines_of(run, "left-out/train.tsv"))
    assert header == ["file", "line", "reason", "source", "target"]
    assert [int(row[1]) - 1 for row in rows] == [4, *range(100, 160), *range(200, 230)]
    assert rows[1] == ["a.txt", "101", "copy of the source", CHINESE[100], CHINESE[100]]
    references = lines_of(run, "text/words/held-out/*/ref*")
    assert references and set(references) <= set(ENGLISH)
    assert all(line.replace("￭", "").isascii() for line in lines_of(run, "text/words/*.en"))
    (run / "left-out/train.tsv").unlink()
    assert "check train" not in train(sources, targets).err


def test_given_sets_stay_whole_and_one_key_turns_the_check_off(train, write, tmp_path):
    held_out = write("v.zh", "\n".join(CHINESE[:20])), write("v.en", "\n".join(CHINESE[:2] + ENGLISH[2:20]))
    arguments = CHINESE[20:], CHINESE[20:30] + ENGLISH[30:], "--valid", *held_out, "--test", *held_out
    assert "left out 10 of 280" in train(*arguments).err
    assert len(lines_of(tmp_path / "run", "text/words/held-out/valid/ref*", "text/test-sets/test/ref*")) == 40
    assert "train: kept 280 pairs" in train(*arguments, "--set", "corpus.check=false").err
    assert "train: kept 270 pairs" in train(*arguments).err


def test_a_run_begun_before_the_check_keeps_its_data(train, tmp_path):
    arguments = CHINESE, CHINESE[:10] + ENGLISH[10:]
    train(*arguments, "--set", "corpus.check=false")
    resolved = tmp_path / "run/resolved.json"
    resolved.write_text(json.dumps({"format_version": 1, "begun": None}))
    for _ in range(2):
        done = train(*arguments)
        assert done.code == 0 and "segment the corpus" not in done.err
    assert "left out 10 of 300" in train(*arguments, "--set", "corpus.check=true").err


@pytest.mark.parametrize(
    ("sides", "options", "parts"),
    [
        (
            (CHINESE[:-1], ENGLISH[:50] + ENGLISH[51:]),
            (),
            ["a.txt: from about line 5", "source 1 line below"],
        ),
        (
            (CHINESE[:3] + [line.encode().decode("gbk", "replace") for line in CHINESE[3:]], ENGLISH),
            (),
            ["a.txt, line 4", "wrong encoding", "297 of 300"],
        ),
        ((ENGLISH, HALF_TRADITIONAL), TO_CHINESE, ["b.txt", "% Traditional", "--set target.simplify=true"]),
        ((ENGLISH, HALF_SEGMENTED), TO_CHINESE, ["b.txt", "% segmented", "corpus.train.detokenize=[target]"]),
        ((ENGLISH, CHINESE), ("-s", "de", "-t", "zh"), ["a.txt", "in the language en, not de", "See -s"]),
    ],
)
def test_a_fault_of_the_whole_corpus_stops_the_run(train, tmp_path, sides, options, parts):
    done = train(*sides, *options)
    assert done.code and all(part in done.err for part in parts), done.err
    assert not (tmp_path / "run/data-bin").exists()


@pytest.mark.parametrize(
    ("targets", "remedy"),
    [(HALF_TRADITIONAL, "target.simplify=true"), (HALF_SEGMENTED, "corpus.train.detokenize=[target]")],
)
def test_the_remedy_for_a_mixed_target_gives_the_clean_references(train, tmp_path, targets, remedy):
    assert train(ENGLISH, targets, *TO_CHINESE, "--set", remedy).code == 0
    references = lines_of(tmp_path / "run", "text/words/held-out/*/ref*")
    assert references and set(references) <= set(CHINESE)


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ("wrong-side-pairs/copies.{}", (), "left out 60 of 200 lines (copy of the source: 60)"),
        ("wrong-side-pairs/swapped-part.{}", (), "left out 60 of 200 lines (wrong language: 60)"),
        ("shifted/in.{}", (), "a.txt: from about line 5"),
        ("mojibake/in.{}", (), "a.txt, line 1: this line is garbled"),
        ("mixed-chinese/scripts.{}", TO_CHINESE, "50% Traditional and 50% Simplified"),
        ("mixed-chinese/segmented.{}", TO_CHINESE, "60% unsegmented and 40% segmented"),
        ("swapped-same-script/corpus.{}", ("-s", "de", "-t", "en"), "The data is ready"),
    ],
)
def test_corpora_as_users_bring_them(train, cases, files, options, message):
    langs = options[1::2] or ("zh", "en")
    done = train(*(lines_of(cases / "inputs", files.format(lang)) for lang in langs), *options)
    assert message in done.err + done.out
