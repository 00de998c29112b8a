"""Shortens the seconds in which fairseq turns a training's flags into a config. For the fork server alone."""

import copy
from typing import Any

from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from omegaconf.nodes import ValueNode

from fairseq_syntax.pipeline.flags import TRANSLATION, parse_flags


def copy_value_node(node: Any, memo: dict[int, Any]) -> Any:
    """omegaconf's result, without building a node only to overwrite it. Its value is never a container."""
    twin, metadata = object.__new__(type(node)), object.__new__(type(node._metadata))
    vars(metadata).update(vars(node._metadata), flags=dict(node._metadata.flags))
    vars(twin).update(vars(node), _metadata=metadata, _parent=copy.deepcopy(node._parent, memo))
    return twin


def prepare() -> None:
    for kind in ValueNode.__subclasses__():
        kind.__deepcopy__ = copy_value_node  # type: ignore[attr-defined]
    # The first conversion also finds hydra's plugins and builds its grammar, which each step then inherits.
    convert_namespace_to_omegaconf(parse_flags(TRANSLATION | {"arch": "transformer"}))
