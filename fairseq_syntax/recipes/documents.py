"""A recipe's YAML as plain data, with the place that each key came from."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from fairseq_syntax.errors import InputError, excerpt, place
from fairseq_syntax.text.lines import read_lines

MAX_RECIPE_CHARS = 100_000
MAX_DEPTH = 20

Key = tuple[str | int, ...]


@dataclass(frozen=True)
class Origin:
    place: str  # For messages.
    folder: Path  # Where a relative path starts.


@dataclass
class Document:
    data: dict[str, Any]
    origins: dict[Key, Origin] = field(default_factory=dict)

    def origin_of(self, key: Key) -> Origin:
        """That of the longest part of `key` that was written down."""
        return next(self.origins[key[:end]] for end in range(len(key), -1, -1) if key[:end] in self.origins)

    def error(self, key: Key, cause: str) -> InputError:
        name = ".".join(map(str, key))
        return InputError(f"{self.origin_of(key).place}: {name}{': ' if name else ''}{cause}")

    def extend(self, child: "Document") -> None:
        """Lay `child` over this. Mappings merge, except `systems`; `null` removes a key."""
        if "systems" in child.data:
            self.data.pop("systems", None)
        self._merge(self.data, child.data, ())
        self.origins |= child.origins

    def inherit(self, key: Key, base: Key) -> None:
        """Lay the section at `key` over a copy of the one at `base`, as `extend` does."""
        section, own = self._at(key), self.origins.copy()
        merged = deepcopy(self._at(base))
        for other, origin in own.items():
            if other[: len(base)] == base and other != base:
                self.origins[(*key, *other[len(base) :])] = origin
        self._merge(merged, section, key)
        self.origins |= own
        section.clear()
        section.update(merged)

    def _at(self, key: Key) -> Any:
        node: Any = self.data
        for part in key:
            node = node[part]
        return node

    def _merge(self, base: dict[str, Any], over: dict[str, Any], at: Key) -> None:
        for name, value in over.items():
            if isinstance(value, dict) and isinstance(base.get(name), dict):
                self._merge(base[name], value, (*at, name))
            elif value is None:
                base.pop(name, None)
            else:
                base[name] = value
                self._forget((*at, name))

    def _forget(self, key: Key) -> None:
        self.origins = {other: origin for other, origin in self.origins.items() if other[: len(key)] != key}

    def assign(self, assignment: str) -> None:
        """Apply one `--set KEY=VALUE`. The value is YAML, and `null` removes the key."""
        where = f"--set {excerpt(assignment, 80)}"
        path, equals, text = assignment.partition("=")
        if not (equals and all(path.split("."))):
            raise InputError(f"{where}: expected KEY=VALUE, as in train.max_epoch=10")
        node: Any = self.data
        key: Key = ()
        for depth, part in enumerate(parts := path.split("."), 1):
            index: Any = _index(node, part, f"{where}: {'.'.join(map(str, key))}")
            key = (*key, index)
            if depth < len(parts):
                if isinstance(node, dict) and node.get(index) is None:
                    node[index] = {}
                    self.origins[key] = Origin(where, Path.cwd())
                node = node[index]
        value = _parse(text, lambda _: where)[0]
        if value is not None:
            node[index] = value
        elif isinstance(node, list) or index in node:
            del node[index]
        else:
            raise InputError(f"{where}: the recipe has no {path} to remove")
        self._forget(key)
        self.origins[key] = Origin(where, Path.cwd())


def _index(node: Any, part: str, where: str) -> str | int:
    if isinstance(node, dict):
        return part
    if not isinstance(node, list):
        raise InputError(f"{where} is a single value, with no key {part!r}")
    if not (part.isdecimal() and int(part) < len(node)):
        raise InputError(f"{where} is a list of {len(node)}, counted from 0, with no item {part!r}")
    return int(part)


def read_document(path: Path) -> Document:
    lines, size = [], 0
    for number, line in enumerate(read_lines(path), 1):
        lines.append(line)
        if (size := size + len(line) + 1) > MAX_RECIPE_CHARS:
            raise InputError.at(path, number, f"a recipe is limited to {MAX_RECIPE_CHARS:,} characters")
    data, numbers = _parse("\n".join(lines), lambda line: place(path, line))
    if not isinstance(data, dict):
        raise InputError.at(path, 1, "a recipe is a YAML mapping, with keys such as corpus and systems")
    folder = path.absolute().parent
    origins = {key: Origin(place(path, line), folder) for key, line in numbers.items()}
    return Document(data, {(): Origin(str(path), folder), **origins})


def _parse(text: str, where: Callable[[int], str]) -> tuple[Any, dict[Key, int]]:
    """The data, and the line of each key. `where` turns a line number into a place."""
    lines: dict[Key, int] = {}

    def convert(node: yaml.Node, key: Key) -> Any:
        if isinstance(node, yaml.SequenceNode):
            lines.update({(*key, index): item.start_mark.line + 1 for index, item in enumerate(node.value)})
            return [convert(item, (*key, index)) for index, item in enumerate(node.value)]
        if not isinstance(node, yaml.MappingNode):
            return _scalar(node)
        mapping = {}
        for name, value in node.value:
            if not isinstance(name, yaml.ScalarNode) or name.value in mapping:
                cause = (
                    f"{name.value} is given twice" if isinstance(name.value, str) else "a key must be text"
                )
                raise InputError(f"{where(name.start_mark.line + 1)}: {cause}")
            lines[(*key, name.value)] = name.start_mark.line + 1
            mapping[name.value] = convert(value, (*key, name.value))
        return mapping

    try:
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if isinstance(event, yaml.AliasEvent) or depth > MAX_DEPTH:
                cause = "nested too deeply" if depth > MAX_DEPTH else "aliases are not accepted; use extends"
                raise yaml.MarkedYAMLError(problem=cause, problem_mark=event.start_mark)  # type: ignore[arg-type]
        root = yaml.compose(text, yaml.SafeLoader)
        return (convert(root, ()) if root else None), lines
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = mark.line + 1 if mark else text.count("\n", 0, getattr(error, "position", 0)) + 1
        raise InputError(f"{where(line)}: {getattr(error, 'problem', None) or error}") from None


def _scalar(node: yaml.Node) -> Any:
    """As YAML 1.2 reads it: `3e-4` is a number, while `no` (Norwegian), `1:30` and dates are text."""
    text = node.value
    if getattr(node, "style", None):
        return text
    if text.lower() in ("", "~", "null", "true", "false"):
        return {"true": True, "false": False}.get(text.lower())
    for kind in (int, float) if any(map(str.isdigit, text)) else ():
        try:
            return kind(text)
        except ValueError:
            continue
    return text
