"""Translation memories in TMX and XLIFF, as OPUS and translators' tools write them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from lxml import etree

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.languages import codes_for
from fairseq_syntax.text.lines import MAX_LINE_CHARS, open_bytes, squeeze

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
# These hold the original document's formatting codes, not its text.
_FORMATTING = ("{*}bpt", "{*}ept", "{*}it", "{*}ut")
_PLACEHOLDERS = ("{*}ph", "{*}x")  # For a line break, a tab or a picture.
_PLACEHOLDER = "\uffff"  # No XML text can hold it.
_BETWEEN_WORDS = re.compile(f"(?<=[!-~\u00c0-\u1fff]){_PLACEHOLDER}+(?=[0-9A-Za-z\u00c0-\u1fff])")
_XLIFF_LANGUAGES = ("source-language", "srcLang"), ("target-language", "trgLang")


def read_tmx(path: Path, langs: tuple[str, str]) -> Iterator[tuple[str, str]]:
    """One pair a translation unit, with an empty side for a language that it lacks."""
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
            f"{', '.join(sorted(codes)) or 'none'} (-s and -t, or a recipe's source.lang and target.lang)"
        )


def read_xliff(path: Path, langs: tuple[str, str]) -> Iterator[tuple[str, str]]:
    """Versions 1.2 and 2, in either direction. What is not translated yet has an empty side."""
    for unit in _units(path, "{*}trans-unit", "{*}segment"):
        above = {key: value for parent in unit.iterancestors() for key, value in parent.items()}
        codes = [above.get(old) or above.get(new) or "" for old, new in _XLIFF_LANGUAGES]
        source, target = (_text_of(path, unit.findall(side)) for side in ("{*}source", "{*}target"))
        for own_langs, pair in ((langs, (source, target)), (langs[::-1], (target, source))):
            if all(not code or codes_for(lang, [code]) for lang, code in zip(own_langs, codes, strict=True)):
                yield pair
                break
        else:
            cause = f"this is from {codes[0]} to {codes[1]}: see -s and -t, or a recipe's lang"
            raise InputError.at(path, unit.sourceline, cause)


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
    variant = dict(variants)[codes[0]]
    if len(codes) > 1:
        cause = f"{' and '.join(codes)} could each be {lang}; name one (-s and -t, or a recipe's lang)"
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
        elif isinstance(child.tag, str):  # Not a comment.
            yield from _pieces(child)
        yield child.tail or ""
