"""Recipes of earlier format versions, converted as they are loaded."""

from typing import NamedTuple

from fairseq_syntax.recipes.documents import Document
from fairseq_syntax.recipes.schema import FORMAT_VERSION, Preset
from fairseq_syntax.storage import check_version


class Begun(NamedTuple):
    """The newest version of recipes that the release which began a run knew, and the preset that it took."""

    version: int
    preset: Preset


def name_preset(document: Document) -> None:
    """Up to version 3, the version stood for a preset. A file's own replaces that of its base."""
    version = document.data.get("format_version", FORMAT_VERSION)
    check_version(document.origin_of(("format_version",)).place, version, FORMAT_VERSION)
    if version <= 3:
        document.data.setdefault("preset", "rule" if version == 3 else "fairseq")


def upgrade(document: Document, begun: Begun | None) -> None:
    """To the present version. A run that has `begun` goes on with the meaning that its recipe had then."""
    name_preset(document)
    data = document.data
    data.setdefault("preset", begun.preset if begun and "format_version" not in data else "rule")
    first_read_as = begun.version if begun and begun.preset == data["preset"] else FORMAT_VERSION
    if 1 in (first_read_as, data.get("format_version")):
        for side in ("source", "target"):
            if isinstance(settings := data.setdefault(side, {}), dict):
                settings.setdefault("full_width", "apart")
    if first_read_as >= 3:
        document.drop_displaced()
    data["format_version"] = FORMAT_VERSION
