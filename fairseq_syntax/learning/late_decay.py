"""`--lr-scheduler late_decay`: warm up, hold the rate, and decay linearly to zero at `--max-update`.

Until the decay starts, a training does not depend on its length. So a longer one can go on from there.
"""

from dataclasses import dataclass, field
from typing import List  # noqa: UP035  (fairseq reads a flag's type from its name)

from fairseq.dataclass import FairseqDataclass
from fairseq.optim import FairseqOptimizer
from fairseq.optim.lr_scheduler import FairseqLRScheduler, register_lr_scheduler
from omegaconf import II

from fairseq_syntax.modules.flags import FlagError

SCHEDULE = "late_decay"
NEEDS_LENGTH = f"--lr-scheduler {SCHEDULE} ends at --max-update: set that"


@dataclass
class LateDecayConfig(FairseqDataclass):
    warmup_updates: int = field(
        default=0, metadata={"help": "the rate rises linearly over this many updates"}
    )
    decay_share: float = field(
        default=0.4, metadata={"help": "the last share of the updates, where it decays"}
    )
    lr: List[float] = II("optimization.lr")  # noqa: UP006
    max_update: int = II("optimization.max_update")


def decay_start(max_update: int, share: float) -> int:
    """The number of updates that are made before the learning rate starts to decay."""
    return max_update - round(share * max_update)


@register_lr_scheduler(SCHEDULE, dataclass=LateDecayConfig)
class LateDecay(FairseqLRScheduler):
    def __init__(self, cfg: LateDecayConfig, optimizer: FairseqOptimizer) -> None:
        super().__init__(cfg, optimizer)
        if not cfg.max_update:
            raise FlagError("max_update", NEEDS_LENGTH)
        self.peak = cfg.lr[0]
        self.warmup = max(1, cfg.warmup_updates)
        self.end = cfg.max_update
        self.decaying = self.end - decay_start(self.end, cfg.decay_share)
        self.step_update(0)

    def step_update(self, num_updates: int) -> float:
        """Set and return the learning rate of the next update."""
        rising = (num_updates + 1) / self.warmup
        falling = max(0, self.end - num_updates) / (self.decaying + 1)
        self.optimizer.set_lr(self.peak * min(1, rising, falling))
        return self.optimizer.get_lr()
