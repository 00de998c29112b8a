"""Test sets in NIST SGML, mteval XML, CWMT XML and WMT XML."""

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
    "tgtset": "hypothesis",
    "hyp": "hypothesis",
}
_SETS = "srcset|refset|tstset|tgtset"
_OPENING = re.compile(rf"\s*<(\?xml|!DOCTYPE|!--|(mteval|dataset|{_SETS}|doc)[\s>])", re.I)
_XML_OPENING = re.compile(r"\s*<(\?xml|dataset)")
_XML_DECLARATION = re.compile(r"\A(\s*)<\?xml[^>]*>")
_XML_COMMENT = re.compile(r"<!--(?:(?!--).)*-->", re.S)
_SGML_ENDING = re.compile(rf"</({_SETS})>\s*(</mteval>\s*)?\Z", re.I)
_SGML_TAG = re.compile(rf"<(/?)({_SETS}|doc|seg)((?:\s[^<>]*)?)>", re.I)
_SGML_ATTRIBUTE = re.compile(r"""\b(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+))""")
# Only with the semicolon: html.unescape alone would read "R&D&copy" or "a&notb" as entities.
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|#[0-9]{1,7}|#x[0-9a-f]{1,6});", re.I)
_NAME_ATTRIBUTES = ("system", "translator", "refid", "sysid")


class Segment(NamedTuple):
    role: Role | None
    author: tuple[str, ...]  # The attributes that tell one reference or system from another.
    site: str
    id: SegmentId
    text: str
    line: int
    in_test_suite: bool


class Version(NamedTuple):
    """The source, one reference or one system's output."""

    name: str
    texts: dict[SegmentId, str]
    in_test_suite: dict[SegmentId, bool]  # For every segment of the file, in this version or not.


def is_markup(first_line: str) -> bool:
    return bool(_OPENING.match(first_line))


def read_versions(path: Path, text: str, role: Role) -> list[Version]:
    """Each version that plays `role` in `text`, the content of `path`.

    A file with a single role serves for any: users score a reference as a system, or reverse a pair.
    """
    segments = _segments(path, text)
    in_test_suite = {segment.id: segment.in_test_suite for segment in segments}
    roles = {segment.role for segment in segments}
    is_wmt_source = roles == {"source"} and "<dataset" in text
    if len(roles) > 1 or is_wmt_source:
        segments = [segment for segment in segments if segment.role == role]
    if not segments:
        raise InputError(f"{path} holds no {role} segment")
    # CWMT's references differ in `site` alone. Elsewhere it may change within one reference.
    by_site = len({(segment.author, segment.id) for segment in segments}) < len(segments)
    versions: dict[tuple[str, ...], dict[SegmentId, str]] = {}
    for segment in segments:
        texts = versions.setdefault((*segment.author, segment.site if by_site else ""), {})
        if segment.id in texts:
            raise InputError.at(path, segment.line, f"{describe(segment.id)} appears twice")
        check_length(path, segment.line, segment.text)
        texts[segment.id] = squeeze(segment.text)
    return [Version(next(filter(None, key), ""), texts, in_test_suite) for key, texts in versions.items()]


def check_length(path: Path, line: int, text: str) -> None:
    if len(text) > MAX_LINE_CHARS:
        raise InputError.at(path, line, f"longer than the limit of {MAX_LINE_CHARS:,} characters")


def describe(segment: SegmentId) -> str:
    return f"segment {segment[1]!r} of document {segment[0]!r}"


def _segments(path: Path, text: str) -> list[Segment]:
    if (declared := text.find("<!ENTITY")) >= 0:
        raise InputError.at(path, text.count("\n", 0, declared) + 1, "entity declarations are not accepted")
    if not _XML_OPENING.match(text):
        return list(_sgml_segments(path, text))
    parser = etree.XMLParser(resolve_entities=False, load_dtd=False, no_network=True, remove_comments=True)
    try:
        # The text is decoded already, so the declaration's encoding must not apply.
        root = etree.fromstring(_XML_DECLARATION.sub(r"\1", text), parser)
    except etree.XMLSyntaxError as error:
        # AI Challenger's files are SGML under an XML declaration. A file that is cut short is neither.
        if _SGML_ENDING.search(text) and "<![CDATA[" not in text:
            uncommented = _XML_COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
            return list(_sgml_segments(path, uncommented))
        raise InputError.at(path, error.lineno, f"not well-formed XML: {error.msg}") from None
    return list(_xml_segments(path, root))


def _segment(
    role: Role | None, group: dict[str, str], document: dict[str, str], number: str, text: str, line: int
) -> Segment:
    """Make a Segment. `group` and `document` are the attributes of the elements around its <seg>."""
    names = [group.get(key, "") for key in _NAME_ATTRIBUTES]
    return Segment(
        role=role,
        author=(*names, document.get("sysid", ""), group.get("lang", "")),
        site=document.get("site") or group.get("site", ""),
        id=(document.get("docid") or document.get("id", ""), number.strip()),
        text=text,
        line=line,
        in_test_suite="testsuite" in document,
    )


def _xml_segments(path: Path, root: etree._Element) -> Iterator[Segment]:
    for seg in root.iter("seg"):
        document = next(seg.iterancestors("doc", "DOC"), None)
        group = next(seg.iterancestors(*_ROLES), None)
        if document is None or seg.get("id") is None:
            raise InputError.at(path, seg.sourceline, "a <seg> needs an id and a <doc> around it")
        if group is not None:
            text = "".join(seg.itertext())
            yield _segment(
                _ROLES[group.tag], group.attrib, document.attrib, seg.get("id"), text, seg.sourceline
            )


def _sgml_segments(path: Path, text: str) -> Iterator[Segment]:
    """Read NIST's SGML, which is not XML.

    Only the tags that matter are read as tags, and the rest is text.
    """
    role: Role | None = None
    group: dict[str, str] = {}
    document: dict[str, str] | None = None
    line = 1
    counted_to = 0
    tags = _SGML_TAG.finditer(text)
    for tag in tags:
        line += text.count("\n", counted_to, tag.start())
        counted_to = tag.start()
        closing, name, inside = tag.groups()
        # Of a repeated attribute the first counts, as in mteval.
        attributes = {key.lower(): "".join(value) for key, *value in _SGML_ATTRIBUTE.findall(inside)[::-1]}
        if name.lower() == "doc":
            document = None if closing else attributes
        elif name.lower() != "seg":
            role = _ROLES[name.lower()]
            group = attributes
        elif closing or document is None or "id" not in attributes:
            raise InputError.at(path, line, "a <seg> needs an id and a <doc> around it")
        elif inside.endswith("/"):
            yield _segment(role, group, document, attributes["id"], "", line)
        else:
            end = next(tags, None)
            if end is None or not end[0].lower().startswith("</seg"):
                raise InputError.at(path, line, "this <seg> is not closed")
            content = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text[tag.end() : end.start()])
            yield _segment(role, group, document, attributes["id"], content, line)
