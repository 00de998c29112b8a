"""The size and direction of the two losses' gradients in the weights that they share, early in training."""

import csv
import logging
import sys
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from itertools import count, islice
from pathlib import Path
from statistics import fmean

import torch
from fairseq.trainer import Trainer

from benchmarks.material import resolved
from fairseq_syntax.doctor.speed import Batch, trainer_and_batches


def gradients(trainer: Trainer, batches: Sequence[Batch], weight: float) -> list[torch.Tensor]:
    """With the same dropout masks for any `weight`."""
    criterion, model = trainer.get_criterion(), trainer.get_model()
    usual, criterion.parser_loss_weight = criterion.parser_loss_weight, weight
    torch.manual_seed(1)
    model.train().zero_grad()
    for batch in batches:
        criterion(model, batch)[0].backward()
    criterion.parser_loss_weight = usual
    return [torch.zeros_like(w) if w.grad is None else w.grad.clone() for w in model.encoder.parameters()]


def conflict(trainer: Trainer, batches: Sequence[Batch]) -> tuple[float, float]:
    """The norm of the weighted parsing gradient over that of translation's, and their cosine."""
    translation = gradients(trainer, batches, 0)
    both = gradients(trainer, batches, trainer.get_criterion().parser_loss_weight)
    shared = [
        (own, total - own)
        for own, total in zip(translation, both, strict=True)
        if not torch.equal(own, total)
    ]
    if not shared:
        return 0, 0
    first, second = (torch.cat([part.flatten() for part in side]) for side in zip(*shared, strict=True))
    return (second.norm() / first.norm()).item(), torch.cosine_similarity(first, second, dim=0).item()


def training_batches(trainer: Trainer) -> Iterator[Batch]:
    for epoch in count(1):
        yield from trainer.get_train_iterator(epoch, disable_iterator_cache=True).next_epoch_itr()


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.gradients", description=__doc__)
    parser.add_argument("recipe")
    parser.add_argument("data_bin", type=Path)
    parser.add_argument("systems", nargs="+")
    parser.add_argument("--updates", type=int, nargs="+", default=[25, 50, 100, 200, 300, 400])
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    logging.getLogger().addHandler(logging.NullHandler())
    recipe = resolved(args.recipe, args.set)
    rows = csv.writer(sys.stdout, lineterminator="\n")
    rows.writerow(["system", "updates", "translation nll", "parsing gradient / translation's", "cosine"])
    for system in args.systems:
        trainer, probes = trainer_and_batches(args.data_bin, recipe.systems[system].flags, 4)
        batches = training_batches(trainer)
        for updates in args.updates:
            steps = islice(batches, updates - trainer.get_num_updates())
            losses = [float(trainer.train_step([batch])["nll_loss"]) for batch in steps]
            size, cosine = conflict(trainer, probes)
            rows.writerow([system, updates, f"{fmean(losses):.2f}", f"{size:.2f}", f"{cosine:.2f}"])
            sys.stdout.flush()


if __name__ == "__main__":
    main()
