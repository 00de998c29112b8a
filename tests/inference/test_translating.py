"""Documents, pipes, n-best lists, ensembles and scores, with either engine."""

import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairseq_syntax
from fairseq_syntax.bitext.pairs import AlignedPair
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference import shortlist
from fairseq_syntax.inference.engine import RememberingEngine, Search
from fairseq_syntax.inference.pack import pack_translator
from fairseq_syntax.inference.translator import Translation, best_joined
from fairseq_syntax.recipes.flags import command_line
from fairseq_syntax.study.stages.training import train
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import load_subwords
from tests.support import BIN, forked, tiny_flags

slow = pytest.mark.slow
ENGINES = pytest.mark.parametrize("engine", ["fairseq", "ctranslate2"])


@pytest.fixture(scope="module")
def folders(corpus, tmp_path_factory):
    """Two epochs of one training with rotary positions, each for both engines."""
    root = tmp_path_factory.mktemp("translating")
    flags = tiny_flags("transformer_syntax", rotary_positions=True, max_source_positions=64, max_epoch=10)
    train(corpus / "bin", flags | {"save_interval": 5, "validate_interval": 5}, root / "checkpoints")
    segmenters = Segmenter("zh", "rjieba"), Segmenter("en", "moses")
    for name, epoch in (("fairseq", 10), ("early-fairseq", 5)):
        subwords = corpus / "zh.codes", corpus / "en.codes"
        pack_translator(
            [root / f"checkpoints/checkpoint{epoch}.pt"], corpus / "bin", segmenters, subwords, root / name
        )
        fairseq_syntax.load(root / name).export("ctranslate2", root / name.replace("fairseq", "ctranslate2"))
    return root


@pytest.fixture(scope="module")
def lines(corpus):
    return (corpus / "test.raw.zh").read_text().splitlines()


@pytest.fixture(scope="module")
def references(corpus):
    return (corpus / "test.raw.en").read_text().splitlines()


@slow
def test_rotary_positions_export(folders, lines):
    ours, exported = (fairseq_syntax.load(folders / name) for name in ("fairseq", "ctranslate2"))
    texts = ours.translate(lines, beam=1)
    assert len(set(texts)) > 10 and exported.translate(lines, beam=1) == texts
    (found,) = exported.nbest(lines[:1], 3)
    assert len(found) == 3
    scores = ours.score(lines[:1] * 3, [one.text for one in found])
    assert [one.score for one in found] == pytest.approx(scores, abs=1e-4)
    small = ours.export("ctranslate2", folders / "int8", quantization="int8").translate(lines, beam=1)
    assert sum(own == other for own, other in zip(small, texts, strict=True)) > len(lines) / 2
    with pytest.raises(InputError, match="use --to ctranslate2"):
        fairseq_syntax.load(folders / "fairseq").export("fairseq", folders / "plain")


@slow
@ENGINES
def test_joined_sentences_get_their_own_translations(folders, lines, engine):
    model = fairseq_syntax.load(folders / engine)
    alone = model.translate(lines)
    assert model.translate(["".join(lines[:3]), "", " ".join(lines)]) == [
        " ".join(alone[:3]),
        "",
        " ".join(alone),
    ]
    assert model.translate(["".join(lines[:2])], keep_segments=True) != [" ".join(alone[:2])]


@slow
def test_a_line_past_the_limit_is_divided_and_nothing_is_dropped(cli, folders, lines, write):
    clauses = "，".join(line[:-1] for line in lines)
    reader = fairseq_syntax.load(folders / "ctranslate2")._translator.reader
    for text in (clauses, "我们" * 3000, "x" * 6000, "".join(lines)):
        sources = reader.prepare([(1, text)]).sources
        assert "".join(map("".join, sources)).replace("@@", "") == text
        assert len(sources) > 1 and max(map(len, sources)) < 64
    assert all(source[-1] == "，" for source in reader.prepare([(1, clauses)]).sources[:-1])
    done = cli(
        "translate",
        folders / "ctranslate2",
        "--input",
        write("in", f"{'猫。' * 50_001}\n"),
        "--max-length",
        1,
        "--beam",
        1,
    )
    assert (done.code, done.err, len(done.out.split())) == (0, "", 50_001)


@slow
@ENGINES
def test_the_best_of_a_list_is_the_plain_output(cli, folders, lines, write, engine):
    arguments = "translate", folders / engine, "--input", write("in", f"{lines[0]}\n\n{lines[1]}{lines[2]}\n")
    plain = cli(*arguments).out.splitlines()
    lists = [
        json.loads(line)["translations"] for line in cli(*arguments, "--nbest", 3, "--json").out.splitlines()
    ]
    assert [best[0]["text"] for best in lists] == plain
    assert list(map(len, lists)) == [3, 1, 3]
    assert all(best == sorted(best, key=lambda found: -found["score"]) for best in lists)
    rows = [line.split("\t") for line in cli(*arguments, "--nbest", 3).out.splitlines()]
    assert [(int(row[0]), row[2]) for row in rows] == [
        (n, found["text"]) for n, best in enumerate(lists, 1) for found in best
    ]
    assert cli(*arguments, "--batch-size", 1, "--threads", 1).out.splitlines() == plain
    assert len(cli(*arguments, "--nbest", 8).out.splitlines()) == 17
    assert "cannot give the 3 best" in cli(*arguments, "--nbest", 3, "--beam", 2).err


