"""A spaCy pipeline or a command as the parser."""

import fcntl
import json
import os
import sys
from itertools import count, islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.parse_files import parse_file_outside
from fairseq_syntax.parsers.outside import command, spacy_pipeline
from fairseq_syntax.parsers.outside.command import CommandParser
from fairseq_syntax.parsers.outside.parser import Segmented, join_sentences
from fairseq_syntax.parsers.outside.settings import OutsideSettings
from fairseq_syntax.parsers.outside.spacy_pipeline import SpacyParser
from fairseq_syntax.study.stages import outside
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.trees.tree import find_cycle
from tests.support import command as run
from tests.support import conllu, trees

PRELUDE = """
import os, re, sys, time

def show(words, misc="_"):
    for number, word in enumerate(words, 1):
        label = "dep" if number > 1 else "root"
        print(number, word, "_", "X", "_", "_", number - 1, label, "_", misc, sep="\\t")
    print()
"""
LINE_BY_LINE = "for line in sys.stdin: show(line.split())"
AT_THE_END = "for line in sys.stdin.readlines(): show(line.split())"


@pytest.fixture
def script(write):
    def make(body, **options):
        return CommandParser([sys.executable, "-S", str(write("my parser.py", PRELUDE + body))], **options)

    return make


def parse(parser, *lines):
    return list(parser.parse_lines(enumerate(lines, 1)))


@given(st.lists(trees(words=st.sampled_from(["a", "b c", " ", "\u3000"])), max_size=3))
def test_joined_sentences_are_one_tree_without_whitespace(sentences):
    sentences = [tree for tree in sentences if None not in tree.heads]
    joined = join_sentences(sentences)
    assert joined.words == [
        word.replace(" ", "") for tree in sentences for word in tree.words if word.strip()
    ]
    assert joined.heads.count(0) == min(1, len(joined))
    assert all(0 <= head <= len(joined) for head in joined.heads) and not find_cycle(joined.heads)


@pytest.mark.parametrize("body", [LINE_BY_LINE, AT_THE_END])
def test_lines_keep_their_order_across_batches_larger_than_a_pipe(script, monkeypatch, body):
    monkeypatch.setattr(command, "BATCH_LINES", 100)
    lines = [f"{number} {'字' * 500}" if number % 7 else "" for number in range(300)]
    found = list(script(body).parse_lines(enumerate(lines, 1), workers=2))
    assert [(tree.line, " ".join(tree.words)) for tree in found] == list(enumerate(lines, 1))


def test_only_a_few_batches_are_read_ahead(script, monkeypatch):
    monkeypatch.setattr(command, "BATCH_LINES", 10)
    numbers = count(1)
    found = script(AT_THE_END).parse_lines(((number, "a") for number in numbers), workers=2)
    assert [tree.line for tree in islice(found, 15)] == list(range(1, 16))
    assert next(numbers) <= 41


def test_batches_run_side_by_side(script, monkeypatch, tmp_path):
    monkeypatch.setattr(command, "BATCH_LINES", 1)
    (tmp_path / "started").mkdir()
    meet = f"""
os.chdir({str(tmp_path / "started")!r})
open(word := input(), "w").close()
while len(os.listdir()) < 2: time.sleep(0.01)
show([word])
"""
    found = script(meet, timeout=30).parse_lines([(1, "a"), (2, "b")], workers=2)
    assert [tree.words for tree in found] == [["a"], ["b"]]


def test_blank_lines_do_not_reach_the_command(script):
    assert [tree.words for tree in parse(script("sys.exit(1)"), "", " \u3000")] == [[], []]


def test_the_sentences_of_a_line_are_joined_and_spaces_are_no_words(script):
    body = "for line in sys.stdin:\n for part in re.findall('.+?。', line): show(list(part))"
    first, second = parse(script(body), "我 来。你走。", "好。")
    assert first.words == list("我来。你走。")
    assert first.heads == [0, 1, 2, 1, 4, 5]
    assert first.labels == ["root", "dep", "dep", "parataxis", "dep", "dep"]
    assert first.confidences == [None] * 6
    assert second.words == ["好", "。"]


def test_a_commands_confidences_and_multiword_tokens(script):
    body = "print('1-2', 'du', *'_' * 8, sep='\\t'); show(['de', 'le', 'pain'], 'HeadProb=0.5')"
    (tree,) = parse(script(body), "du pain")
    assert (tree.words, tree.heads, tree.confidences) == (["du", "pain"], [0, 1], [0.5, 0.5])


