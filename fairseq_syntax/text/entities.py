"""HTML entities in raw text, and the same entities as Moses's tokeniser writes them."""

import html
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from html.entities import name2codepoint
from itertools import chain, islice
from pathlib import Path

from fairseq_syntax.text.languages import SAMPLE_LINES
from fairseq_syntax.text.lines import squeeze

logger = logging.getLogger(__name__)

# Only with the semicolon, and only HTML 4's names: `R&D;` and `?a=1&copy=2` are text.
_ENTITY = re.compile(f"&(?:{'|'.join(name2codepoint)}|apos|#[0-9]{{1,7}}|#[xX][0-9a-fA-F]{{1,6}});")
# Escaped text has no `<` or `&` of its own.
_MEANS_ENTITIES = re.compile(
    r"<|(?<!\S)&(?!\S)|实体|實體|转义|轉義"
    r"|(?<![a-z])(?:x?html|xml|entity|entities|ampersands?|escaped as)(?![a-z])",
    re.I,
)
_MOSES_ESCAPE = re.compile(r"(?<!\S)(?:&(?:quot|apos|#91|#93|#124);|&apos;(?i:[stdm]|re|ve|ll)|@-@)(?!\S)")
_LONE_ENTITY = re.compile(r"(?<!\S)&(?:amp|lt|gt);(?!\S)|\w&apos; ")  # Raw text has these too.
_PUNCTUATION_APART = re.compile(r"\S [.,。，](?!\S)")
_PUNCTUATION_ATTACHED = re.compile(r"\w(?:[.,](?!\S)|[。，])")


def has_moses_escapes(line: str) -> bool:
    """Whether the line has Moses's escapes, as `didn &apos;t` has and `didn&apos;t` has not."""
    if "&" not in line and "@" not in line:  # Far quicker than a search.
        return False
    is_escaped = _MOSES_ESCAPE.search(line) or (_LONE_ENTITY.search(line) and _PUNCTUATION_APART.search(line))
    return bool(is_escaped) and not _MEANS_ENTITIES.search(line)


def decode_entities(line: str) -> str:
    """Decode HTML entities. A line that is markup, or speaks of it, means its entities and keeps them."""
    if not _ENTITY.search(line) or _MEANS_ENTITIES.search(line):
        return line
    # Crawled text is often escaped twice.
    while (decoded := _ENTITY.sub(lambda entity: html.unescape(entity[0]), line)) != line:
        line = decoded
    return squeeze(line)


def _is_raw(sample: Sequence[str]) -> bool:
    """Whether the text is not tokenised.

    Tokenised text keeps its escapes, because its subword model, dictionary and references have them too.
    """
    apart = sum(bool(_PUNCTUATION_APART.search(line) or _MOSES_ESCAPE.search(line)) for line in sample)
    return apart <= sum(bool(_PUNCTUATION_ATTACHED.search(line)) for line in sample)


def without_entities(lines: Iterable[str], name: Path | str) -> Iterator[str]:
    """The lines of one side, with their entities decoded if the side is raw text."""
    lines = iter(lines)
    sample = list(islice(lines, SAMPLE_LINES))
    is_raw = _is_raw(sample)
    changed = 0
    for line in chain(sample, lines):
        decoded = decode_entities(line) if is_raw and "&" in line else line
        changed += decoded != line
        yield decoded
    if changed:
        logger.info("%s: decoded HTML entities in %d lines", name, changed)
