"""Runs with extra pairs and monolingual text."""

import json
import re
from itertools import islice

import pytest

from fairseq_syntax.data.checkpoint_files import read_state
from fairseq_syntax.recipes import sizing
from fairseq_syntax.recipes.sample import sentences
from fairseq_syntax.study import planner
from fairseq_syntax.study.stages.given_bin import subword_rows
from fairseq_syntax.study.stored_plan import Pace
from fairseq_syntax.study.transforms import back_translate
from tests.study.test_train_command import TINY, steps_done
from tests.support import own_output

LANGS = "zh", "en"
TREES, ENGLISH = map(list, zip(*islice(sentences(21), 200), strict=True))
CHINESE = ["".join(tree.words) for tree in TREES]


def stored(data_bin, split, lang):
    return [
        "".join(row).replace("@@", "").replace("￭", "")
        for row in subword_rows(data_bin, [split], LANGS, lang)
    ]


def held_out(corpus):
    return [
        part
        for split in ("valid", "test")
        for part in (f"--{split}", corpus / f"{split}.raw.zh", corpus / f"{split}.raw.en")
    ]


@pytest.mark.parametrize("own_form", ["raw", "words"])
def test_extra_parts_stay_apart_in_the_form_of_the_own_corpus_and_without_test_pairs(
    cli, corpus, write, tmp_path, own_form
):
    tokenized = [f"{line[:-1]} {line[-1]}" for line in ENGLISH]
    own = [corpus / "train.raw.zh", corpus / f"train.{own_form}.en"]
    everything = zip(*(path.read_text().splitlines() for path in own), strict=True)
    extra = (
        write("x.zh", "\n".join(CHINESE)),
        write("x.en", "\n".join(tokenized if own_form == "raw" else ENGLISH)),
    )
    repeat = write(
        "again.tsv", "".join(f"{zh}\t{en}\n" for zh, en in [*everything, (CHINESE[0], CHINESE[0])])
    )
    out = tmp_path / "run"
    done = cli(
        "train",
        *own,
        "--out",
        out,
        "--systems",
        "baseline",
        "--data-only",
        "--extra",
        *extra,
        "--extra",
        repeat,
    )
    assert done.code == 0, done.err
    assert "train-extra2: left out 1 of 401" in done.err
    data_bin = out / "data-bin"
    assert set(stored(data_bin, "train-extra2", "zh")) == set(stored(data_bin, "train", "zh"))
    drawn = (out / "text/words/held-out/test/source").read_text().splitlines()
    assert len(drawn) == 20 and set(drawn) <= set(own[0].read_text().splitlines())
    assert stored(data_bin, "train-extra", "zh")[:3] == CHINESE[:3]
    ends = [
        {row[-1] for row in subword_rows(data_bin, [split], LANGS, "en")}
        for split in ("train", "train-extra")
    ]
    assert ends[0] == ends[1]