def test_segmented_text_keeps_its_words(script):
    parser = script("assert os.environ['FAIRSEQ_SYNTAX_INPUT'] == 'segmented'\n" + LINE_BY_LINE)
    sentences = [["10 000", "元"], [], ["好"]]
    assert [tree.words for tree in parser.parse_words(map(Segmented, count(1), sentences))] == sentences
    with pytest.raises(InputError, match="line 4: .*'我 们' for '我们'.*must keep its words"):
        list(script("show(list(input()))").parse_words([Segmented(4, ["我们"])]))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("show(['a']); raise MemoryError('no room')", r"(?s)line 3 \('b c'\) .*exit status 1.*no room"),
        ("show(['a']); os.kill(os.getpid(), 9)", "line 3 .*killed by a signal"),
        ("show(['a'])", "line 3 .*has no tree"),
        ("show(['a']); show(['B', 'c'])", "line 3: .*the words 'B c' for 'b c'"),
        ("show(['a', 'b', 'c'])", "line 1: .*the words 'a b c' for 'a'"),
        ("print('Loading the model'); show(['a'])", "line 1 .*did not write CoNLL-U"),
        ("show(['a']); show(['b', 'c']); show(['d'])", "after line 3, .*wrote more"),
        ("show(['a']); show(['b', 'c']); sys.exit(3)", "after line 3, .*exit status 3"),
        ("show(['a'])\nwhile True: print('#' * 90000)", "line 3 .*wrote far more"),
    ],
    ids=range(9),
)
def test_a_command_that_fails_is_named_with_the_line(script, body, message):
    with pytest.raises(InputError, match=message):
        parse(script(body), "a", "", "b c")


@pytest.mark.slow
def test_a_command_that_hangs_is_stopped_with_its_children(script, tmp_path):
    lock = tmp_path / "lock"
    body = f"import fcntl; fcntl.flock(held := open({str(lock)!r}, 'w'), fcntl.LOCK_EX)\n"
    with pytest.raises(InputError, match="line 2 .*nothing for 3 seconds.*--parser-timeout"):
        parse(script(body + "show(['a']); os.fork(); time.sleep(600)", timeout=3), "a", "b")
    with lock.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # This returns only when neither process holds the lock.


def test_no_shell_reads_the_command(write, tmp_path):
    program = write("a b.py", PRELUDE + "assert sys.argv[1:] == ['>', 'out', '$HOME']\n" + LINE_BY_LINE)
    assert parse(CommandParser(f"'{sys.executable}' '{program}' > out $HOME"), "a")[0].words == ["a"]
    for bad, cause in [("", "is empty"), ("'open", "No closing"), (f"{tmp_path}/none", "no program")]:
        with pytest.raises(InputError, match=f"--parser-command.*{cause}"):
            CommandParser(bad)


def test_parse_gives_an_outside_parser_plain_text_for_mosess_escapes(script, write):
    (tree,) = parse_file_outside(script(LINE_BY_LINE), write("text", "He didn &apos;t go .\n"))
    assert "# text = He didn't go.\n" in tree and "\tdidn't\t" in tree


def test_importing_needs_no_torch_or_spacy():
    modules = ", ".join(f"fairseq_syntax.parsers.outside.{name}" for name in ("command", "spacy_pipeline"))
    code = f"import sys, {modules}; print(sorted({{'torch', 'fairseq', 'spacy'}} & set(sys.modules)))"
    assert run("python", "-c", code).stdout.strip() == "[]"


@pytest.mark.parametrize("name", ["this", "blank:en", "pytest", "./en_own", "en_own"])
def test_only_an_installed_pipeline_is_loaded(write, tmp_path, monkeypatch, name):
    write("en_own/__init__.py", "raise SystemExit")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match="not an installed spaCy pipeline"):
        SpacyParser(name)


