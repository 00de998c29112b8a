"""No command that writes loses a file of the user's."""

import errno
import os
import re
import resource
import shutil
import subprocess
import tempfile
import threading
from itertools import count
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_syntax.errors import InputError, describe_os_error
from fairseq_syntax.storage import DRAFT_PREFIX, files_in, staged
from tests.support import BIN, ROOT, command, conllu

INPUTS = {
    "a.zh": "我 来\n你 去\n",
    "a.en": "I come\nyou go\n",
    "a.conllu": conllu("我/2/nsubj 来/0/root", "你/2/nsubj 去/0/root"),
    "a.codes": "#version: 0.2\nc o\n",
}
# Each with the files that it is told to write, for an output named OUT.
COMMANDS = [
    ("segment --lang en --input a.en --output OUT", [""]),
    ("apply-subwords a.codes --input a.en --output OUT", [""]),
    ("project --trees a.conllu --subwords a.zh --output OUT", [""]),
    ("learn-subwords a.en --out OUT", [""]),
    ("translate model --input a.zh --output OUT", [""]),
    ("parse model --input a.zh --output OUT", [""]),
    ("extract a.zh a.en --out OUT", [".zh", ".en"]),
    ("clean a.zh a.en --trees a.conllu --out OUT", [".zh", ".en", ".conllu"]),
    ("binarize --train a --valid a --out OUT", []),
    ("binarize-trees OUT --trees a.conllu --subwords a.zh", []),
    ("export model --to fairseq --out OUT", []),
    ("pack model/model.pt --data-bin model --subwords model/source.codes model/target.model --out OUT", []),
]
OUTPUTS = ["new", "a", "link", "hard", "folder", "model", "model/model.pt", "bin", *INPUTS]


@pytest.fixture(scope="module")
def users_folder(tmp_path_factory):
    from fairseq_syntax.cli.main import main

    folder = tmp_path_factory.mktemp("user")
    shutil.unpack_archive(ROOT / "tests/stored/version-1.tar.xz", folder / "stored", filter="data")
    own = folder / "own"
    shutil.copytree(folder / "stored/run/systems/share-equal/seed1/model", own / "model")
    for name, text in INPUTS.items():
        (own / name).write_text(text)
    assert main(["binarize", "--train", f"{own}/a", "--valid", f"{own}/a", "--out", f"{own}/bin"]) == 0
    for name in ("folder/mine", "bin/trees/ud/auto.train/mine"):
        (own / name).parent.mkdir(parents=True)
        (own / name).write_text("mine")
    return own


@pytest.mark.parametrize(("command", "suffixes"), COMMANDS, ids=lambda value: str(value).split()[0])
@given(output=st.sampled_from(OUTPUTS))
def test_users_files_are_whole_afterwards(cli, users_folder, monkeypatch, command, suffixes, output):
    with tempfile.TemporaryDirectory() as scratch, monkeypatch.context() as patch:
        folder = shutil.copytree(users_folder, Path(scratch) / "own")
        patch.chdir(folder)
        first_input = next(word for word in [*command.split(), "a.zh"] if word in INPUTS)
        Path("link").symlink_to(first_input)
        Path("hard").hardlink_to(first_input)
        before = {path: path.read_bytes() for path in files_in(Path())}
        done = cli(*command.replace("OUT", output).split())
        # A file that the command does not read, and that the user names as its output, is theirs to replace.
        named = {Path(output + suffix) for suffix in suffixes}
        read = {path for path in before if str(path) in command.split() or path.parts[0] in command.split()}
        replaceable = named - read - {Path("link"), Path("hard")}
        assert {path for path in before if path.read_bytes() != before[path]} <= replaceable
        if output == "new" and "binarize-trees" not in command:
            assert done.code == 0, done.err


def test_standard_input_counts_as_an_input(write):
    path = write("text", "a b\n")
    with path.open() as stream:
        arguments = [BIN / "fairseq-syntax", "segment", "--lang", "zh", "--output", path]
        done = subprocess.run(arguments, stdin=stream, capture_output=True, text=True)
    assert (done.returncode, "would overwrite the input" in done.stderr) == (1, True)


@pytest.fixture
def segment(write):
    return [
        "segment",
        "--lang",
        "en",
        "--segmenter",
        "spaces",
        "--input",
        write("text", "a  b\n"),
        "--output",
    ]


