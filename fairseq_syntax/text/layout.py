"""What a line has beside its sentences: the markers of lists, tables and subtitles, tags, links and emoji."""

from collections.abc import Iterator
from typing import NamedTuple

import regex

from fairseq_syntax.text.verbatim import find_literals, masked

_TIME = r"[0-9]{1,3}(?::[0-9]{2}){1,2}(?:[.,][0-9]{1,3})?"
_PREFIX = regex.compile(
    r"(?:[ \t]++|(?:#{1,6}|[-*+]|[0-9]{1,3}[.)]|\([a-z0-9]{1,4}\)|\[[ xX]\])[ \t]|>++[ \t]|[•▪◦‣●■]"
    rf"|\[{_TIME}(?: --> {_TIME})?\]|{_TIME} --> {_TIME}.*|WEBVTT\b.*|Dialogue:(?:[^,]*+,){{9}})*+"
)
_HARD_BREAK = regex.compile(r"(?<! )  ++$")
_TABLE_ROW = regex.compile(r"\|.*\|\s*$")
_CELL_BORDER = regex.compile(r"(?<! ) *+(?<!\\)\| *+")
_FENCE = regex.compile(r"[ \t>]*+(?P<fence>`{3,}+|~{3,}+)(?P<language>[^`~]*+)$")

_PICTURE = r"[[\p{Extended_Pictographic}\p{Regional_Indicator}♪♫★☆]--[©®™‼⁉]]|[#*0-9]\ufe0f?\u20e3"
_ATTRIBUTES = r"(?:\.[\w.]++)?(?: [A-Za-z-]++=[^<>]{1,200})?"
_INNER = "(?P<inner>.{1,1000}?)"
_MARKUP = regex.compile(
    rf"(?P<opening><(?P<name>[A-Za-z][A-Za-z0-9]*+){_ATTRIBUTES}>){_INNER}(?P<closing></(?P=name)>)"
    r"|(?<![A-Za-z0-9])(?P<opening>!?\[)(?P<inner>[^\[\]]{1,1000})(?P<closing>\]\([^()]{1,1000}\))"
    rf"|(?<![A-Za-z0-9*_~])(?P<opening>\*{{1,3}}+|__|~~)(?=\S){_INNER}(?<=[^\s*])(?P<closing>(?P=opening))"
    r"(?![A-Za-z0-9*])"
    rf"|(?P<emoji>(?:(?:{_PICTURE})[\p{{Emoji_Modifier}}\ufe0f\u200d\U000e0020-\U000e007f]*)+)"
    rf"|</?[A-Za-z][A-Za-z0-9]*+{_ATTRIBUTES} ?/?>|<v [^<>]{{1,50}}>|<{_TIME}>|\{{\\[^{{}}]{{1,50}}\}}",
    regex.V1,
)
# Chinese and Japanese are split inside these, and a model would see only one mark of the pair.
_QUOTATIONS = "|".join(
    rf"(?P<opening>{opening})(?P<inner>(?=[^{closing}]{{1,1000}}?[\p{{Han}}\p{{Hiragana}}] ?[。！？!?.…]++"
    rf"[^{closing}]{{0,10}}?\p{{L}})[^{opening}{closing}]++)(?P<closing>{closing})"
    for opening, closing in ("“”", "「」", "『』", "（）", '""')
)
_MARKUP_OR_QUOTATION = regex.compile(f"{_MARKUP.pattern}|{_QUOTATIONS}", regex.V1)
_DEEPEST = 5


class Mark(NamedTuple):
    """Markup around a part of a text. A lone tag or an emoji is a `closing` with no part."""

    start: int
    end: int
    opening: str
    closing: str
    is_emoji: bool = False

    def within(self, first: int, length: int) -> "Mark":
        """The mark's place within the part of the text that starts at `first` and has this `length`."""
        start, end = (min(max(place - first, 0), length) for place in (self.start, self.end))
        return self._replace(start=start, end=end)


class Fences:
    """Markdown's fenced code, found line by line, since a pipe's lines cannot wait for the closing fence."""

    def __init__(self) -> None:
        self.fence = ""
        self.first_line = 0

    def is_code(self, number: int, line: str) -> bool:
        match = _FENCE.match(line)
        # Tildes alone more often decorate plain text.
        if match and not self.fence and (match["fence"][0] == "`" or match["language"].strip()):
            self.fence, self.first_line = match["fence"], number
        elif match and match["fence"].startswith(self.fence) and not match["language"].strip():
            self.fence = ""
        return bool(match or self.fence)


def cells(line: str) -> Iterator[tuple[str, str]]:
    """Split a line into (markers, text) pairs, which together are the whole line."""
    prefix = _PREFIX.match(line)
    assert prefix
    markers, rest = prefix[0], line[prefix.end() :]
    borders = _CELL_BORDER if _TABLE_ROW.match(rest) else _HARD_BREAK
    start = 0
    for border in borders.finditer(masked(rest, find_literals(rest))):
        yield markers, rest[start : border.start()]
        markers, start = border[0], border.end()
    yield markers, rest[start:]


def without_markup(text: str, quotations: bool = False, depth: int = 0) -> tuple[str, list[Mark]]:
    """The plain text, and its marks in the order in which they open.

    With `quotations`, the quotation marks or brackets around several sentences count as markup too.
    """
    if depth >= _DEEPEST:
        return text, []
    markup = _MARKUP_OR_QUOTATION if quotations else _MARKUP
    plain = ""
    marks = []
    done = 0
    for match in markup.finditer(masked(text, find_literals(text))):
        plain += text[done : match.start()]
        done = match.end()
        start = len(plain)
        if match["inner"]:
            opening, inner, closing = (
                text[slice(*match.span(part))] for part in ("opening", "inner", "closing")
            )
            inner, inner_marks = without_markup(inner, quotations, depth + 1)
            plain += inner
            marks.append(Mark(start, len(plain), opening, closing))
            marks += (mark._replace(start=start + mark.start, end=start + mark.end) for mark in inner_marks)
        else:
            marks.append(Mark(start, start, "", text[match.start() : done], bool(match["emoji"])))
            neighbours = plain[-1:] + text[done : done + 1]
            if len(neighbours) == 2 and neighbours.isascii() and neighbours.isalnum():
                plain += " "
    return plain + text[done:], marks
