"""A recipe's YAML as plain data, with the place that each key came from."""

import re
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from fairseq_syntax.errors import InputError, excerpt, place
from fairseq_syntax.text.lines import read_lines

MAX_RECIPE_CHARS = 100_000
MAX_DEPTH = 20
_CONSTANTS = {"": None, "~": None, "null": None, "true": True, "false": False}
_UNWRITABLE = re.compile("[\x00\ud800-\udfff]")

Key = tuple[str | int, ...]
Node = Any  # What YAML gives, before the schema has checked it.

# A section that names a whole new set of files, or an outside parser, inherits nothing from the old one.
_FORMS = [
    {"source", "target"},
    {"source", "references"},
    {"tsv"},
    {"jsonl"},
    {"file"},
    {"data_bin"},
    {"spacy"},
    {"external"},
]


@dataclass(frozen=True)
class Origin:
    place: str  # For messages.
    folder: Path  # Where a relative path starts.


@dataclass
class Document:
    data: dict[str, Node]
    origins: dict[Key, Origin]
    files: list[Path]  # The recipe's own, and those that it extends.
    displaced: dict[str, Origin] = field(default_factory=dict)  # Held-out splits of a base, by name.

    def origin_of(self, key: Key) -> Origin:
        """That of the longest part of `key` that was written down."""
        return next(self.origins[key[:end]] for end in range(len(key), -1, -1) if key[:end] in self.origins)

    def error(self, key: Key, cause: str) -> InputError:
        name = ".".join(map(str, key))
        return InputError(f"{self.origin_of(key).place}: {name}{': ' if name else ''}{cause}")

    def extend(self, child: "Document") -> None:
        """Lay `child` over this. Mappings merge, but for `systems` and new files; `null` removes a key."""
        self.data.pop("description", None)
        if "systems" in child.data:
            self.data.pop("systems", None)
        self._note_displaced(child.data.get("corpus"))
        self._merge(self.data, child.data, ())
        self.origins |= child.origins
        self.files += child.files

    def _note_displaced(self, corpus: Node) -> None:
        inherited = self.data.get("corpus")
        if isinstance(corpus, dict) and isinstance(inherited, dict):
            for key, split in (("valid", "valid"), ("tests", "test")):
                if corpus.get(key) and key not in inherited:
                    self.displaced[split] = self.origin_of(("corpus", "hold_out", split))

    def drop_displaced(self) -> None:
        """A recipe that names its own validation or test set inherits no held-out one."""
        corpus = self.data.get("corpus")
        hold_out = corpus.get("hold_out") if isinstance(corpus, dict) else None
        for split, origin in self.displaced.items():
            is_inherited = self.origin_of(("corpus", "hold_out", split)) == origin
            if isinstance(hold_out, dict) and split in hold_out and is_inherited:
                del hold_out[split]

    def inherit(self, key: Key, base: Key) -> None:
        """Lay the section at `key` over a copy of the one at `base`, as `extend` does."""
        section = self.at(key[:-1])[key[-1]]
        own = self.origins.copy()
        merged = deepcopy(self.at(base))
        for other, origin in own.items():
            if other[: len(base)] == base and other != base:
                self.origins[(*key, *other[len(base) :])] = origin
        self._merge(merged, section, key)
        self.origins |= own
        section.clear()
        section.update(merged)

    def at(self, key: Key) -> Node:
        """The section at `key`, or an empty one."""
        node: Node = self.data
        for part in key:
            node = node.get(part, {}) or {}
        return node

    def _merge(self, base: dict[str, Node], over: dict[str, Node], at: Key) -> None:
        for name, value in over.items():
            if isinstance(value, dict) and isinstance(base.get(name), dict):
                named = {key for key in value if value[key]}
                if (*at, name)[0] in ("corpus", "parser", "parsers") and any(
                    form <= named for form in _FORMS
                ):
                    base[name] = {}
                    self._forget((*at, name))
                self._merge(base[name], value, (*at, name))
            elif value is None and not _turns_flag_off(at, name, is_inherited=name in base):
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
        node: Node = self.data
        key: Key = ()
        for depth, part in enumerate(parts := path.split("."), 1):
            index: Node = _index(node, part, f"{where}: {'.'.join(map(str, key))}")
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
        elif _turns_flag_off(key[:-1], str(index), is_inherited=False):
            node[index] = None
        else:
            raise InputError(f"{where}: the recipe has no {path} to remove")
        self._forget(key)
        self.origins[key] = Origin(where, Path.cwd())


