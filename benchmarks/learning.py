"""CPU time to a fixed validation BLEU: our baseline against stock fairseq, Eole, JoeyNMT or another trainer.

    python -m benchmarks.learning RUN --bleu 10 --ours 600 800 --eole 3000 6000 --lr 0.002 0.004

RUN is a run of `train`, finished or made with --data-only. Each contender trains from nothing on one core,
for each of its numbers of updates until it reaches the score. Aligning counts. Translating does not.
Eole and JoeyNMT must be on PYTHONPATH: see benchmarks/install_toolkits.sh.
"""

import json
import logging
import re
import shlex
import subprocess
import time
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.other_toolkits import train_toolkit
from benchmarks.points import BEAM, LENPEN, Point, bleu_of_subwords
from fairseq_syntax.recipes.flags import FlagValues
from fairseq_syntax.study.stored_plan import RESOLVED

_ADAM_TRAINERS = "stock", "eole", "joeynmt"
_TUNING_SHARE = 0.125  # Of a trainer's first length.


def flags_for(run: Path, is_peer: bool, updates: int, lr: float | None = None) -> FlagValues:
    """A peer's are stock fairseq's: the same sizes and batches, and a schedule that suits a known length."""
    systems = json.loads((run / RESOLVED).read_text(encoding="utf-8"))["systems"]
    ours: FlagValues = systems["baseline"]["flags"] | {"max_update": updates}
    if not is_peer:
        return ours | {"warmup_updates": max(1, updates // 30), "guided_alignment_decay": updates}
    shared = "max_tokens", "update_freq", "dropout", "label_smoothing", "clip_norm", "max_update"
    shape = "encoder_", "decoder_", "share_decoder_", "source_lang", "target_lang"
    flags = {flag: value for flag, value in ours.items() if flag in shared or flag.startswith(shape)}
    stock = {"task": "translation", "criterion": "label_smoothed_cross_entropy", "arch": "transformer"}
    adam = {
        "optimizer": "adam",
        "adam_betas": [0.9, 0.98],
        "lr": lr,
        "warmup_updates": max(100, updates // 10),
    }
    return flags | stock | adam | {"lr_scheduler": "polynomial_decay", "total_num_update": updates}


def train(data_bin: Path, flags: FlagValues, translates: bool = True) -> Point:
    import torch
    from fairseq.data.iterators import GroupedIterator
    from fairseq.sequence_generator import SequenceGenerator
    from fairseq.trainer import Trainer

    from fairseq_syntax.doctor.systems import build, configure

    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    cfg = configure(data_bin, flags | {"cpu": True, "data_buffer_size": 0})
    start = time.process_time()
    task, model = build(cfg)
    trainer = Trainer(cfg, task, model, task.build_criterion(cfg.criterion))
    epochs = trainer.get_train_iterator(epoch=1)
    while trainer.get_num_updates() < cfg.optimization.max_update:
        for samples in GroupedIterator(epochs.next_epoch_itr(), cfg.optimization.update_freq[0]):
            trainer.train_step(samples)
            if trainer.get_num_updates() == cfg.optimization.max_update:
                break
    seconds = time.process_time() - start

    task.load_dataset("valid")
    dictionary = task.target_dictionary
    generator = SequenceGenerator([model.eval()], dictionary, BEAM, 1.5, 10, len_penalty=LENPEN)
    outputs, references, losses = [], [], []
    for batch in task.get_batch_iterator(task.dataset("valid"), max_tokens=2000).next_epoch_itr(
        shuffle=False
    ):
        with torch.no_grad():
            log_probs = model(**batch["net_input"])[0].log_softmax(dim=2)
        real = batch["target"] != dictionary.pad()
        losses += log_probs.gather(2, batch["target"][:, :, None])[real].neg().flatten().tolist()
        if translates:
            outputs += [dictionary.string(beam[0]["tokens"]) for beam in generator.generate([model], batch)]
            references += [dictionary.string(row[row != dictionary.pad()]) for row in batch["target"]]
    bleu = bleu_of_subwords(outputs, references) if translates else 0
    return Point(seconds, bleu, float(np.mean(losses) / np.log(2)))


def in_own_process(run: Path, name: str, updates: int, lr: float | None, translates: bool = True) -> Point:
    """Our allocator settings must not reach the peer."""
    trainer = train if name in ("ours", "stock") else partial(train_toolkit, name)
    flags = flags_for(run, name != "ours", updates, lr)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(trainer, run / "data-bin", flags, translates).result()


def run_peer(command: str, updates: int) -> Point:
    """It prints `N s of training` and `BLEU N`, and its aligner's seconds as `N s of aligning`."""
    words = [word.replace("{updates}", str(updates)) for word in shlex.split(command)]
    output = subprocess.run(words, check=True, capture_output=True, text=True).stdout
    seconds = sum(map(float, re.findall(r"([\d.]+) s of (?:training|aligning)", output)))
    return Point(seconds, float(re.findall(r"BLEU ([\d.]+)", output)[-1]))


def time_to(
    bleu: float, name: str, attempt: Callable[[int], Point], lengths: Sequence[int]
) -> tuple[str, float]:
    """Between the last miss and the first success, or with only one of those a bound."""
    points: list[Point] = []
    for updates in lengths:
        points.append(attempt(updates))
        print(f"{name}, {updates} updates: {points[-1]}", flush=True)
        if points[-1].bleu >= bleu:
            break
    if points[-1].bleu < bleu:
        return "over", points[-1].seconds
    if len(points) == 1:
        return "at most", points[0].seconds
    return "about", float(
        np.interp(bleu, [one.bleu for one in points[-2:]], [one.seconds for one in points[-2:]])
    )


def tuned(
    run: Path, name: str, bleu: float, lengths: Sequence[int], rates: Sequence[float]
) -> tuple[str, float]:
    losses = {}
    for lr in rates if len(rates) > 1 else ():
        point = in_own_process(run, name, round(_TUNING_SHARE * lengths[0]), lr, translates=False)
        losses[lr] = point.bits or 0
        print(f"{name}, rate {lr}: {losses[lr]:.3f} bits", flush=True)
    best = min(rates, key=lambda lr: losses.get(lr, 0))
    return time_to(bleu, name, partial(in_own_process, run, name, lr=best), lengths)


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.learning", description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--bleu", type=float, default=10)
    for name in ("ours", *_ADAM_TRAINERS, "peer"):
        parser.add_argument(f"--{name}", type=int, nargs="+", default=[], metavar="UPDATES")
    parser.add_argument("--lr", type=float, nargs="+", default=[0.002, 0.004], help="Adam's rates to try")
    parser.add_argument("--peer-command", help=f"with {{updates}} in it. {run_peer.__doc__}")
    parser.add_argument("--jobs", type=int, default=2, help="contenders side by side (default: 2)")
    args = parser.parse_args()
    logging.getLogger().addHandler(logging.NullHandler())
    with ThreadPoolExecutor(args.jobs) as cores:
        jobs = {
            name: cores.submit(tuned, args.run, name, args.bleu, lengths, args.lr)
            for name in _ADAM_TRAINERS
            if (lengths := getattr(args, name))
        }
        ours = partial(in_own_process, args.run, "ours", lr=None)
        jobs["ours"] = cores.submit(time_to, args.bleu, "ours", ours, args.ours)
        if args.peer:
            jobs["peer"] = cores.submit(
                time_to, args.bleu, "peer", partial(run_peer, args.peer_command), args.peer
            )
        found = {name: job.result() for name, job in jobs.items()}
    for name, (kind, seconds) in found.items():
        print(f"{name}: {kind} {seconds:.0f} s to {args.bleu:g} BLEU, {seconds / found['ours'][1]:.2f}x ours")


if __name__ == "__main__":
    main()
