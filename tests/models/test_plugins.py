"""A user's own methods run, and nothing that a stranger's checkpoint names does."""

import re
import shutil
import sys
from argparse import Namespace
from contextlib import nullcontext

import pytest
import torch
from fairseq import checkpoint_utils

import fairseq_syntax
from fairseq_syntax.data.checkpoint_files import read_state
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.folder import ModelSettings
from fairseq_syntax.inference.integrity import seal
from fairseq_syntax.inference.pack import pack_translator
from fairseq_syntax.models import plugins
from fairseq_syntax.models.abilities import plugin_sources
from fairseq_syntax.models.method import all_methods
from fairseq_syntax.models.plugins import VARIABLE
from fairseq_syntax.recipes.flags import TRANSLATION, parse_flags
from fairseq_syntax.text.segmenters import Segmenter
from tests.models.plugged import manuals_example, supply
from tests.models.saved import saved_model
from tests.support import command

METHODS = "transformer_syntax"
IDLE = """
from fairseq_syntax.models.method import Method

class Idle(Method, name="idle"):
    training_only = True
"""


def packed(corpus, checkpoint):
    segmenters = Segmenter("zh", "spaces"), Segmenter("en", "spaces")
    subwords = corpus / "zh.codes", corpus / "en.codes"
    pack_translator([checkpoint], corpus / "bin", segmenters, subwords, checkpoint.parent / "model", beam=1)
    return checkpoint.parent / "model"


def test_sources_are_those_that_a_system_uses_wherever_the_process_goes(monkeypatch, tmp_path, write):
    folder, idle = manuals_example(tmp_path), write("random.py", IDLE)
    helper = write("my-methods/parts/helper.py", "")
    monkeypatch.chdir(tmp_path)
    supply(monkeypatch, "my-methods", "random.py")
    plugins.listed_paths()
    monkeypatch.chdir(folder)
    assert plugin_sources({"arch": METHODS, "methods": ["gcn", "depth"]}) == [folder / "depth.py", helper]
    assert plugin_sources({"arch": METHODS, "methods": "idle"}) == [idle]
    assert plugin_sources({"arch": "transformer_share_equal", "methods": "gcn"}) == []


def test_the_baselines_sources_need_no_torch(monkeypatch, write):
    monkeypatch.setenv(VARIABLE, str(write("idle.py", IDLE)))
    script = "import sys; from fairseq_syntax.models.abilities import plugin_sources as sources\n"
    script += "print(sources({'arch': 'transformer'}), 'torch' in sys.modules)"
    assert command(sys.executable, "-c", script).stdout == "[] False\n"


def test_an_installed_package_supplies_methods_by_its_entry_point(monkeypatch, tmp_path, write):
    files = [write("our_lab/__init__.py", ""), write("our_lab/idle.py", IDLE)]
    write("our_lab-1.dist-info/METADATA", "Name: our_lab\nVersion: 1\n")
    write("our_lab-1.dist-info/entry_points.txt", "[fairseq_syntax.methods]\nidle = our_lab.idle\n")
    supply(monkeypatch)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(plugins, "_entry_points", plugins._entry_points.__wrapped__)
    assert plugin_sources({"arch": METHODS, "methods": "idle"}) == files


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\ndef f(:\n", "line 2: invalid syntax"),
        ("import json\n\njson.loads('{')\n", "line 3: JSONDecodeError"),
        ("import no_such_package\n", "line 1: ModuleNotFoundError"),
        (IDLE.replace('"idle"', '"gcn"'), "line 4: two methods are named gcn"),
    ],
)
@pytest.mark.parametrize("listed", ["own", "own/mine.py"])
def test_a_broken_plugin_is_named_with_its_line_every_time(
    source, message, listed, monkeypatch, tmp_path, write
):
    file = write("own/mine.py", source)
    supply(monkeypatch, tmp_path / listed)
    for _ in range(2):
        with pytest.raises(InputError, match=re.escape(f"cannot load the plugin {file}, {message}")):
            all_methods()


def test_a_misspelt_path_is_an_error(monkeypatch, tmp_path):
    supply(monkeypatch, tmp_path / "absent.py")
    with pytest.raises(InputError, match=rf"absent\.py: {VARIABLE} names it"):
        all_methods()


@pytest.mark.slow
def test_a_model_works_with_its_plugin_and_says_how_to_supply_it(corpus, write, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        supply(patch, write("idle.py", IDLE))
        flags = {"methods": "idle", "max_target_positions": 30}
        checkpoint = saved_model(corpus / "bin", tmp_path / "last.pt", METHODS, **flags)[1]
        folder = packed(corpus, checkpoint)
        translations = fairseq_syntax.load(folder).translate(["猫"])
        fairseq_syntax.load(folder).export("fairseq", tmp_path / "plain")
    assert fairseq_syntax.load(tmp_path / "plain").translate(["猫"]) == translations
    uses = [
        lambda: fairseq_syntax.load(folder).translate(["猫"]),
        lambda: fairseq_syntax.load(folder).export("fairseq", tmp_path / "again"),
        lambda: packed(corpus, checkpoint.rename(write("other/last.pt", ""))),
        lambda: checkpoint_utils.load_model_ensemble([str(folder / "model.pt")]),
        lambda: parse_flags(TRANSLATION | {"arch": METHODS, "methods": "idle"}),
    ]
    for use in uses:
        with pytest.raises(InputError, match=f"there is no method idle.*{VARIABLE}") as raised:
            use()
        assert "damaged" not in str(raised.value)


@pytest.fixture(scope="module")
def stock_folder(corpus, tmp_path_factory):
    path = tmp_path_factory.mktemp("stranger") / "last.pt"
    return packed(corpus, saved_model(corpus / "bin", path, "transformer", max_target_positions=30)[1])


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("user_dir", None),
        ("adaptive_softmax_cutoff", "would run its adaptive_softmax_cutoff"),
        ("encoder_xformers_att_config", "would run its encoder_xformers_att_config"),
        ("encoder", "would run its xformers_att_config"),
        ("decoder_attention", "would run its decoder_attention"),
        ("fconv_self_att", "none of the translation models that load here"),
        ("their_model", f"needs the architecture their_model.*{VARIABLE}"),
    ],
)
def test_a_strangers_model_folder_runs_nothing(flag, message, stock_folder, tmp_path, write):
    folder, marker = shutil.copytree(stock_folder, tmp_path / "model"), tmp_path / "ran"
    code = f"open({str(marker)!r}, 'w')"
    theirs = str(write("model/theirs/__init__.py", code).parent)
    state, settings = read_state(stock_folder / "model.pt"), ModelSettings.load(folder)
    flags = vars(state["cfg"]["model"])
    flags["user_dir"] = state["cfg"]["common"]["user_dir"] = theirs
    if flag in ("fconv_self_att", "their_model"):
        flags.update(_name=flag, arch=flag, pretrained=code)
        settings.arch = flag
    elif flag != "user_dir":
        flags[flag] = Namespace(xformers_att_config=code) if flag == "encoder" else code
    torch.save(state, folder / "model.pt")
    seal(folder, settings)
    for use in (
        lambda model: model.translate(["猫"]),
        lambda model: model.export("fairseq", tmp_path / "out"),
    ):
        with pytest.raises(InputError, match=message) if message else nullcontext():
            assert use(fairseq_syntax.load(folder))
    assert not marker.exists()
