"""A remedy works on the command that printed it."""

import json
import re
import shlex

import pytest

from tests.support import conllu

NAMES = ["Ann", "Bob", "Eve", "Ian", "Kim", "Max", "Ned", "Sue"]
PAIRS = [
    (f"{name}有{number}只猫。", f"{name} has {number} cats.") for name in NAMES for number in range(2, 7)
]
DATA_ONLY = ["--out", "out", "--data-only", "--set", "systems={baseline: }"]
TWO = ["c.zh", "c.en"]


def lines(form, pairs=PAIRS):
    return "".join(form.format(zh=zh, en=en) + "\n" for zh, en in pairs)


TEST_PAIRS = [("狗在叫。", "The dog is barking."), ("鸟在飞。", "The bird is flying.")]
FILES = {
    "c.zh": lines("{zh}"),
    "c.en": lines("{en}"),
    "c.ja": "".join(f"猫が{number}匹います。\n" for number in range(len(PAIRS))),
    "gb.zh": lines("{zh}").encode("gb18030"),
    "bars.txt": lines("{zh} ||| {en}"),
    "swapped.txt": lines("{en}\t{zh}"),
    "titled.tsv": "Cats\n" + lines("{zh}\t{en}"),
    "keyed.jsonl": lines('{{"src": "{zh}", "tgt": "{en}"}}'),
    "t.zh": lines("{zh}", TEST_PAIRS),
    "t.en": lines("{en}", TEST_PAIRS),
    "t.refs": lines("{en}\tYes, it is.", TEST_PAIRS),
    "t.jsonl": lines('{{"zh": "{zh}", "en": "{en}"}}', TEST_PAIRS),
    "t.tsv": lines("{zh}\t{en}", TEST_PAIRS),
    "traditional.zh": "這隻狗在學習漢語。\n那隻鳥飛過來說話。\n",
    "bad.conllu": conllu("猫/2/nsubj 睡/0/root", "猫/2/nsubj 睡/1/dep"),
}


@pytest.fixture(autouse=True)
def files(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in FILES.items():
        write(name, content)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "remedy", "filled_in"),
    [
        (["bars.txt"], "--set 'corpus.train.format=FORMAT'", {"FORMAT": "bars"}),
        (["swapped.txt"], "--set 'corpus.train.columns=[N,N]'", {"N,N": "2,1"}),
        (["titled.tsv"], "--set 'corpus.train.skip_rows=N'", {"N": "1"}),
        (["keyed.jsonl"], "--set 'corpus.train.keys=[KEY,KEY]'", {"KEY,KEY": "src,tgt"}),
        (["gb.zh", "c.en"], "--encoding", {"--encoding": "--encoding gb18030"}),
        (
            [*TWO, "--test", "t.zh", "t.en", "--test", "t.zh", "t.refs"],
            "--set corpus.tests.test2.references_per_segment=N",
            {"N": "2"},
        ),
        ([*TWO, "--valid", "t.zh", "t.refs"], "--set corpus.valid.references_per_segment=N", {"N": "2"}),
        ([*TWO, "--test", "traditional.zh", "t.en"], "--set source.simplify=true", {}),
        (
            ["c.en", "c.ja", "-s", "en", "-t", "ja"],
            "--set target.segmenter=none and --set target.subwords=sentencepiece",
            {" and": ""},
        ),
    ],
    ids=range(9),
)
def test_train_goes_through_with_the_remedy_that_it_names(cli, arguments, remedy, filled_in):
    assert remedy in cli("train", *arguments, *DATA_ONLY).err
    for blank, value in filled_in.items():
        remedy = remedy.replace(blank, value)
    done = cli("train", *arguments, *DATA_ONLY, *shlex.split(remedy))
    assert done.code == 0, done.err


@pytest.mark.slow
def test_train_takes_sets_in_one_file_and_drops_a_very_long_line(cli, write, tmp_path):
    write("c.zh", FILES["c.zh"] + "长。\n")
    write("c.en", FILES["c.en"] + "a, " * 25_000 + "\n")
    done = cli("train", *TWO, "--valid", "t.tsv", "--test", "t.jsonl", *DATA_ONLY)
    assert "train: kept 40 pairs; dropped 0 with an empty side and 1 too long" in done.err
    for folder in ("words/held-out/valid", "test-sets/test"):
        stored = [(tmp_path / "out/text" / folder / name).read_text() for name in ("source", "ref0")]
        assert stored == [FILES["t.zh"], FILES["t.en"]]


@pytest.mark.parametrize(
    ("command", "remedy"),
    [
        ("extract bars.txt --out o", "(--format)"),
        ("extract keyed.jsonl --out o", "which has src, tgt; name each side's key (--keys)"),
        ("segment --lang ja --input c.ja", "(--segmenter)"),
        ("score gb.zh --ref c.zh", "--hyp-encoding"),
        ("score c.en --ref keyed.jsonl", "`fairseq-syntax extract` with --keys"),
        ("apply-subwords gb.zh --input c.en", "gb.zh, line 1: not utf-8 text; save it as UTF-8\n"),
        ("score-trees bad.conllu --gold bad.conllu", "cannot be read"),
        ("train c.zh c.en --out o --set scoring.metric=x", "scoring.metric: input should be"),
        ("run r.yaml --out o --data-only", "(the recipe's format)"),
    ],
)
def test_a_message_names_only_the_flags_of_its_command(cli, write, capfd, command, remedy):
    write("r.yaml", json.dumps({"corpus": {"train": {"file": "bars.txt"}}, "systems": {"baseline": None}}))
    said = cli(*command.split()).err
    assert remedy in said and "a recipe's" not in said
    with pytest.raises(SystemExit):
        cli(command.split()[0], "--help")
    flags = re.compile(r"(?<![\w-])--[a-z-]+")
    own = re.sub(r"`fairseq-syntax extract` with \S+", "", said)
    assert set(flags.findall(own)) <= set(flags.findall(capfd.readouterr().out))
