"""The defaults of our own flags, in a training's key. fairseq's are fixed with its version.

`implied_flags.json` has the value that each flag has where a key does not mention it. As in
`runner/implied.py`, an entry there never changes.
"""

import json
from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from pathlib import Path

from fairseq.criterions import CRITERION_DATACLASS_REGISTRY
from fairseq.models import MODEL_DATACLASS_REGISTRY
from fairseq.optim import OPTIMIZER_DATACLASS_REGISTRY
from fairseq.optim.lr_scheduler import LR_SCHEDULER_DATACLASS_REGISTRY
from fairseq.tasks import TASK_DATACLASS_REGISTRY

import fairseq_syntax.plugin  # noqa: F401  (fills the registries)
from fairseq_syntax.recipes.flags import FlagValues

CONFIGS = {
    "task": TASK_DATACLASS_REGISTRY,
    "criterion": CRITERION_DATACLASS_REGISTRY,
    "optimizer": OPTIMIZER_DATACLASS_REGISTRY,
    "lr_scheduler": LR_SCHEDULER_DATACLASS_REGISTRY,
    "arch": MODEL_DATACLASS_REGISTRY,
}


@cache
def implied_flags() -> dict[str, FlagValues]:
    return json.loads(Path(__file__).with_name("implied_flags.json").read_text(encoding="utf-8"))


def own_defaults(config: type) -> FlagValues:
    """Of the flags that this package declares in a config, but for those that copy another flag."""
    ours = [base for base in config.__mro__ if base.__module__.startswith("fairseq_syntax.")]
    names = {name for base in ours for name in base.__annotations__}
    return {
        field.name: field.default
        for field in fields(config)
        if field.name in names and not str(field.default).startswith("${")
    }


def changed_defaults(flags: Mapping[str, object]) -> FlagValues | None:
    """The defaults that a training with these `flags` takes, where they are not the implied values."""
    changed: FlagValues = {}
    for kind, registry in CONFIGS.items():
        if config := registry.get(flags.get(kind)):
            implied = implied_flags().get(str(flags[kind]), {})
            defaults = own_defaults(config).items()
            changed |= {flag: own for flag, own in defaults if flag not in flags and own != implied.get(flag)}
    return changed or None
