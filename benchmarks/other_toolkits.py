"""Eole and JoeyNMT as peers in `benchmarks.learning`: our subwords, sizes and batches, in their own commands.

Each has Adam with a warm-up and a decay, pre-norm, and tied output weights. Eole also has rotary positions,
and bf16 where the CPU has it. Its guided alignment, which needs an outside aligner, is not used.
"""

import logging
import math
import os
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from benchmarks.material import run_quietly
from benchmarks.points import BEAM, LENPEN, Point, bleu_of_subwords
from fairseq_syntax.recipes.flags import FlagValues
from fairseq_syntax.text.lines import read_lines, write_lines

_MAX_LENGTH = 250  # Of an output, in subwords.


def train_toolkit(name: str, data_bin: Path, flags: FlagValues, translates: bool) -> Point:
    """With the sizes, length and rate in fairseq's `flags`."""
    logging.disable(logging.WARNING)
    os.environ["OMP_NUM_THREADS"] = "1"
    with TemporaryDirectory() as folder:
        work = Path(folder)
        _write_text(data_bin, flags, work)
        seconds, perplexity = {"eole": _eole, "joeynmt": _joeynmt}[name](work, dict(flags), translates)
        bleu = 0.0
        if translates:
            bleu = bleu_of_subwords(*(list(read_lines(work / file)) for file in ("output.dev", "valid.tgt")))
    return Point(seconds, bleu, math.log2(perplexity))


def _write_text(data_bin: Path, flags: FlagValues, work: Path) -> None:
    from fairseq.data import Dictionary, data_utils

    source, target = flags["source_lang"], flags["target_lang"]
    for side, lang in (("src", source), ("tgt", target)):
        dictionary = Dictionary.load(str(data_bin / f"dict.{lang}.txt"))
        write_lines(work / f"vocabulary.{side}", dictionary.symbols[dictionary.nspecial :])
        for split in ("train", "valid"):
            rows = data_utils.load_indexed_dataset(str(data_bin / f"{split}.{source}-{target}.{lang}"))
            write_lines(work / f"{split}.{side}", (dictionary.string(rows[i]) for i in range(len(rows))))


def _run_module(*command: object) -> str:
    return run_quietly(sys.executable, "-m", *command)


def _timed(*command: object) -> tuple[float, str]:
    """The CPU time of a Python module, and what it printed."""
    before = os.times()
    printed = _run_module(*command)
    after = os.times()
    seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return seconds, printed


def _saved(config: dict[str, Any], path: Path) -> Path:
    path.write_text(yaml.safe_dump(config), encoding="utf-8")
    return path


def _eole(work: Path, flags: dict[str, Any], translates: bool) -> tuple[float, float]:
    import torch

    from fairseq_syntax.modules.devices import has_native_bf16

    width, updates = flags["encoder_embed_dim"], flags["max_update"]
    config = {
        "seed": 1,
        "src_vocab": f"{work}/vocabulary.src",
        "tgt_vocab": f"{work}/vocabulary.tgt",
        "data": {
            split: {"path_src": f"{work}/{split}.src", "path_tgt": f"{work}/{split}.tgt"}
            for split in ("train", "valid")
        },
        "model": {
            "hidden_size": width,
            "transformer_ff": flags["encoder_ffn_embed_dim"],
            "heads": flags["encoder_attention_heads"],
            "encoder": {"encoder_type": "transformer", "layers": flags["encoder_layers"]},
            "decoder": {"decoder_type": "transformer", "layers": flags["decoder_layers"]},
            "embeddings": {"word_vec_size": width, "position_encoding_type": "Rotary", "normalize": True},
            "share_decoder_embeddings": True,
        },
        "training": {
            "model_path": f"{work}/model",
            "compute_dtype": "bf16" if has_native_bf16(torch.device("cpu")) else "fp32",
            "num_workers": 0,
            "bucket_size": 32768,
            "batch_type": "tokens",
            "batch_size": flags["max_tokens"],
            "accum_count": [flags["update_freq"]],
            "normalization": "tokens",
            "param_init_method": "xavier_uniform",
            "optim": "adam",
            "adam_beta2": flags["adam_betas"][1],
            "learning_rate": flags["lr"],
            "decay_method": "cosine",
            "warmup_steps": flags["warmup_updates"],
            "max_grad_norm": flags["clip_norm"],
            "dropout": [flags["dropout"]],
            "attention_dropout": [0.0],
            "label_smoothing": flags["label_smoothing"],
            **dict.fromkeys(("train_steps", "valid_steps", "save_checkpoint_steps"), updates),
        },
    }
    seconds, log = _timed("eole.bin.main", "train", "--config", _saved(config, work / "train.yaml"))
    if translates:
        files = {"model_path": f"{work}/model", "src": f"{work}/valid.src", "output": f"{work}/output.dev"}
        search = {"beam_size": BEAM, "alpha": LENPEN, "max_length": _MAX_LENGTH, "compute_dtype": "fp32"}
        _run_module("eole.bin.main", "predict", "--config", _saved(files | search, work / "predict.yaml"))
    return seconds, float(re.findall(r"Validation perplexity: (\S+)", log)[-1])


def _joeynmt(work: Path, flags: dict[str, Any], translates: bool) -> tuple[float, float]:
    width, updates = flags["encoder_embed_dim"], flags["max_update"]
    layers = {
        "type": "transformer",
        "hidden_size": width,
        "ff_size": flags["encoder_ffn_embed_dim"],
        "num_heads": flags["encoder_attention_heads"],
        "dropout": flags["dropout"],
        "layer_norm": "pre",
        "embeddings": {"embedding_dim": width, "scale": True},
    }
    config = {
        "name": "peer",
        "model_dir": f"{work}/model",
        "use_cuda": False,
        "data": {
            "train": f"{work}/train",
            "dev": f"{work}/valid",
            "src": {"lang": "src", "level": "word"},
            "trg": {"lang": "tgt", "level": "word"},
        },
        "model": {
            "encoder": layers | {"num_layers": flags["encoder_layers"]},
            "decoder": layers | {"num_layers": flags["decoder_layers"]},
            "tied_softmax": True,
        },
        "training": {
            "batch_type": "token",
            "batch_size": flags["max_tokens"],
            "batch_multiplier": flags["update_freq"],
            "normalization": "tokens",
            "adam_betas": flags["adam_betas"],
            "scheduling": "warmupinversesquareroot",  # Its exponential decay fails in 2.3.0.
            "learning_rate_peak": flags["lr"],
            "learning_rate_warmup": flags["warmup_updates"],
            "learning_rate_min": 0.0,
            "clip_grad_norm": flags["clip_norm"],
            "label_smoothing": flags["label_smoothing"],
            "updates": updates,
            "epochs": updates,
            "validation_freq": 1000 * updates,  # It would search, and translating does not count.
        },
        "testing": {},
    }
    seconds, _ = _timed("joeynmt", "train", _saved(config, work / "train.yaml"), "--skip-test")

    def test(search: dict[str, Any], *options: object) -> str:
        testing = {"load_model": f"{work}/model/latest.ckpt", "max_output_length": _MAX_LENGTH, **search}
        settings = _saved(config | {"testing": testing}, work / "test.yaml")
        return _run_module("joeynmt", "test", settings, *options)

    if translates:
        test({"beam_size": BEAM, "beam_alpha": LENPEN}, "--output-path", work / "output")
    log = test({"return_prob": "ref", "return_attention": True})  # It scores references only with attention.
    return seconds, float(re.findall(r"ppl: +([\d.]+)", log)[-1])
