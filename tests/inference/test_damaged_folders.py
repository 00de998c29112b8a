"""Making and opening model folders, when something is missing, damaged or another model's."""

import json
import logging
import os
import shutil
import sys

import pytest
import torch

import fairseq_syntax
from fairseq_syntax.inference.folder import ModelSettings, TranslationSettings
from fairseq_syntax.inference.integrity import mismatched_side
from fairseq_syntax.text.files import count_words
from fairseq_syntax.text.lines import write_lines
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import learn_subwords, load_subwords
from tests.support import command, make_batch, make_trainer

LINE = "老师昨天阅读了报纸。"


def save_checkpoint(data_bin, path, arch="transformer_share_equal"):
    """After one update, with no -s and -t."""
    trainer = make_trainer(data_bin, arch, max_target_positions=30)
    trainer.train_step([make_batch(trainer)])
    trainer.save_checkpoint(str(path), {"train_iterator": {"epoch": 1}})
    return path


@pytest.fixture(scope="module")
def checkpoint(data_bin, tmp_path_factory):
    return save_checkpoint(data_bin, tmp_path_factory.mktemp("checkpoint") / "checkpoint.pt")


def pack_arguments(checkpoint, corpus, out, data_bin=None, langs=("zh", "en")):
    subwords = [corpus / f"{lang}.codes" for lang in langs]
    options = ["--source-segmenter", "rjieba", "--target-segmenter", "spaces", "--beam", 1, "--out", out]
    return ["pack", checkpoint, "--data-bin", data_bin or corpus / "bin", "--subwords", *subwords, *options]


@pytest.fixture(scope="module")
def folders(checkpoint, corpus, tmp_path_factory):
    """One model for each engine. fairseq would split their path at the colon."""
    from fairseq_syntax.cli.main import main

    folder = tmp_path_factory.mktemp("folders") / "a:b"
    assert main(list(map(str, pack_arguments(checkpoint, corpus, folder / "fairseq")))) == 0
    fairseq_syntax.load(folder / "fairseq").export("ctranslate2", folder / "ctranslate2")
    return folder


def test_pack_takes_the_languages_from_the_data_bin(folders):
    settings = json.loads((folders / "fairseq/model.json").read_text())
    assert (settings["source"]["lang"], settings["translation"]["target"]["lang"]) == ("zh", "en")


def test_pack_asks_for_the_languages_if_the_data_bin_has_two_pairs(cli, checkpoint, corpus, tmp_path):
    data_bin = shutil.copytree(corpus / "bin", tmp_path / "bin")
    (data_bin / "train.en-zh.en.idx").touch()
    arguments = pack_arguments(checkpoint, corpus, tmp_path / "model", data_bin)
    assert "give -s and -t" in cli(*arguments).err
    assert cli(*arguments, "-s", "zh", "-t", "en").code == 0


def test_pack_refuses_subword_models_in_the_wrong_order(cli, checkpoint, corpus, tmp_path):
    done = cli(*pack_arguments(checkpoint, corpus, tmp_path / "model", langs=("en", "zh")))
    assert (done.code, list(tmp_path.iterdir())) == (1, [])
    assert "en.codes did not make the subwords in" in done.err


@pytest.mark.parametrize("joined", [False, True])
@pytest.mark.parametrize("tool", ["bpe", "sentencepiece", "words"])
def test_each_kind_of_subword_model_matches_its_own_dictionary_alone(corpus, tmp_path, tool, joined):
    limits = {"max_source_positions": 9, "max_target_positions": 9, "beam": 1, "lenpen": 1}
    translation = TranslationSettings(
        target=Segmenter("en", "spaces"), source_subwords=tool, target_subwords=tool, **limits
    )
    settings = ModelSettings(arch="transformer", source=Segmenter("zh", "spaces"), translation=translation)
    symbols = {}
    for side, lang in (("source", "zh"), ("target", "en")):
        words, path = count_words([corpus / f"train.words.{lang}"]), tmp_path / translation.subword_file(side)
        learn_subwords(words, 300, path)
        symbols[lang] = sorted(set(load_subwords(path).encode(words)))
    for lang, own in symbols.items():
        listed = symbols["zh"] + symbols["en"] if joined else own
        write_lines(tmp_path / f"dict.{lang}.txt", (f"{symbol} 1" for symbol in listed))
    assert mismatched_side(tmp_path, settings) is None
    swap("dict.zh.txt", "dict.en.txt")(tmp_path)
    assert mismatched_side(tmp_path, settings) == (None if joined else "source")