def test_a_fifo_is_written_to(cli, segment, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    received = []
    reader = threading.Thread(target=lambda: received.append(fifo.read_text()), daemon=True)
    reader.start()
    assert cli(*segment, fifo).code == 0
    reader.join(60)
    assert (received, fifo.is_fifo()) == (["a b\n"], True)


def test_a_device_is_written_to(cli, segment):
    reader, terminal = os.openpty()
    assert cli(*segment, os.ttyname(terminal)).code == 0
    assert os.read(reader, 99).strip() == b"a b"


def test_dev_stdout_adds_to_the_file_behind_it(segment, write):
    log = write("log", "earlier\n")
    with log.open("a") as stream:
        subprocess.run([BIN / "fairseq-syntax", *segment, "/dev/stdout"], stdout=stream, check=True)
    assert log.read_text() == "earlier\na b\n"


def test_a_private_file_stays_private(cli, segment, write):
    (output := write("private", "")).chmod(0o600)
    cli(*segment, output)
    assert (output.read_text(), output.stat().st_mode & 0o777) == ("a b\n", 0o600)


def test_outputs_that_belong_together_are_all_new_or_all_old(write, tmp_path):
    """The disk fills as the source's file is closed, after the target's."""
    old = [write(f"out.{lang}", "old") for lang in ("zh", "en")]
    corpus = write("pairs.tsv", "很长的一句话。\tA.\n" * 50)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    done = command(
        "fairseq-syntax", "extract", corpus, "--out", tmp_path / "out", check=False, preexec_fn=limit
    )
    assert (done.returncode, [path.read_text() for path in old]) == (1, ["old", "old"])


@pytest.mark.parametrize(
    ("command", "blocked"),
    [
        ("extract a.zh a.en", "out.zh"),
        ("extract a.zh a.en", "out.en"),
        ("clean a.zh a.en --trees a.conllu", "out.en"),
        ("clean a.zh a.en --trees a.conllu", "out.conllu"),
    ],
)
def test_a_folder_in_the_way_of_one_output_leaves_all_old(
    cli, write, tmp_path, monkeypatch, command, blocked
):
    monkeypatch.chdir(tmp_path)
    for name, text in INPUTS.items():
        write(name, text)
    for name in {"out.zh", "out.en"} - {blocked}:
        write(name, "old")
    write(f"{blocked}/mine", "mine")
    before = {path: path.read_bytes() for path in files_in(tmp_path)}
    done = cli(*command.split(), "--out", "out")
    assert done.err == f"error: {blocked} cannot be written, as a folder has that name: move that away\n"
    assert {path: path.read_bytes() for path in files_in(tmp_path)} == before


@pytest.mark.parametrize("failing", range(3))
def test_a_rename_that_fails_is_undone_with_those_before_it(cli, write, tmp_path, monkeypatch, failing):
    """One output is there already, so there are three renames."""
    corpus = write("pairs.tsv", "猫。\tA cat.\n")
    write("out.en", "old")
    renames = count()
    replace = Path.replace

    def fail_once(source, destination):
        if next(renames) == failing:
            raise PermissionError(errno.EPERM, "Operation not permitted", str(source), None, str(destination))
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", fail_once)
    done = cli("extract", corpus, "--out", tmp_path / "out")
    assert re.fullmatch(rf"error: {tmp_path}/out\.(zh|en): Operation not permitted\n", done.err)
    assert {path.name: path.read_text() for path in tmp_path.iterdir() if path != corpus} == {"out.en": "old"}


def test_errors_about_a_draft_name_its_place(tmp_path):
    with pytest.raises(OSError) as failure, staged(tmp_path / "model") as draft:
        (draft / "weights").write_text("")
    assert describe_os_error(failure.value) == f"{tmp_path}/model/weights: No such file or directory"
    with pytest.raises(InputError) as refusal, staged(tmp_path / "model") as draft:
        raise InputError.at(draft / "dict", 3, "no count")
    assert str(refusal.value) == f"{tmp_path}/model/dict, line 3: no count"


def test_a_file_in_the_way_of_a_folder_stays(write):
    mine = write("model", "mine")
    with pytest.raises(InputError, match="model cannot be written, as a file"), staged(mine) as draft:
        draft.mkdir()
    assert mine.read_text() == "mine"


def test_a_data_bin_comes_with_its_list_of_left_out_pairs_or_not_at_all(cli, write, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    for name, text in {"a.zh": "猫\n狗\n", "a.en": "cat\ndog\n", "b.zh": "猫\n", "b.en": "cat\n"}.items():
        write(name, text)
    arguments = "binarize", "--train", tmp_path / "a", "--valid", tmp_path / "b", "--out", tmp_path / "bin"
    monkeypatch.setattr("fairseq_syntax.data.left_out.write_versioned", full)
    assert f"{tmp_path}/bin: No space left" in cli(*arguments).err
    assert not (tmp_path / "bin").exists()
    write("a.en", "cat\n<unk>\n")
    said = cli(*arguments).err
    assert f"{tmp_path}/a.en without its 1 test sentences, line 1" in said and DRAFT_PREFIX not in said


def test_an_input_that_came_by_redirection_is_not_replaced(write, tmp_path):
    source, target = write("a.zh", "猫\n\n狗\n"), write("b.en", "cat\nx\ndog\n")
    with source.open() as given:
        done = command(
            "fairseq-syntax", "clean", "-", target, "--out", tmp_path / "a", check=False, stdin=given
        )
    assert ("would overwrite the input" in done.stderr, source.read_text()) == (True, "猫\n\n狗\n")


def test_extract_refuses_a_file_with_no_pair(cli, write, tmp_path):
    done = cli("extract", write("a.jsonl", "\n"), "--out", tmp_path / "out")
    assert (done.code, "holds no pair" in done.err, list(tmp_path.glob("out*"))) == (1, True, [])
