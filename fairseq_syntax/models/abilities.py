"""What a translation model can do, known from its flags alone. Importing this needs no torch."""

from argparse import Namespace
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from fairseq_syntax.models.plugins import has_plugins, load_plugins, sources_of
from fairseq_syntax.modules.flags import option

BASELINE = "transformer"
CONTROL_CLASSES = "control"  # For --target-syntax, in place of a scheme: as many classes, with no syntax.
ENCODER_OBSTACLE = (
    "a model with a pretrained --encoder cannot be exported: no other engine runs that encoder beside it. "
    "Ship its model folder with this package, or export a student of it (distill_from in a recipe)"
)
_SIZES = {
    f"{side}_{size}" for side in ("encoder", "decoder") for size in ("embed_dim", "ffn_embed_dim", "layers")
}
# What a translator from Hugging Face has beyond fairseq's Transformer.
IMPORTED_FLAGS = (
    "source_tag",
    "source_tag_last",
    "target_tag",
    "start_from_pad",
    "output_bias",
    "frozen_positions",
)
PORTABLE_FLAGS = (
    "rotary_positions",
    *IMPORTED_FLAGS,
)  # Plain fairseq lacks these, and CTranslate2 can follow them.


@dataclass(frozen=True)
class Abilities:
    """A model's class declares these, and its methods add to them."""

    has_head: bool = False  # A parser head for each annotation scheme.
    learns_trees: bool = False  # A head or a method has a loss on trees.
    reads_trees: bool = False  # Trees are a part of its input, so translating needs a parser.
    needs_parser: bool = False  # Training runs --pretrained-parser.
    is_lstm: bool = False
    can_widen: bool = False  # --encoder-ffn-embed-dim can bring it to another model's parameter count.
    training_cost: float = 1.0  # Roughly, against its baseline.
    exports_as: str | None = None  # fairseq's architecture that remains without the parser.
    export_obstacle: str | None = None  # Why `export` refuses it.

    @property
    def needs_trees(self) -> bool:
        return self.learns_trees or self.reads_trees


class HasAbilities:
    abilities: ClassVar[Abilities]


def not_stock(part: str) -> str:
    """An `export_obstacle`."""
    return (
        f"a model with {part} cannot be exported: it does not translate as a stock model does. "
        "Ship its model folder with this package"
    )


def abilities_of(flags: Mapping[str, Any]) -> Abilities:
    """`flags` is `vars(args)`, a checkpoint's model flags or a recipe's: `arch` is enough.

    An unknown architecture or method adds nothing here, and `plugin.check_args` names it.
    The baseline is answered without importing torch.
    """
    arch = str(flags.get("arch") or flags["_name"])
    if arch == BASELINE:
        return Abilities(can_widen=True, exports_as=BASELINE)
    from fairseq_syntax.models.method import all_methods, method_names

    abilities = _declared(arch)
    names = method_names(flags.get("methods") or "")
    methods = {name: all_methods()[name] for name in names if name in all_methods()}
    if flags.get("pretrained_encoder"):
        abilities = replace(abilities, export_obstacle=ENCODER_OBSTACLE)
    in_translation = [name for name, method in methods.items() if not method.training_only]
    if in_translation and not abilities.export_obstacle:
        abilities = replace(abilities, export_obstacle=not_stock(in_translation[0]))
    if (portable := [flag for flag in PORTABLE_FLAGS if flags.get(flag)]) and not abilities.export_obstacle:
        obstacle = f"plain fairseq has no {option(portable[0])}, so this model cannot be exported to it"
        abilities = replace(abilities, export_obstacle=f"{obstacle}: use --to ctranslate2")
    soft_heads = abilities.has_head and bool(flags.get("soft_heads"))
    return replace(
        abilities,
        learns_trees=abilities.has_head or any(method.learns_trees for method in methods.values()),
        reads_trees=any(method.reads_trees for method in methods.values()),
        needs_parser=soft_heads or any(method.needs_parser for method in methods.values()),
    )


def plugin_sources(flags: Mapping[str, object]) -> list[Path]:
    """The source files of the plugins that a system's `flags` use."""
    arch = str(flags.get("arch") or BASELINE)
    if arch == BASELINE or not has_plugins():
        return []
    from fairseq.models import ARCH_CONFIG_REGISTRY

    from fairseq_syntax.models.method import all_methods, method_names

    methods = all_methods()
    names = method_names(flags.get("methods") or "")
    classes = [model_class(arch), *(methods[name] for name in names if name in methods)]
    used: list[type | Callable[..., object]] = [base for used_class in classes for base in used_class.__mro__]
    if arch in ARCH_CONFIG_REGISTRY:
        used.append(ARCH_CONFIG_REGISTRY[arch])
    return sources_of(used)


def model_class(arch: str) -> type:
    """`object` for a name that no one has registered. Importing `fairseq_syntax.plugin` registers ours."""
    from fairseq.models import ARCH_MODEL_REGISTRY

    load_plugins()
    return ARCH_MODEL_REGISTRY.get(arch, object)


def names_size(arch: str) -> bool:
    """Whether `arch` brings a shape of its own. One that only adds to the Transformer does not."""
    from fairseq.models import ARCH_CONFIG_REGISTRY, ARCH_MODEL_NAME_REGISTRY
    from fairseq.models.transformer import TransformerModel

    if not issubclass(model_class(arch), TransformerModel):
        return True
    defaults = ARCH_CONFIG_REGISTRY[arch]
    if not sources_of([defaults]):  # Some of these name the base size.
        return arch != ARCH_MODEL_NAME_REGISTRY[arch]
    own, base = Namespace(), Namespace()
    defaults(own)
    ARCH_CONFIG_REGISTRY[BASELINE](base)
    return any(getattr(own, flag, value) != value for flag, value in vars(base).items() if flag in _SIZES)


def _declared(arch: str) -> Abilities:
    from fairseq.models import ARCH_CONFIG_REGISTRY, ARCH_MODEL_NAME_REGISTRY
    from fairseq.models.lstm import LSTMModel
    from fairseq.models.transformer import TransformerModel

    model = model_class(arch)
    if issubclass(model, HasAbilities):
        return model.abilities
    if model is object:
        return Abilities()
    abilities = Abilities(is_lstm=issubclass(model, LSTMModel), can_widen=issubclass(model, TransformerModel))
    if not model.__module__.startswith("fairseq."):
        return replace(abilities, export_obstacle=not_stock(f"--arch {arch}"))
    # A plugin may name a size of fairseq's model, and plain fairseq does not know that name.
    is_stock = ARCH_CONFIG_REGISTRY[arch].__module__.startswith("fairseq.")
    return replace(abilities, exports_as=arch if is_stock else ARCH_MODEL_NAME_REGISTRY[arch])
