"""Translation memories in TMX and XLIFF, as OPUS and translators' tools write them."""

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from lxml import etree

from fairseq_syntax.errors import InputError, setting
from fairseq_syntax.text.languages import codes_for
from fairseq_syntax.text.lines import MAX_LINE_CHARS, open_bytes, squeeze

logger = logging.getLogger(__name__)

LANGUAGE_OPTION = setting("lang", "-s and -t")

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
# These hold the original document's formatting codes, not its text.
_FORMATTING = ("{*}bpt", "{*}ept", "{*}it", "{*}ut")
_PLACEHOLDERS = ("{*}ph", "{*}x")  # For a line break, a tab or a picture.
_PLACEHOLDER = "\uffff"  # No XML text can hold it.
_BETWEEN_WORDS = re.compile(f"(?<=[!-~\u00c0-\u1fff]){_PLACEHOLDER}+(?=[0-9A-Za-z\u00c0-\u1fff])")
_XLIFF_LANGUAGES = ("source-language", "srcLang"), ("target-language", "trgLang")
# Such a target is a copy of the source, or a machine's draft. The last is XLIFF 2's.
_UNTRANSLATED = ("new", "needs-translation", "needs-l10n", "initial")


def read_tmx(path: Path, langs: tuple[str, str]) -> Iterator[tuple[str, str]]:
    """Read one pair from each translation unit, with an empty side for a language that it lacks."""
    codes: set[str] = set()
    has_pair = False
    for unit in _units(path, "{*}tu"):
        variants = [(tuv.get(_XML_LANG) or tuv.get("lang", ""), tuv) for tuv in unit.iterfind("{*}tuv")]
        codes.update(code for code, _ in variants)
        source, target = (_text_in(path, variants, lang) for lang in langs)
        has_pair = has_pair or bool(source and target)
        yield source, target
    if not has_pair:
        raise InputError(
            f"{path} has no pair of {langs[0]} and {langs[1]}; its languages are: "
            f"{', '.join(sorted(codes)) or 'none'}; name two of those ({LANGUAGE_OPTION})"
        )


def read_xliff(path: Path, langs: tuple[str, str]) -> Iterator[tuple[str, str]]:
    """Read XLIFF 1.2 or 2, in either direction. Untranslated segments are left out and counted."""
    untranslated = 0
    for unit in _units(path, "{*}trans-unit", "{*}segment"):
        outside_in = [*reversed(list(unit.iterancestors())), unit]
        attributes = {key: value for element in outside_in for key, value in element.items()}
        is_reversed = _is_reversed(path, unit, attributes, langs)
        states = {element.get("state") for element in (unit, *unit.findall("{*}target"))}
        is_translated = attributes.get("translate") != "no" and states.isdisjoint(_UNTRANSLATED)
        for source, target in _xliff_segments(path, unit):
            if is_translated and target:
                yield (target, source) if is_reversed else (source, target)
            else:
                untranslated += 1
    if untranslated:
        logger.info("%s: left out %d segments that are not translated", path, untranslated)


def _is_reversed(
    path: Path, unit: etree._Element, attributes: dict[str, str], langs: tuple[str, str]
) -> bool:
    codes = [attributes.get(old) or attributes.get(new) or "" for old, new in _XLIFF_LANGUAGES]
    for order in (langs, langs[::-1]):
        if all(not code or codes_for(lang, [code]) for lang, code in zip(order, codes, strict=True)):
            return order != langs
    cause = f"this is from {codes[0]} to {codes[1]}; name those languages ({LANGUAGE_OPTION})"
    raise InputError.at(path, unit.sourceline, cause)


def _xliff_segments(path: Path, unit: etree._Element) -> Iterator[tuple[str, str]]:
    """A unit's pairs. In version 1.2 a unit may mark its sentences, which are then translated one by one."""
    sources, targets = (
        {mark.get("mid"): mark for mark in unit.iterfind(f"{{*}}{side}//{{*}}mrk[@mtype='seg']")}
        for side in ("seg-source", "target")
    )
    if not (sources and targets):
        yield _text_of(path, unit.findall("{*}source")), _text_of(path, unit.findall("{*}target"))
        return
    for number, source in sources.items():
        yield _text_of(path, [source]), _text_of(path, [targets[number]] if number in targets else [])


def _units(path: Path, *tags: str) -> Iterator[etree._Element]:
    with open_bytes(path) as stream:
        try:
            for _, unit in etree.iterparse(stream, tag=tags, resolve_entities=False):
                yield unit
                unit.clear()
                while unit.getprevious() is not None:
                    del unit.getparent()[0]
        except etree.XMLSyntaxError as error:
            raise InputError.at(path, error.lineno or 1, f"not valid XML: {squeeze(error.msg)}") from None
        except Exception as error:  # Each compression library has error types of its own.
            raise InputError(f"{path}: broken or unreadable data: {error}") from None


def _text_in(path: Path, variants: list[tuple[str, etree._Element]], lang: str) -> str:
    codes = codes_for(lang, [code for code, _ in variants])
    if not codes:
        return ""
    variant = next(variant for code, variant in variants if code == codes[0])
    if len({code.lower().replace("_", "-") for code in codes}) > 1:
        cause = f"{' and '.join(dict.fromkeys(codes))} could each be {lang}; name one ({LANGUAGE_OPTION})"
        raise InputError.at(path, variant.sourceline, cause)
    return _text_of(path, variant.findall("{*}seg"))


def _text_of(path: Path, segments: Sequence[etree._Element]) -> str:
    parts = []
    for segment in segments:
        if next(segment.iter(etree.Entity), None) is not None:
            raise InputError.at(path, segment.sourceline, "XML entity definitions are not supported")
        etree.strip_elements(segment, *_FORMATTING, with_tail=False)
        parts.append("".join(_pieces(segment)))
    text = squeeze(_BETWEEN_WORDS.sub(" ", " ".join(parts)).replace(_PLACEHOLDER, ""))
    if len(text) > MAX_LINE_CHARS:
        raise InputError.at(
            path, segments[0].sourceline, f"longer than the limit of {MAX_LINE_CHARS:,} characters"
        )
    return text


def _pieces(element: etree._Element) -> Iterator[str]:
    yield element.text or ""
    placeholders = set(element.iterchildren(*_PLACEHOLDERS))
    for child in element:
        if child in placeholders:
            yield _PLACEHOLDER
        elif isinstance(child.tag, str) and child.get("mtype") != "x-sdl-deleted":  # A comment has no name.
            yield from _pieces(child)
        yield child.tail or ""