def cut(name):
    def damage(folder):
        content = (folder / name).read_bytes()
        half = len(content) // 2
        # A text file that ends with a whole line still reads well.
        end = content.rindex(b"\n", 0, half) + 1 if name.endswith((".txt", ".codes")) else half
        (folder / name).write_bytes(content[:end])

    return damage


def swap(first, second):
    def damage(folder):
        (folder / first).rename(folder / "aside")
        (folder / second).rename(folder / first)
        (folder / "aside").rename(folder / second)

    return damage


def zero_a_block(folder):
    with (folder / "model.pt").open("r+b") as stream:
        stream.seek((folder / "model.pt").stat().st_size // 2)
        stream.write(bytes(512))


VOCABULARIES = [f"ctranslate2/{side}_vocabulary.json" for side in ("source", "target")]
DAMAGES = {
    **{f"cut {name}": cut(name) for name in ["model.pt", "model.json", "dict.zh.txt", "dict.en.txt"]},
    **{f"cut {name}": cut(name) for name in ["source.codes", "target.codes", "ctranslate2/model.bin"]},
    **{f"cut {name}": cut(name) for name in ["ctranslate2/config.json", *VOCABULARIES]},
    "swapped dictionaries": swap("dict.zh.txt", "dict.en.txt"),
    "swapped codes": swap("source.codes", "target.codes"),
    "swapped ctranslate2 vocabularies": swap(*VOCABULARIES),
    "a dictionary of noise": lambda folder: (folder / "dict.en.txt").write_bytes(b"\xff\xfe\0noise"),
    "an empty dictionary": lambda folder: (folder / "dict.zh.txt").write_bytes(b""),
    "no codes": lambda folder: (folder / "source.codes").unlink(),
    "no ctranslate2 vocabulary": lambda folder: (folder / VOCABULARIES[1]).unlink(),
    "zeros among the weights": zero_a_block,
}


def copy_of(folders, engine, tmp_path, digests):
    """Without `digests`, as the first release wrote it."""
    folder = shutil.copytree(folders / engine, tmp_path / "model")
    if not digests:
        settings = json.loads((folder / "model.json").read_text())
        del settings["digests"]
        (folder / "model.json").write_text(json.dumps(settings))
    return folder


@pytest.mark.parametrize("digests", [True, False])
@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_folder_gives_a_remedy_and_no_text(cli, folders, tmp_path, write, damage, digests):
    folder = copy_of(folders, "ctranslate2" if "ctranslate2" in damage else "fairseq", tmp_path, digests)
    DAMAGES[damage](folder)
    commands = [["translate", folder, "--input", write("in", LINE)]]
    if "ctranslate2" not in damage:
        commands += [
            ["parse", *commands[0][1:]],
            ["export", folder, "--to", "fairseq", "--out", tmp_path / "out"],
        ]
    for arguments in commands:
        done = cli(*arguments)
        assert (done.code, done.out) == (1, "")
        assert f"error: the model folder {folder} is damaged" in done.err
        assert "Copy the folder again" in done.err


@pytest.mark.parametrize("engine", ["fairseq", "ctranslate2"])
def test_a_whole_folder_without_digests_opens(folders, tmp_path, engine):
    found = fairseq_syntax.load(copy_of(folders, engine, tmp_path, digests=False)).translate([LINE])
    assert found == fairseq_syntax.load(folders / engine).translate([LINE])


@pytest.mark.parametrize(("arch", "digests"), [("transformer_share_equal", True), ("transformer", False)])
def test_another_models_weights_are_refused(cli, folders, data_bin, tmp_path, write, arch, digests):
    folder = copy_of(folders, "fairseq", tmp_path, digests)
    save_checkpoint(data_bin, folder / "model.pt", arch)
    assert "damaged: model.pt" in cli("translate", folder, "--input", write("in", LINE)).err


class Payload:
    def __reduce__(self):
        return print, ("the checkpoint ran code",)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda folder: torch.save({"cfg": Payload()}, folder / "model.pt"),
            "more than weights and settings",
        ),
        (lambda folder: (folder / "model.json").write_text(json.dumps({"format_version": 99})), "upgrade"),
        (lambda folder: (folder / "model.json").unlink(), "not a model folder"),
    ],
    ids=range(3),
)
def test_what_is_no_model_folder_of_ours_gives_a_message(cli, folders, tmp_path, write, damage, message):
    damage(folder := copy_of(folders, "fairseq", tmp_path, digests=False))
    done = cli("translate", folder, "--input", write("in", LINE))
    assert (done.code, done.out) == (1, "")
    assert message in done.err


