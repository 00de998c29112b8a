"""Checks of the whole way: `fairseq-train`, a model folder, its output and its exports.

The models learn a few sentences by heart. So the right output is known, and no near tie decides it.
"""

import importlib.util
import re
import subprocess
import sys
from multiprocessing.connection import Listener
from pathlib import Path

import fairseq_syntax
from fairseq_syntax.data.checkpoint_files import read_state, update_count
from fairseq_syntax.doctor.checks import CheckFailed, CheckSkipped, Finding, Place
from fairseq_syntax.doctor.corpus import LANGS, PAIRS
from fairseq_syntax.doctor.systems import data_of, flags_of
from fairseq_syntax.inference.ctranslate2_engine import CTranslate2Engine
from fairseq_syntax.inference.export import Format
from fairseq_syntax.inference.model import Model
from fairseq_syntax.inference.pack import pack_parser, pack_translator
from fairseq_syntax.recipes.flags import command_line
from fairseq_syntax.study.stages.training import train
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.trees.tree import Tree

_SCHEDULE: dict[str, object] = {"lr": 0.005, "lr_scheduler": "inverse_sqrt", "warmup_updates": 50}
_SCHEDULE |= {"adam_betas": [0.9, 0.98], "clip_norm": 1}


def translate(place: Place, system: str) -> Finding:
    """Check that the model translates half its sentences rightly.

    One that ignores its source gets one right.
    """
    return _check_count(len(_right_translations(_trained(place, system))), len(PAIRS), 0.5, "translations")


def parse(place: Place, system: str) -> Finding:
    trees = _trained(place, system).parse(tree.words for tree, _ in PAIRS)
    right = [
        predicted == expected
        for tree, (gold, _) in zip(trees, PAIRS, strict=True)
        if isinstance(tree, Tree)
        for predicted, expected in zip(tree.heads, gold.heads, strict=True)
    ]
    return _check_count(sum(right), sum(len(gold) for gold, _ in PAIRS), 0.75, "heads")


def export(place: Place, to: Format) -> Finding:
    if to == "ctranslate2" and not importlib.util.find_spec("ctranslate2"):
        raise CheckSkipped("ctranslate2 is not installed")
    model = _trained(place, "share-equal")
    before = _right_translations(model)
    exported = model.export(to, place.folder / f"exported-{to}")
    after = _right_translations(exported)
    if (
        to == "ctranslate2"
        and place.gpus
        and (cause := CTranslate2Engine(exported.folder, model.resources).gpu_error)
    ):
        raise CheckFailed(
            f"CTranslate2 translates on the CPU, as it cannot use the GPU ({cause}). Install the CUDA "
            "libraries that its release needs, and put their folder in LD_LIBRARY_PATH"
        )
    detail = f"{len(before & after)} of share-equal's {len(before)} right translations stay right"
    if not before or before - after:
        raise CheckFailed(f"only {detail}")
    return Finding(detail)


def train_command(place: Place) -> Finding:
    """Run `fairseq-train` on all devices as a user would, resuming from what one device trained."""
    try:
        # Data workers pass batches through such a socket, and training hangs if they cannot.
        Listener().close()
    except OSError as cause:
        raise CheckFailed(
            f"data workers cannot open a socket in TMPDIR ({cause}): set a shorter one"
        ) from None
    start = _trained(place, "share-equal").folder.with_name("checkpoints") / "checkpoint_last.pt"
    goal = update_count(read_state(start)) + 3
    out = place.folder / "all-devices"
    flags = flags_of("share-equal", place.gpus > 0) | _SCHEDULE
    flags |= {"user_dir": "fairseq_syntax", "restore_file": start, "save_dir": out, "max_update": goal}
    # fairseq starts a process for each GPU by itself.
    launcher = [] if place.gpus else ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    arguments = ["-m", "fairseq_cli.train", str(data_of(place, "share-equal")), *command_line(flags)]
    command = [sys.executable, *launcher, *arguments]
    done = subprocess.run(command, cwd=place.folder, stderr=subprocess.PIPE, text=True, errors="replace")
    if done.returncode:
        # The first error is a worker's. The launcher's own follows it, and would fill the log.
        error = re.search(r"\w*(Error|Exception|error): .*", done.stderr)
        print(done.stderr[: error.end()] if error else done.stderr, flush=True)
        raise CheckFailed(error[0] if error else f"it ended with exit code {done.returncode}")
    state = read_state(out / "checkpoint_last.pt")
    updates, processes = update_count(state), state["cfg"]["distributed_training"]["distributed_world_size"]
    if (updates, processes) != (goal, place.all_processes):
        raise CheckFailed(
            f"{processes} processes stopped at update {updates}, not {place.all_processes} at {goal}"
        )
    return Finding(f"{processes} processes resume from one's checkpoint, train, validate and save")


def _trained(place: Place, system: str) -> Model:
    """The system's model, which the first check that needs it trains in the default precision."""
    folder = place.folder / system
    if not (folder / "model").exists():
        flags = flags_of(system, place.gpus > 0) | _SCHEDULE | {"max_epoch": 1, "num_workers": 0}
        if system != "parser":
            flags["lexical_start"] = True
        train(data_of(place, system), flags, folder / "checkpoints")
        _pack(place, system, folder / "checkpoints/checkpoint_last.pt", folder / "model")
    return fairseq_syntax.load(folder / "model", "cuda" if place.gpus else "cpu")


def _pack(place: Place, system: str, checkpoint: Path, out: Path) -> None:
    source, target = (Segmenter(lang, "spaces") for lang in LANGS)
    if system == "parser":
        pack_parser([checkpoint], source, out)
    else:
        data_bin = data_of(place, system)
        subwords = data_bin.with_name("zh.codes"), data_bin.with_name("en.codes")
        pack_translator([checkpoint], data_bin, (source, target), subwords, out)


def _right_translations(model: Model) -> set[int]:
    lines = model.translate(" ".join(tree.words) for tree, _ in PAIRS)
    return {index for index, (_, english) in enumerate(PAIRS) if lines[index] == english}


def _check_count(right: int, total: int, least_share: float, things: str) -> Finding:
    detail = f"{right} of the {total} {things} that it trained on are right"
    if right < least_share * total:
        raise CheckFailed(f"only {detail}")
    return Finding(detail)
