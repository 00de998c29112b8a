"""Test sets in NIST SGML, mteval XML and WMT XML."""

import html
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from lxml import etree

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.lines import MAX_LINE_CHARS, squeeze

Role = Literal["source", "reference", "hypothesis"]
SegmentId = tuple[str, str]  # Document and segment.

_ROLES: dict[str, Role] = {
    "srcset": "source",
    "src": "source",
    "refset": "reference",
    "ref": "reference",
    "tstset": "hypothesis",
    "hyp": "hypothesis",
}
_OPENING = re.compile(r"\s*<(\?xml|!DOCTYPE|!--|(mteval|dataset|srcset|refset|tstset|doc)[\s>])", re.I)
_XML_OPENING = re.compile(r"\s*<(\?xml|dataset)")
_XML_DECLARATION = re.compile(r"\A(\s*)<\?xml[^>]*>")
_SGML_TAG = re.compile(r"<(/?)(srcset|refset|tstset|doc|seg)((?:\s[^<>]*)?)>", re.I)
_SGML_ATTRIBUTE = re.compile(r"""\b(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+))""")
# Only with the semicolon: html.unescape alone would read "R&D&copy" or "a&notb" as entities.
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|#[0-9]{1,7}|#x[0-9a-f]{1,6});", re.I)


class Segment(NamedTuple):
    role: Role | None
    version: tuple[str, ...]  # What tells one reference or system from another.
    id: SegmentId
    text: str
    line: int


def is_markup(first_line: str) -> bool:
    return bool(_OPENING.match(first_line))


def read_versions(path: Path, text: str, role: Role) -> list[dict[SegmentId, str]]:
    """The segments of each version that plays `role` in `text`, the content of `path`.

    A file with a single role serves for any: users score a reference as a system, or reverse a pair.
    """
    if (declared := text.find("<!ENTITY")) >= 0:
        raise InputError.at(path, text.count("\n", 0, declared) + 1, "entity declarations are not accepted")
    segments = list(_xml_segments(path, text) if _XML_OPENING.match(text) else _sgml_segments(path, text))
    if len({segment.role for segment in segments}) > 1 or _is_wmt_source(text, segments):
        segments = [segment for segment in segments if segment.role == role]
    if not segments:
        raise InputError(f"{path} holds no {role} segment")
    versions: dict[tuple[str, ...], dict[SegmentId, str]] = {}
    for segment in segments:
        version = versions.setdefault(segment.version, {})
        if segment.id in version:
            raise InputError.at(path, segment.line, f"{describe(segment.id)} appears twice")
        if len(segment.text) > MAX_LINE_CHARS:
            raise InputError.at(path, segment.line, f"longer than the limit of {MAX_LINE_CHARS:,} characters")
        version[segment.id] = squeeze(segment.text)
    return list(versions.values())


def describe(segment: SegmentId) -> str:
    return f"segment {segment[1]!r} of document {segment[0]!r}"


def _is_wmt_source(text: str, segments: list[Segment]) -> bool:
    return "<dataset" in text and all(segment.role == "source" for segment in segments)


def _xml_segments(path: Path, text: str) -> Iterator[Segment]:
    parser = etree.XMLParser(resolve_entities=False, load_dtd=False, no_network=True, remove_comments=True)
    try:
        # The text is decoded already, so the declaration's encoding must not apply.
        root = etree.fromstring(_XML_DECLARATION.sub(r"\1", text), parser)
    except etree.XMLSyntaxError as error:
        raise InputError.at(path, error.lineno, f"not well-formed XML: {error.msg}") from None
    for seg in root.iter("seg"):
        document = next(seg.iterancestors("doc", "DOC"), None)
        group = next(seg.iterancestors(*_ROLES), None)
        if document is None or seg.get("id") is None:
            raise InputError.at(path, seg.sourceline, "a <seg> needs an id and a <doc> around it")
        if group is not None:
            names = [group.get(key, "") for key in ("refid", "sysid", "translator", "system", "lang")]
            yield Segment(
                _ROLES[group.tag],
                (*names, document.get("sysid", "")),
                (document.get("docid") or document.get("id", ""), seg.get("id").strip()),
                "".join(seg.itertext()),
                seg.sourceline,
            )


def _sgml_segments(path: Path, text: str) -> Iterator[Segment]:
    """NIST's SGML is no XML: only the tags that matter are read as tags, and the rest is text."""
    role: Role | None = None
    group: dict[str, str] = {}
    document: dict[str, str] | None = None
    line, counted = 1, 0
    tags = _SGML_TAG.finditer(text)
    for tag in tags:
        line, counted = line + text.count("\n", counted, tag.start()), tag.start()
        closing, name = tag[1], tag[2].lower()
        attributes = {key.lower(): "".join(value) for key, *value in _SGML_ATTRIBUTE.findall(tag[3])}
        if name == "doc":
            document = None if closing else attributes
        elif name != "seg":
            role, group = _ROLES[name], attributes
        elif closing or document is None or "id" not in attributes:
            raise InputError.at(path, line, "a <seg> needs an id and a <doc> around it")
        else:
            end = tag if tag[3].endswith("/") else next(tags, None)
            if end is None or (end is not tag and (end[1], end[2].lower()) != ("/", "seg")):
                raise InputError.at(path, line, "this <seg> is not closed")
            content = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text[tag.end() : end.start()])
            version = (group.get("refid", ""), group.get("sysid", ""), document.get("sysid", ""))
            yield Segment(role, version, (document.get("docid", ""), attributes["id"].strip()), content, line)