@pytest.mark.parametrize(
    ("components", "chosen"),
    [
        ({"nl_a_sm": ["parser"], "nl_a_lg": ["parser"], "nl_a_trf": ["parser"]}, "nl_a_lg"),
        ({"nl_a_sm": ["tok2vec", "parser"], "nl_names_lg": ["tok2vec", "ner"]}, "nl_a_sm"),
        ({"nl_own": ["beam_parser"], "de_a_lg": ["parser"]}, "nl_own"),
        ({"nl_names_lg": ["ner"]}, None),
    ],
)
def test_the_default_pipeline_is_the_best_with_a_parser(write, tmp_path, monkeypatch, components, chosen):
    for name, pipeline in components.items():
        write(f"{name}/__init__.py", "raise SystemExit")
        write(f"{name}/meta.json", json.dumps({"pipeline": pipeline}))
        write(f"{name}-1.dist-info/entry_points.txt", f"[spacy_models]\n{name} = {name}\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert spacy_pipeline.installed_pipeline("nl-BE") == chosen


@pytest.mark.slow
def test_a_spacy_pipeline(spacy_pipelines):
    parser = SpacyParser("en_tiny", "en-GB")
    tree, blank = parse(parser, " Cats  sleep.\u3000Dogs bark.", "")
    assert tree.words == ["Cats", "sleep", ".", "Dogs", "bark", "."]
    assert tree.heads == [2, 0, 2, 5, 2, 5]
    assert tree.labels == ["nsubj", "root", "punct", "nsubj", "parataxis", "punct"]
    assert (tree.confidences, blank.words, parser.version) == ([None] * 6, [], "1.2")
    (given,) = parser.parse_words([Segmented(1, ["Cats", "don't", "sleep."])])
    assert given.words == ["Cats", "don't", "sleep."] and given.heads.count(0) == 1
    parser.words_only = True
    (split,) = parse(parser, " Cats  sleep.\u3000Dogs bark.")
    assert (split.words, split.heads) == (tree.words, [None] * 6)


@pytest.mark.slow
def test_spacy_reads_the_true_spacing_or_else_a_restored_one(spacy_pipelines, write, tmp_path, monkeypatch):
    seen, as_tree = [], spacy_pipeline._as_tree
    monkeypatch.setattr(spacy_pipeline, "_as_tree", lambda doc: seen.append(doc.text.strip()) or as_tree(doc))
    parser, moses = SpacyParser("en_tiny"), Segmenter("en", "moses")
    odd = "Cats didn't nap+eat (really)."  # No rule would join the plus.
    list(parser.parse_text([(1, odd)], moses, moses))
    marked = write("marked", "Cats didn ￭'t nap ￭+￭ eat (￭ really ￭) ￭.\n")
    reversible = Segmenter("en", "reversible")
    outside.parse({"t": marked}, reversible, reversible, OutsideSettings(spacy="en_tiny"), [], tmp_path)
    words = ["Cats", "did", "n't", "nap", "+", "eat", "(", "really", ")", "."]
    tree = conllu(" ".join(f"{word}/_/_" for word in words))
    list(parse_file_outside(parser, write("given.conllu", f"# text = {odd}\n{tree}")))
    assert seen == [odd] * 3

    seen.clear()
    tokenized = "Cats did n't nap , Mr. Li ( really ) ."
    list(parser.parse_words([Segmented(1, tokenized.split())]))
    parse(parser, tokenized, "Cats nap , oddly, here.")
    assert seen == ["Cats didn't nap, Mr. Li (really)."] * 2 + ["Cats nap , oddly, here."]


@pytest.mark.slow
def test_spacys_workers_import_no_torch(spacy_pipelines, write):
    (folder,) = (path for path in sys.path if os.path.isdir(f"{path}/en_tiny"))  # noqa: PTH112
    script = """
import sys, loky
from fairseq_syntax.parsers.outside.spacy_pipeline import SpacyParser
trees = SpacyParser("en_tiny").parse_lines([(1, "Cats sleep.")] * 4200, workers=2)
assert {tuple(tree.heads) for tree in trees} == {(2, 0, 2)}
pool = loky.get_reusable_executor(2, reuse=True)
found = [pool.submit(lambda: {"spacy", "torch"} & set(sys.modules)) for _ in range(20)]
print(set.union(*(one.result() for one in found)))
print(pool.submit(lambda: __import__("torch").ones(2).sum().item()).result())
"""
    environment = os.environ | {"PYTHONPATH": f"{folder}:{os.environ['PYTHONPATH']}"}
    assert run("python", "-c", script, env=environment).stdout == "{'spacy'}\n2.0\n"


@pytest.mark.slow
def test_a_spacy_pipeline_that_does_not_fit(spacy_pipelines):
    with pytest.raises(InputError, match="parses en, but the text is zh"):
        SpacyParser("en_tiny", "zh")
    with pytest.raises(InputError, match="line 1: spaCy's en_noparser returned words without a dependency"):
        parse(SpacyParser("en_noparser"), "Cats sleep.")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "line", "root"),
    [
        ("en_core_web_sm", "The cat sleeps. We left.", "sleeps"),
        ("zh_core_web_sm", "我喜欢 New York。他走了。", "喜欢"),
    ],
)
def test_spacys_own_pipelines(name, line, root):
    pytest.importorskip(name)
    (tree,) = parse(SpacyParser(name), line)
    assert [word for word, head in zip(tree.words, tree.heads, strict=True) if head == 0] == [root]