@slow
@ENGINES
def test_length_limits(folders, lines, engine):
    from fairseq_syntax.inference.translator import Options

    translator = fairseq_syntax.load(folders / engine)._translator
    sources = translator.reader.prepare(list(enumerate(lines[:5]))).sources
    for length in (2, 50):
        found = translator.search(sources, Options(min_length=length, max_length=length))
        assert {len(best.subwords) for (best,) in found} == {length}


@slow
def test_one_remembered_search_serves_every_length_penalty(folders, lines):
    translator = fairseq_syntax.load(folders / "fairseq")._translator
    sources = sorted(translator.reader.prepare(list(enumerate(lines[:20]))).sources, key=len)
    counted = Mock(wraps=translator.engine)
    remembering = RememberingEngine(counted)
    for lenpen in (0.5, 1, 3):
        search = Search(4, lenpen, 2, 1, [30] * len(sources))
        found, expected = (
            [one for beam in engine.search(sources, search, ()) for one in beam]
            for engine in (remembering, translator.engine)
        )
        assert [one.subwords for one in found] == [one.subwords for one in expected]
        assert [one.score for one in found] == pytest.approx([one.score for one in expected], rel=1e-4)
    assert counted.search.call_count == 1


@slow
@ENGINES
def test_each_sentence_of_a_batch_ends_at_its_own_limit(folders, lines, engine):
    translator = fairseq_syntax.load(folders / engine)._translator
    sources = sorted(translator.reader.prepare(list(enumerate(lines[:6]))).sources, key=len)
    limits = [2, 2, 3, 4, 4, 40]

    def search(sources, limits):
        beams = translator.engine.search(sources, Search(3, 1, 3, 1, limits), ())
        return [[found.subwords for found in beam] for beam in beams]

    together = search(sources, limits)
    assert together == [search([source], [limit])[0] for source, limit in zip(sources, limits, strict=True)]
    assert [max(map(len, beam)) for beam in together[:5]] == limits[:5]


@slow
def test_scores_are_those_of_fairseq_generate(cli, folders, corpus, references, write, tmp_path):
    segmenter = Segmenter("zh", "spaces")
    for names in (["fairseq"], ["fairseq", "early-fairseq"]):
        flags = {"user_dir": "fairseq_syntax", "task": "syntax_translation", "num_workers": 0}
        flags["path"] = ":".join(str(folders / name / "model.pt") for name in names)
        log = forked("fairseq-generate", corpus / "bin", "--score-reference", *command_line(flags)).stdout
        expected = [
            float(score)
            for _, score in sorted((int(n), score) for n, score in re.findall(r"^H-(\d+)\t(\S+)", log, re.M))
        ]
        for engine in ("fairseq", "ctranslate2"):
            model = fairseq_syntax.load([folders / name.replace("fairseq", engine) for name in names])
            model._translator.reader.segmenter = segmenter  # For the very words of the data-bin.
            words = (corpus / "test.words.zh").read_text().splitlines()
            assert model.score(words, references) == pytest.approx(expected, abs=1e-4)


@slow
@ENGINES
def test_scoring_from_the_command_line(cli, folders, lines, write, engine):
    model = fairseq_syntax.load(folders / engine)
    ((best,),) = model.nbest(lines[:1], 1)
    arguments = (
        "translate",
        folders / engine,
        "--input",
        write("in", f"{lines[0]}\n{lines[0]}\n\n\n"),
        "--score-reference",
    )
    scores = list(map(float, cli(*arguments, write("given", f"{best.text}\r\n\r\n\r\nCat.\r\n")).out.split()))
    assert (
        scores[0] == pytest.approx(best.score, abs=1e-4)
        and scores[1] < -3
        and scores[2:] == [0, float("-inf")]
    )
    assert "the counts differ: 4 lines" in cli(*arguments, write("short", "a\n")).err
    for ending in ("", "\n" * 5):
        assert cli(*arguments, write("other", f"a\nb\n{ending}")).out.split()[2:] == ["0.000000"] * 2
    with pytest.raises(InputError, match="line 2 is past the model's length limit"):
        model.score([lines[0], "".join(lines)], ["a", "b"])