def _turns_flag_off(section: Key, name: str, is_inherited: bool) -> bool:
    """Whether a `null` must stay, since `train` or the preset would otherwise set that flag again."""
    if len(section) == 2 and section[0] == "systems":
        return name != "grid"
    return section[-1:] == ("train",) and section[0] != "corpus" and not is_inherited


def _index(node: Node, part: str, where: str) -> str | int:
    if isinstance(node, dict):
        return part
    if not isinstance(node, list):
        raise InputError(f"{where} is a single value, with no key {part!r}")
    if not (part.isdecimal() and int(part) < len(node)):
        raise InputError(f"{where} is a list of {len(node)}, counted from 0, with no item {part!r}")
    return int(part)


def read_document(path: Path) -> Document:
    lines = []
    size = 0
    for number, line in enumerate(read_lines(path), 1):
        lines.append(line)
        if (size := size + len(line) + 1) > MAX_RECIPE_CHARS:
            raise InputError.at(path, number, f"a recipe is limited to {MAX_RECIPE_CHARS:,} characters")
    data, numbers = _parse("\n".join(lines), lambda line: place(path, line))
    if not isinstance(data, dict):
        raise InputError.at(path, 1, "a recipe is a YAML mapping, with keys such as corpus and systems")
    folder = path.absolute().parent
    origins = {key: Origin(place(path, line), folder) for key, line in numbers.items()}
    return Document(data, {(): Origin(str(path), folder), **origins}, [path.absolute()])


def _parse(text: str, where: Callable[[int], str]) -> tuple[Node, dict[Key, int]]:
    """The data, and the line of each key. `where` turns a line number into a place."""
    lines: dict[Key, int] = {}

    def convert(node: yaml.Node, key: Key) -> Node:
        if isinstance(node, yaml.SequenceNode):
            lines.update({(*key, index): item.start_mark.line + 1 for index, item in enumerate(node.value)})
            return [convert(item, (*key, index)) for index, item in enumerate(node.value)]
        if not isinstance(node, yaml.MappingNode):
            if _UNWRITABLE.search(node.value):
                raise InputError(f"{where(node.start_mark.line + 1)}: an escape here stands for no character")
            return _scalar(node)
        mapping = {}
        for name, value in node.value:
            line = name.start_mark.line + 1
            if not isinstance(name, yaml.ScalarNode) or _UNWRITABLE.search(name.value):
                raise InputError(f"{where(line)}: a key must be text")
            if name.value in mapping:
                raise InputError(f"{where(line)}: {name.value} is given twice")
            lines[(*key, name.value)] = line
            mapping[name.value] = convert(value, (*key, name.value))
        return mapping

    try:
        _refuse_expansion(text, where)
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"{where(line)}: {error.reason}") from None
    except yaml.MarkedYAMLError as error:
        assert error.problem_mark
        raise InputError(f"{where(error.problem_mark.line + 1)}: {error.problem}") from None
    return (convert(root, ()) if root else None), lines


def _refuse_expansion(text: str, where: Callable[[int], str]) -> None:
    """Read `text` as a stream of events, before anything is built from it."""
    loader = yaml.SafeLoader(text)
    depth = 0
    while True:
        try:
            event = loader.get_event()
        except (ValueError, OverflowError):
            raise InputError(f"{where(loader.line + 1)}: an escape here stands for no character") from None
        if event is None:
            return
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        assert event.start_mark
        if depth > MAX_DEPTH:
            raise InputError(f"{where(event.start_mark.line + 1)}: nested too deeply")
        if isinstance(event, yaml.AliasEvent):
            raise InputError(f"{where(event.start_mark.line + 1)}: aliases are not accepted; use extends")


def _scalar(node: yaml.Node) -> Node:
    """As YAML 1.2 reads it: `3e-4` is a number, while `no` (Norwegian), `1:30` and dates are text."""
    text = node.value
    if isinstance(node, yaml.ScalarNode) and node.style:
        return text
    if text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    if any(map(str.isdigit, text)):
        for kind in (int, float):
            with suppress(ValueError):
                return kind(text)
    return text
