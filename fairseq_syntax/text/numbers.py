"""The numbers of a source that its translation has clearly lost.

A right translation may spell a number out, or convert it. So any doubt counts for the translation.
"""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from fairseq_syntax.text.verbatim import Span, masked

_POWERS = {"百": 2, "千": 3, "万": 4, "萬": 4, "亿": 8, "億": 8, "十": 1}
_POWERS |= {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_NUMBER = re.compile(
    r"(?P<digits>\d++(?:[.,:]\d++|\s\d{3}(?!\d))*+)"
    r"(?P<scale>[ 多余餘-]{0,2}(?:[十百千]?[万萬亿億]{1,2}|[百千](?![米克瓦伏卡赫分])"
    r"|(?:thousand|[mb]illion|trillion)\b))?"
)
# Dates, hours, discounts and units that become other numbers.
_CONVERTED = re.compile(
    r" ?(?:[月折成后後斤里两亩点时時]|世[纪紀]|年代|[分秒][钟鐘]|[ap]\.?m\b)|['’]?s\b|(?:st|nd|rd|th)\b"
)
_SUM = re.compile(r"\d[万萬亿億]\d")  # As in 7万8千.
_SPELT_OUT = 12  # A number up to this is often a word.
_TELLING_DIGITS = 3  # A number with as many, its final zeros aside, is hardly ever a word.


class Number(NamedTuple):
    start: int
    end: int
    digits: str  # In ASCII, with any separators: `1,200.5`, `10:30`.
    scale: str  # A word such as 万 or `million`, with any space before it.

    @property
    def power(self) -> int:
        word = self.scale.strip(" 多余餘-")
        return _POWERS.get(word) or sum(_POWERS[char] for char in word)

    @property
    def figures(self) -> str:
        """Those that no change of unit or scale touches: `12` for 1,200 and for 0.12."""
        return re.sub(r"\D", "", self.digits).strip("0")

    @property
    def parts(self) -> set[str]:
        return {part.lstrip("0") for part in re.findall(r"\d+", self.digits)} - {""}

    @property
    def value(self) -> Decimal | None:
        """As Chinese and English write it, which are the languages whose scales are known."""
        plain = re.sub(r"[,\s]", "", self.digits)
        return Decimal(plain).scaleb(self.power) if re.fullmatch(r"\d{1,20}(\.\d+)?", plain) else None


def find_numbers(text: str) -> list[Number]:
    numbers = []
    for match in _NUMBER.finditer(text):
        digits = "".join(str(unicodedata.decimal(char, char)) for char in match["digits"])
        numbers.append(Number(*match.span("digits"), digits, match["scale"] or ""))
    return numbers


def lost_numbers(source: str, others: Sequence[Span], translation: str) -> list[Span]:
    """Those outside the `others` that are miscopied, or too exact to have been spelt out."""
    wanted = find_numbers(masked(source, others))
    if not wanted or _SUM.search(source + translation):
        return []
    given = find_numbers(translation)
    known = wanted + find_numbers(" ".join(span.text for span in others))
    has_invented = any(not _has(known, number) for number in given)
    return [
        Span(number.start, number.end, "number", number.digits + number.scale)
        for number in wanted
        if not _has(given, number)
        and not _CONVERTED.match(source, number.end)
        and (len(number.figures) >= _TELLING_DIGITS or (has_invented and (number.value or 0) > _SPELT_OUT))
    ]


def _has(numbers: list[Number], sought: Number) -> bool:
    alike = [number for number in numbers if number.figures == sought.figures]
    if sought.power and alike and all(number.power for number in alike):
        return any(number.value == sought.value for number in alike)
    return bool(alike) or sought.parts <= {part for number in numbers for part in number.parts}
