"""Count the operations that the host issues for one update of the rule's largest model on a GPU.

A large GPU finishes an operation about as fast as the host issues the next, so the count bounds the speed.
It needs no GPU: a CPU runs the GPU's code, and the count does not depend on the batch or the widths.
"""

import logging
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode

from fairseq_syntax.doctor.checks import Place
from fairseq_syntax.doctor.corpus import write_small
from fairseq_syntax.doctor.speed import trainer_and_batches
from fairseq_syntax.modules import devices
from fairseq_syntax.recipes import sizing
from fairseq_syntax.recipes.flags import TRANSLATION

ARCHITECTURES = {
    "baseline": "transformer_syntax",
    "share-equal": "transformer_share_equal",
    "stack-hidden": "transformer_stack_hidden",
}
_WIDTH = 64


class Operations(TorchDispatchMode):
    """A view makes no kernel, but still costs the host its time."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_view = operation.is_view or operation.overloadpacket.__name__ == "_unsafe_view"
        self.counts["views" if is_view else "kernels"] += 1
        return operation(*args, **kwargs or {})


def count(data_bin: Path, arch: str) -> Counter[str]:
    flags = TRANSLATION | sizing.shape_flags(sizing.SIZES[-1], {"encoder_embed_dim": _WIDTH})
    flags |= sizing.training_flags(_WIDTH, 1000) | {"arch": arch, "max_tokens": 200, "precision": "bf16"}
    trainer, (first, second) = trainer_and_batches(data_bin, flags | {"cpu": True, "lexical_start": False}, 2)
    trainer.train_step([first])
    with Operations() as mode:
        trainer.train_step([second])
    return mode.counts


def main() -> None:
    logging.getLogger().addHandler(logging.NullHandler())
    devices.SHORTCUT_DEVICES.clear()
    with tempfile.TemporaryDirectory() as folder:
        write_small(Place(Path(folder)))
        for system, arch in ARCHITECTURES.items():
            counts = count(Path(folder, "small/data-bin"), arch)
            print(f"{system:<14}{counts['kernels']:>6} kernels{counts['views']:>6} views")


if __name__ == "__main__":
    main()