def test_ctranslate2_without_its_cuda_libraries_says_so_and_uses_the_cpu(folders, monkeypatch, caplog):
    import ctranslate2

    class WithoutCublas:
        def translate_batch(self, *arguments, **options):
            raise RuntimeError("Library libcublas.so.12 is not found or cannot be loaded")

    expected = fairseq_syntax.load(folders / "ctranslate2").translate([LINE])
    on_cpu = ctranslate2.Translator
    monkeypatch.setattr(ctranslate2, "get_cuda_device_count", lambda: 1)
    monkeypatch.setattr(
        ctranslate2,
        "Translator",
        lambda path, device, **options: (
            WithoutCublas() if device == "cuda" else on_cpu(path, device, **options)
        ),
    )
    with caplog.at_level(logging.WARNING):
        assert fairseq_syntax.load(folders / "ctranslate2").translate([LINE]) == expected
    assert "translating on the CPU" in caplog.text
    assert "libcublas.so.12" in caplog.text


def test_ctranslate2_has_larger_batches_on_a_gpu(folders, monkeypatch):
    import ctranslate2

    on_cpu, sizes = ctranslate2.Translator, {}

    class Watched:
        def __init__(self, path, device, **options):
            self.device, self.translator = device, on_cpu(path, "cpu", **options)

        def translate_batch(self, *arguments, **options):
            sizes[self.device] = options.get("max_batch_size")
            return self.translator.translate_batch(*arguments, **options)

    monkeypatch.setattr(ctranslate2, "Translator", Watched)
    for device in ("cpu", "cuda"):
        fairseq_syntax.load(folders / "ctranslate2", device=device).translate([LINE], beam=4)
    assert sizes == {"cpu": 175, "cuda": 4000}


def test_the_library_never_changes_the_directory(folders, monkeypatch, tmp_path):
    monkeypatch.delattr(os, "chdir")
    model = fairseq_syntax.load(folders / "fairseq")
    assert (
        len(model.parse([LINE])) == len(model.export("ctranslate2", tmp_path / "out").translate([LINE])) == 1
    )
    monkeypatch.undo()


@pytest.mark.slow
def test_only_fairseqs_own_commands_shorten_an_error(data_bin):
    script = "import sys; hook = sys.excepthook; import fairseq_syntax.plugin; print(sys.excepthook is hook)"
    assert command(sys.executable, "-c", script).stdout == "True\n"
    flags = [data_bin, "--user-dir", "fairseq_syntax", "--task", "syntax_translation", "--max-tokens", 100]
    for program in (["fairseq-train"], [sys.executable, "-m", "fairseq_cli.train"]):
        done = command(*program, *flags, "--arch", "transformer", "--min-confidence", 80, check=False)
        assert done.stderr.endswith("error: --min-confidence must be from 0 to 1, not 80.0\n")
        assert (done.returncode, "Traceback" in done.stderr) == (1, False)
