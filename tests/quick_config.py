"""Shortens the seconds in which fairseq turns flags into a config. It is for tests alone."""

import copy
import sys
from typing import Any

from fairseq.dataclass import utils
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental import compose
from omegaconf import Container, DictConfig, _utils
from omegaconf.nodes import ValueNode

from fairseq_syntax.recipes.flags import TRANSLATION, parse_flags

PLAIN = {type(None), bool, int, float, str}
VALUE_NODES = set(ValueNode.__subclasses__())


def copy_value_node(node: Any, memo: dict[int, Any]) -> Any:
    """omegaconf's result, without building a node only to overwrite it. Its value is never a container."""
    twin, metadata = object.__new__(type(node)), object.__new__(type(node._metadata))
    vars(metadata).update(vars(node._metadata), flags=dict(node._metadata.flags))
    vars(twin).update(vars(node), _metadata=metadata, _parent=copy.deepcopy(node._parent, memo))
    return twin


class Composer:
    """hydra composes the first config. A later one is a copy, with the overrides that differ applied."""

    def __init__(self) -> None:
        self.first: DictConfig | None = None
        self.applied: set[str] = set()

    def __call__(self, name: str, overrides: list[str], strict: bool) -> DictConfig:
        if self.first is None:
            self.first, self.applied = compose(name, overrides, strict=strict), set(overrides)
        cfg, fresh, changes = copy.deepcopy(self.first), set(), []
        for override in overrides:
            key, _, value = override.partition("=")
            group, inside, _ = key.partition(".")
            if inside and (group in fresh or override not in self.applied):
                changes.append(override)
            elif override not in self.applied:
                # Such as another task, which starts from its own defaults.
                if f"{value}.yaml" not in ConfigStore.instance().repo.get(group, ()):
                    return compose(name, overrides, strict=strict)
                # Assignment would hold the new section to the type of the old one.
                node = vars(cfg)["_content"][group] = (
                    ConfigStore.instance().load(f"{group}/{value}.yaml").node
                )
                node._set_parent(cfg)
                node._set_key(group)
                fresh.add(group)
        ConfigLoaderImpl._apply_overrides_to_config(OverridesParser.create().parse_overrides(changes), cfg)
        return cfg


def skip_repeated_imports() -> None:
    """omegaconf calls these for every value that is read or set, and each imports modules at every call."""
    stock_kind, stock_is_structured = _utils.get_value_kind, _utils.is_structured_config

    def get_value(value: Any) -> Any:
        if type(value) in VALUE_NODES:
            return value._val
        if type(value) in PLAIN:
            return value
        if isinstance(value, Container) and value._is_none():
            return None
        return value._value() if isinstance(value, ValueNode) else value

    def get_value_kind(value: Any, return_match_list: bool = False) -> Any:
        plain = value._val if type(value) in VALUE_NODES else value
        if type(plain) not in PLAIN or (type(plain) is str and (plain == "???" or "${" in plain)):
            return stock_kind(value, return_match_list)
        return (_utils.ValueKind.VALUE, None) if return_match_list else _utils.ValueKind.VALUE

    def is_structured_config(value: Any) -> bool:
        return type(value) not in PLAIN and type(value) not in VALUE_NODES and stock_is_structured(value)

    quick = {"_get_value": get_value, "get_value_kind": get_value_kind}
    quick["is_structured_config"] = is_structured_config
    for name, module in list(sys.modules.items()):
        if name.startswith("omegaconf."):
            vars(module).update({key: function for key, function in quick.items() if key in vars(module)})


def prepare() -> None:
    skip_repeated_imports()
    for kind in VALUE_NODES:
        kind.__deepcopy__ = copy_value_node  # type: ignore[attr-defined]
    utils.compose = Composer()
    # Each step inherits the first config, with hydra's plugins found and its grammar built.
    utils.convert_namespace_to_omegaconf(parse_flags(TRANSLATION | {"arch": "transformer"}))
