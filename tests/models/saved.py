"""Checkpoints that need no training."""

import torch

from tests.support import make_trainer


def saved_model(data_bin, path, arch, **flags):
    """A trainer and its checkpoint, with weights unlike those that any other model starts from."""
    trainer = make_trainer(data_bin, arch, **flags)
    generator = torch.Generator().manual_seed(len(arch) + len(str(flags)))
    with torch.no_grad():
        for weight in trainer.model.parameters():
            weight += 0.1 * torch.randn(weight.shape, generator=generator)
    trainer.save_checkpoint(str(path), {"train_iterator": {"epoch": 3, "iterations_in_epoch": 0}})
    return trainer, path
