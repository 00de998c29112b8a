"""The base of the criterions of a `PlainTask`."""

from typing import Any

from fairseq.criterions import FairseqCriterion


class PlainCriterion(FairseqCriterion):
    def __init__(self, task: Any) -> None:
        # fairseq's constructor asks the task for a target dictionary.
        super().__init__(None)
        self.task = task

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True
