"""The step that trains one model, on this machine or through the user's launcher."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fairseq_syntax.learning.late_decay import SCHEDULE
from fairseq_syntax.models.abilities import plugin_sources
from fairseq_syntax.recipes.flags import FlagValues
from fairseq_syntax.recipes.resolved import Resolved
from fairseq_syntax.runner.steps import Call, Extent, Step, call, step_name
from fairseq_syntax.study.checkpoints import has_last_checkpoints
from fairseq_syntax.study.stages import training
from fairseq_syntax.study.text_plan import Artifact


@dataclass(frozen=True)
class Trainings:
    recipe: Resolved
    launcher: Sequence[str] = ()
    sharing_gpus: int = 1

    def step(
        self,
        folder: Path,
        title: str,
        data_bin: Artifact,
        flags: FlagValues,
        seed: int,
        needs: Sequence[Step],
        match: FlagValues | None = None,
    ) -> Step:
        """It writes `folder/checkpoints`. `match` are the flags of a model whose size it must have."""
        out = folder / "checkpoints"
        needed = self.recipe.decoding.checkpoints_needed

        def train_with(own: FlagValues) -> Call:
            return call(
                training.train,
                data_bin.path,
                own | {"seed": seed},
                out,
                self.recipe.processes,
                match,
                launcher=self.launcher,
                keep=needed,
                tensorboard=self.recipe.tensorboard,
                plugins=plugin_sources(flags) or None,
                sharing_gpus=self.sharing_gpus,
            )

        extendable = training.extendable_limits(flags)
        unlimited = {flag: value for flag, value in flags.items() if flag not in extendable}
        limits = {flag: int(str(flags[flag])) for flag in extendable if flags.get(flag)}
        return Step(
            step_name(folder, "train"),
            f"train {title}",
            train_with(flags),
            [out],
            [data_bin.step, *needs],
            unkeyed=["launcher", "keep", "tensorboard", "sharing_gpus"],
            keep_outdated=True,
            resumable=True,
            suffices=lambda run: has_last_checkpoints(run / out, flags, needed),
            extent=Extent(train_with(unlimited), limits, rewinds=flags.get("lr_scheduler") == SCHEDULE),
        )
