"""The base of the tasks that have no fairseq dictionaries."""

from typing import Any

from fairseq.tasks import FairseqTask

from fairseq_syntax.speedups.fused_adam import optimizer_step
from fairseq_syntax.speedups.memory import keep_freed_memory
from fairseq_syntax.speedups.precision import PrecisionConfig, in_precision


class PlainTask(FairseqTask):
    source_dictionary = target_dictionary = None

    def __init__(self, cfg: PrecisionConfig) -> None:
        super().__init__(cfg)
        keep_freed_memory()

    def optimizer_step(self, optimizer: Any, model: Any, update_num: int) -> None:
        optimizer_step(optimizer)

    def train_step(
        self, sample: dict[str, Any], model: Any, criterion: Any, *args: Any, **kwargs: Any
    ) -> Any:
        return super().train_step(sample, model, in_precision(self.cfg, model, criterion), *args, **kwargs)
