"""The numbers of a source that its translation has clearly lost.

A right translation may spell a number out, or convert it. So any doubt counts for the translation.
"""

import re
import unicodedata
from collections.abc import Container, Sequence
from decimal import Decimal
from typing import NamedTuple

from fairseq_syntax.text.languages import base_language
from fairseq_syntax.text.verbatim import Span, masked

_POWERS = {"百": 2, "千": 3, "万": 4, "萬": 4, "亿": 8, "億": 8, "十": 1}
_POWERS |= {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_SCALES_OF = {"en": [(" trillion", 12), (" billion", 9), (" million", 6)], "zh": [("亿", 8), ("万", 4)]}
_NUMBER = re.compile(
    r"(?P<digits>\d++(?:[.,:]\d++|[\s，]\d{3}(?!\d))*+)"
    r"(?P<scale>[ 多余餘-]{0,2}(?:[十百千]?[万萬亿億]{1,2}|[百千](?![米克瓦伏卡赫分])"
    r"|(?:thousand|[mb]illion|trillion)\b))?"
)
# Dates, hours, discounts and units that become other numbers.
_CONVERTED = re.compile(
    r" ?(?:[月折成后後斤里两亩点时時]|世[纪紀]|年代|[分秒][钟鐘]|[ap]\.?m\b)|['’]?s\b|(?:st|nd|rd|th)\b"
)
# Numbers that are not read here: 7万8千, 18时55分, 二十五.
_UNREAD = re.compile(r"\d[万萬亿億时時点點]\d|[〇零一二三四五六七八九十]{2}")
# A scale or a unit that may move the decimal point.
_SCALED = re.compile(
    r"\d(?:[A-Za-z]|[ 多余餘]*[十百千万萬亿億]|[.,]\d{1,2}\b)|hundred|thousand|[mb]ill?i", re.I
)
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
        """The digits that no change of unit or scale touches: `12` for 1,200 and for 0.12."""
        return re.sub(r"\D", "", self.digits).strip("0")

    @property
    def parts(self) -> set[str]:
        return {part.lstrip("0") for part in re.findall(r"\d+", self.digits)} - {""}

    @property
    def value(self) -> Decimal | None:
        """The value as Chinese and English write numbers. Only those two languages' scale words are known."""
        plain = re.sub(r"[,，\s]", "", self.digits)
        return Decimal(plain).scaleb(self.power) if re.fullmatch(r"\d{1,20}(\.\d+)?", plain) else None


def find_numbers(text: str) -> list[Number]:
    numbers = []
    for match in _NUMBER.finditer(text):
        digits = "".join(str(unicodedata.decimal(char, char)) for char in match["digits"])
        numbers.append(Number(*match.span(), digits, match["scale"] or ""))
    return numbers


def lost_numbers(
    source: str, others: Sequence[Span], translation: str, disputed: Container[Span] = ()
) -> list[Span]:
    """The source's numbers that the translation has miscopied, or lacks though they are too exact to spell
    out.

    Numbers inside the spans `others` are not checked. The `disputed` ones are those that another translation
    has lost. Leaving such a number out is no better, so this translation must have it in digits.
    """
    wanted = find_numbers(masked(source, others))
    if not wanted:
        return []
    both = f"{source} {translation}"
    is_scaled, is_readable = bool(_SCALED.search(both)), not _UNREAD.search(both)
    given = find_numbers(translation)
    known = wanted + find_numbers(" ".join(span.text for span in others))
    has_invented = any(not _has(known, number, is_scaled) for number in given)
    lost = []
    for number in wanted:
        span = Span(number.start, number.end, "number", source[number.start : number.end])
        is_telling = len(number.figures) >= _TELLING_DIGITS or (
            has_invented and (number.value or 0) > _SPELT_OUT
        )
        is_checked = is_telling and is_readable and not _CONVERTED.match(source, number.end)
        if (is_checked or span in disputed) and not _has(given, number, is_scaled):
            lost.append(span)
    return lost


def _has(numbers: list[Number], sought: Number, is_scaled: bool) -> bool:
    same_figures = [number for number in numbers if number.figures == sought.figures]
    if sought.power and same_figures and all(number.power for number in same_figures):
        return any(number.value == sought.value for number in same_figures)
    if any(is_scaled or number.value == sought.value for number in same_figures):
        return True
    parts = {part for number in numbers for part in number.parts}
    return all(part in parts or any(_is_same_year(part, other) for other in parts) for part in sought.parts)


def _is_same_year(first: str, second: str) -> bool:
    short, long = sorted((first, second), key=len)
    return len(short) == 2 and long in (f"19{short}", f"20{short}")


def converted(number: str, lang: str) -> str | None:
    """The number as `lang` writes it: 7.26亿 is 726 million. None if that is not known."""
    (parsed,) = find_numbers(number)
    if not parsed.power:
        return number
    scales = _SCALES_OF.get(base_language(lang))
    if not scales or parsed.value is None or set(number) & set("多余餘"):
        return None
    word, power = next(((word, power) for word, power in scales if parsed.value >= 10**power), ("", 0))
    return f"{parsed.value.scaleb(-power).normalize():{',' if lang == 'en' else ''}f}{word}"
