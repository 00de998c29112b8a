"""Translation memories in TMX, as OPUS and translators' tools write them."""

from collections.abc import Iterator
from pathlib import Path

from lxml import etree

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.languages import codes_for
from fairseq_syntax.text.lines import MAX_LINE_CHARS, open_bytes, squeeze

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
# These hold the original document's formatting codes, not its text.
_FORMATTING = ("{*}bpt", "{*}ept", "{*}it", "{*}ph", "{*}ut")


def read_tmx(path: Path, langs: tuple[str, str]) -> Iterator[tuple[str, str]]:
    """One pair a translation unit, with an empty side for a language that it lacks."""
    codes: set[str] = set()
    has_pair = False
    for unit in _units(path):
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


def _units(path: Path) -> Iterator[etree._Element]:
    with open_bytes(path) as stream:
        try:
            for _, unit in etree.iterparse(stream, tag="{*}tu", resolve_entities=False):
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
    if next(variant.iter(etree.Entity), None) is not None:
        raise InputError.at(path, variant.sourceline, "XML entity definitions are not supported")
    etree.strip_elements(variant, *_FORMATTING, with_tail=False)
    text = squeeze(" ".join("".join(segment.itertext()) for segment in variant.iterfind("{*}seg")))
    if len(text) > MAX_LINE_CHARS:
        raise InputError.at(
            path, variant.sourceline, f"longer than the limit of {MAX_LINE_CHARS:,} characters"
        )
    return text