@pytest.mark.slow
def test_every_system_trains_on_the_same_extra_and_back_translated_pairs(
    cli, corpus, write, tmp_path, monkeypatch
):
    out = tmp_path / "run"
    reference = (corpus / "test.raw.en").read_text().splitlines()[0]
    arguments = ["train", corpus / "train.raw.zh", corpus / "train.raw.en", "--out", out, *held_out(corpus)]
    arguments += [
        "--extra",
        write("x.tsv", "".join(f"{zh}\t{en}\n" for zh, en in zip(CHINESE[:50], ENGLISH, strict=False))),
    ]
    arguments += ["--monolingual", write("en.txt", "\n".join([reference, "", CHINESE[0], *ENGLISH[50:100]]))]
    arguments += ["--monolingual", write("zh.txt", "\n".join(CHINESE[100:130]))]
    arguments += [
        "--treebank",
        corpus / "train.conllu",
        "--systems",
        "baseline",
        "share-equal",
        "--set",
        *TINY,
    ]
    arguments += ["train.min_confidence=0", "parser.train.max_update=2", "train.max_source_positions=60"]
    assert "train the reverse model" not in cli(*arguments, "train.max_update=10", "--data-only").err
    done = cli(*arguments, "train.max_update=10")
    assert done.code == 0, done.err
    assert re.search(r"your corpus \d+%, extra \d+% .* back-translated .* the last 4 updates", done.out)
    assert steps_done(done).count("train the reverse model") == 1
    targets = stored(out / "data-bin", "train-back-translated", "en")
    assert len(targets) > 40 and set(targets) <= {line.replace(" ", "") for line in ENGLISH[50:100]}
    assert (out / "data-bin/trees/ud/auto.train-back-translated").is_dir()
    tasks = [
        read_state(out / f"systems/{name}/seed1/model/model.pt")["cfg"]["task"]
        for name in ("baseline", "share-equal", "student")
    ]
    assert len({(task["parts"], task["tagged_parts"], task["final_updates"]) for task in tasks}) == 1
    reverse = read_state(out / "reverse/model/model.pt")["cfg"]["task"]
    assert (reverse["source_lang"], reverse["parts"].partition("=")[0], reverse["tagged_parts"]) == (
        "en",
        "train-extra",
        "",
    )
    distilled = out / "systems/baseline/seed1/distilled-data-bin"
    sources = stored(distilled, "train", "zh")
    assert len(sources) > len(stored(out / "data-bin", "train", "zh")) + 20 and sources[-1] == CHINESE[129]
    (taught,) = own_output(out / "systems/baseline/seed1/model", CHINESE[:1])
    assert stored(distilled, "train-extra", "en")[0] == taught.replace(" ", "")
    assert "Left out of monolingual-target" in json.loads((out / "results.json").read_text())["setup"]
    assert steps_done(cli("run", out / "recipe.yaml", "--out", out)) == []
    longer = cli(*arguments, "train.max_update=20", "--dry-run").out
    assert re.search(r"train the reverse model +skip", longer) and re.search(
        r"train baseline, seed 1 +do", longer
    )

    monkeypatch.setattr(back_translate, "SHARD_LINES", 20)
    (shards := tmp_path / "shards").mkdir()
    (shards / "000000.txt").write_text("done\n" * 20)
    back_translate.translate(out / "reverse/model", write("words", "The teacher\n" * 30), shards)
    assert [len(path.read_text().splitlines()) for path in sorted(shards.iterdir())] == [20, 10]


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        ("corpus: {train: $T, monolingual: {source: a}}", "add a system with distill_from"),
        ("corpus: {train: $T, extra: {back-translated: $T}}", "choose another"),
        ("corpus: {train: $T, extra: {x: {file: a, weight: 0}}}", "greater than 0"),
        ("corpus: {train: $T, extra: {x: {file: a, trees: a}}}", "give train its trees too"),
        (
            "corpus: {train: $T, extra: {x: $T}}\nsystems: {a: {reorder: source}}\nparser: {external: true}",
            "only the own corpus",
        ),
    ],
)
def test_parts_that_cannot_be_used_are_refused(cli, write, tmp_path, recipe, cause):
    write("a", "text")
    has_systems = "systems" in recipe
    path = write(
        "r.yaml", recipe.replace("$T", "{file: a}") + ("" if has_systems else "\nsystems: {baseline: }")
    )
    done = cli("run", path, "--out", tmp_path / "run", *(["--parser-command", "cat"] if has_systems else []))
    assert done.code and cause in done.err, done.err


def test_a_budget_is_filled_with_the_reverse_model_counted(cli, corpus, write, tmp_path, monkeypatch):
    monkeypatch.setattr(
        planner, "measure_pace", lambda *_: Pace(update_seconds={"baseline": 10}, update_subwords=300)
    )
    arguments = [
        "train",
        corpus / "train.raw.zh",
        corpus / "train.raw.en",
        "--out",
        tmp_path / "run",
        "--dry-run",
    ]
    plan = cli(
        *arguments, "--systems", "baseline", "--hours", 1, "--monolingual", write("m", "\n".join(ENGLISH * 9))
    ).out
    assert re.search(r"about (0:59:\d\d|1:00:00) in all", plan), plan
    assert 150 < int(re.search(r"Length +(\d+) updates", plan)[1]) < 300


def test_the_remedy_for_an_extra_file_names_its_own_key(cli, corpus, write, tmp_path):
    rows = (
        f"{row}\t{zh}\tnote {row}\t{en}\n" for row, (zh, en) in enumerate(zip(CHINESE, ENGLISH, strict=True))
    )
    arguments = [
        "train",
        corpus / "train.raw.zh",
        corpus / "train.raw.en",
        "--out",
        tmp_path / "run",
        "--data-only",
    ]
    arguments += ["--systems", "baseline", "--extra", write("x.tsv", "".join(rows))]
    assert "--set 'corpus.extra.extra.columns=" in cli(*arguments).err
    assert cli(*arguments, "--set", "corpus.extra.extra.columns=[2,4]").code == 0


def test_the_own_corpus_keeps_its_epochs_and_small_parts_come_first():
    parts = {"huge": 10**8, "small": 10**5}
    corpus = sizing.CorpusStatistics(
        pairs=1, source_subwords=1, target_subwords=10**6 + sum(parts.values()), mean_length=1, parts=parts
    )
    assert sizing.mixture(corpus, 10**9, 10**7) == ({"small": 1, "huge": 1}, 3 * 10**6)
    assert sizing.mixture(corpus, 18 * 10**6, 10**7) == ({"small": 1, "huge": 0.019}, 3 * 10**6)
    assert sizing.mixture(corpus, 10**6, 10**7) == ({"small": 1, "huge": 0.004}, 4 * 10**5)