@slow
@pytest.mark.parametrize(
    "names", list(product(["fairseq", "ctranslate2"], ["early-fairseq", "early-ctranslate2"]))
)
def test_an_ensemble_ranks_by_its_members_mean(folders, lines, names):
    ensemble = fairseq_syntax.load([folders / name for name in names])
    best = [found for (found,) in ensemble.nbest(lines, 1)]
    texts = [found.text for found in best]
    matching = [
        found.score == pytest.approx(score, abs=1e-3)
        for found, score in zip(best, ensemble.score(lines, texts), strict=True)
    ]
    assert sum(matching) > 15  # A text may have other subwords than the search gave it.
    assert texts != fairseq_syntax.load(folders / names[0]).translate(lines)
    twice = fairseq_syntax.load([folders / names[0]] * 2)
    # Rescoring counts the end of a translation that was cut off, and the subwords that a second search
    # blocked. So only where the search had the model's own score must the ranks be the same.
    alone = fairseq_syntax.load(folders / names[0])
    best = [found for (found,) in alone.nbest(lines, 1)]
    scores = alone.score(lines, [found.text for found in best])
    plain = {
        line: found.text
        for line, found, score in zip(lines, best, scores, strict=True)
        if found.score == pytest.approx(score, abs=1e-3)
    }
    assert len(plain) > 15 and twice.translate(plain) == list(plain.values())


@slow
def test_models_with_other_text_settings_form_no_ensemble(cli, folders, write, tmp_path):
    other = shutil.copytree(folders / "fairseq", tmp_path / "other")
    (other / "model.json").write_text((other / "model.json").read_text().replace("rjieba", "jieba"))
    assert (
        "differ in their text settings"
        in cli("translate", folders / "fairseq", other, "--input", write("in", "猫")).err
    )


@slow
def test_an_open_pipe_is_answered_line_by_line(folders, lines):
    expected = fairseq_syntax.load(folders / "ctranslate2").translate(["", *lines[:2]])
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with (
        ThreadPoolExecutor(1) as pool,
        subprocess.Popen(
            [BIN / "fairseq-syntax", "translate", folders / "ctranslate2"], text=True, **pipes
        ) as process,
    ):
        for line, translation in zip(["", *lines[:2]], expected, strict=True):
            print(line, file=process.stdin, flush=True)
            assert pool.submit(process.stdout.readline).result(timeout=120) == f"{translation}\n"
        # The reader leaves, as `head` does, while the input stays open.
        process.stdout.close()
        print(lines[0], file=process.stdin, flush=True)
        assert (process.wait(120), process.stderr.read()) == (0, "")


@slow
def test_a_bar_counts_a_files_lines_on_a_terminal(cli, folders, corpus, monkeypatch):
    arguments = "translate", folders / "ctranslate2", "--input", corpus / "test.raw.zh"
    plain = cli(*arguments)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    shown = cli(*arguments)
    assert (plain.err, shown.out) == ("", plain.out) and "20/20" in shown.err


def test_a_shortlist_has_the_common_subwords_and_the_linked_ones(write, monkeypatch):
    monkeypatch.setattr(shortlist, "ALWAYS", 1)
    letters = load_subwords(write("codes", "#version: 0.2\n"))
    pairs = [AlignedPair(["ab", "c"], ["x", "yz", "x"], [(0, 1)], [(1, 0)])]
    assert list(shortlist.shortlist_lines(pairs, letters, letters)) == ["\tx", "a@@\ty@@ z", "b\ty@@ z"]


@slow
def test_an_export_keeps_to_its_shortlist(cli, folders, corpus, lines, tmp_path, monkeypatch):
    text = corpus / "train.words.zh", corpus / "train.words.en"
    assert cli("align", *text, "--out", tmp_path / "links").code == 0
    files = *text, tmp_path / "links.fwd", tmp_path / "links.rev"
    model = fairseq_syntax.load(folders / "fairseq")
    wide = model.export("ctranslate2", tmp_path / "wide", shortlist=files)
    assert wide.translate(lines, beam=1) == model.translate(lines, beam=1)
    monkeypatch.setattr(shortlist, "ALWAYS", 3)
    monkeypatch.setattr(shortlist, "FOR_EACH_SOURCE", 0)
    assert (
        cli(
            "export", model.folder, "--to", "ctranslate2", "--out", tmp_path / "narrow", "--shortlist", *files
        ).code
        == 0
    )
    assert (
        len(set(re.findall(r"\w+", " ".join(fairseq_syntax.load(tmp_path / "narrow").translate(lines))))) <= 4
    )


@given(st.lists(st.lists(st.integers(-50, 0), min_size=1, max_size=3), max_size=4), st.integers(1, 5))
def test_joined_lists_are_the_best_of_all_combinations(scores, count):
    parts = [[Translation(str(score), score) for score in sorted(part, reverse=True)] for part in scores]
    found = best_joined(parts, count, " ", max(1, len(parts)))
    totals = [sum(map(int, best.text.split())) for best in found]
    assert totals == sorted(map(sum, product(*scores)), reverse=True)[:count]
    assert [best.score for best in found] == pytest.approx([total / max(1, len(parts)) for total in totals])
