"""The numbers in a text, and whether another text has their values, in digits or in words."""

import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

from unicode_rbnf import FormatPurpose, RbnfEngine
from unicode_rbnf.engine import RbnfError

from fairseq_syntax.text.languages import WITHOUT_SPACES, base_language
from fairseq_syntax.text.segmenters import half_width

Value = Decimal | str  # Digits that start with 0, as in a telephone number, count as they are written.

_HAN_POWERS = {"十": 1, "百": 2, "千": 3, "万": 4, "萬": 4, "亿": 8, "億": 8}
_WORD_POWERS = {
    "hundred": 2,
    "thousand|тысяч": 3,
    "mill?i[oó]n|mio\\b|миллион|млн": 6,
    "billion|bn\\b|mill?iard|mrd\\b|миллиард|млрд": 9,
    "trillion": 12,
}
# 千米 and 百分点 are units.
_SCALE = f"[十百千]?[万萬亿億]{{1,2}}|[百千](?![米克瓦卡赫分])|(?i:{'|'.join(_WORD_POWERS)})[a-zа-я]*"
_DIGITS = "[0-9]++(?:[.,:/-][0-9]++)*+"
_NUMBER = re.compile(rf"({_DIGITS})(?:[ -]?({_SCALE}))?")
_SHARED_SCALE = re.compile(rf"\s?(?:to|or|and|[到至或~～–])\s?\$?{_DIGITS}\s?({_SCALE})")  # 3 to 5 million
# A translation writes these as other numbers: months, discounts, decades, and sums such as 3万5千.
_CONVERTED = re.compile(
    rf"\s?(?:[月折成]|世[纪紀]|年代|[多余餘]\s?[万萬亿億]|{_DIGITS}\s?[十百千万萬])|'?s\b"
)
_HOUR = re.compile(r"\s?(?:[点點时時]|(?i:p\.?m)\b)")
_WORD = re.compile(r"\s?[^\W\d_]")
_ARTICLES = " a ", " an ", " each ", " every ", " per "
_CONVENTIONS = [
    (re.compile(r"(?:\d+|\d{1,3}(?:,\d{3})+)(?:\.\d+)?"), str.maketrans("", "", ",")),
    (re.compile(r"(?:\d+|\d{1,3}(?:\.\d{3})+)(?:,\d+)?"), str.maketrans(",", ".", ".")),
]
_DECIMAL_POINT_LANGUAGES = {"en", "zh", "ja", "ko", "th", "hi", "he"}
_LARGEST_SPELT = 10**13
_ENGLISH_WORDS = {
    1: "once single january",
    2: "both twice double couple february",
    3: "triple march",
    4: "april",
    5: "may",
    6: "june",
    7: "july",
    8: "august",
    9: "september",
    10: "decade october",
    11: "november",
    12: "dozen december noon",
    50: "half",
    100: "century",
}


class Number(NamedTuple):
    start: int
    end: int
    digits: str  # In ASCII, with any separators: `1,200.5`, `10:30`.
    power: int  # Of ten, from a word such as 万 or `million`.
    is_hour: bool
    counts: bool  # A word follows, so it is no list's number or percentage.

    @property
    def parts(self) -> list[str]:
        return re.findall(r"\d+", self.digits)

    def values(self, lang: str) -> set[Value]:
        """What it may mean in `lang`. None, if it is several numbers, as a time or a date is."""
        if self.digits.isdigit() and not self.power:
            return {_whole(self.digits)}
        conventions = _CONVENTIONS[:1] if base_language(lang) in _DECIMAL_POINT_LANGUAGES else _CONVENTIONS
        found = [
            Decimal(self.digits.translate(plain))
            for form, plain in conventions
            if form.fullmatch(self.digits)
        ]
        return {value.scaleb(self.power) if self.power else value for value in found}

    def written_in(self, lang: str) -> str:
        """As the source has it, unless its scale is a word of the source's."""
        if not self.power:
            return self.digits
        (value,) = self.values("en")
        assert isinstance(value, Decimal)
        if base_language(lang) != "en":
            return f"{value.normalize():f}"
        for power, word in ((12, "trillion"), (9, "billion"), (6, "million")):
            if value >= 10**power:
                return f"{value.scaleb(-power).normalize():,f} {word}"
        return f"{value.normalize():,f}"


def _whole(digits: str) -> Value:
    return digits if len(digits) > 2 and digits.startswith("0") else Decimal(digits)


def _power(scale: str | None) -> int:
    if not scale:
        return 0
    words = (power for word, power in _WORD_POWERS.items() if re.match(word, scale.lower()))
    return next(words, 0) + sum(_HAN_POWERS.get(char, 0) for char in scale)


def find_numbers(text: str) -> Iterator[Number]:
    for match in _NUMBER.finditer(text := half_width(text)):
        is_hour = ":" in match[1] or bool(_HOUR.match(text, match.end()))
        counts = bool(_WORD.match(text, match.end()))
        yield Number(*match.span(), match[1], _power(match[2]), is_hour, counts)


def plain_numbers(text: str) -> Iterator[Number]:
    """Those whose value a translation must have."""
    narrow = half_width(text)
    previous = None
    for number in find_numbers(text):
        follows_scale = previous and previous.power and previous.end == number.start
        has_rest = number.power and (narrow[number.end : number.end + 1].isdigit() or not number.values("en"))
        is_converted = _CONVERTED.match(narrow, number.end) or _SHARED_SCALE.match(narrow, number.end)
        if not (follows_scale or has_rest or is_converted):
            yield number
        previous = number


class NumbersIn:
    """All that a text in `lang` says in numbers."""

    def __init__(self, text: str, lang: str) -> None:
        self.text = text
        self.lang = base_language(lang)
        self.numbers = list(find_numbers(text))
        self.written = {(number.digits, number.power) for number in self.numbers}
        self.values: set[Value] = set()
        for number in self.numbers:
            if shared := _SHARED_SCALE.match(text, number.end):
                self.values |= number._replace(power=_power(shared[1])).values(lang)
            if values := number.values(lang):
                self.values |= values
            else:
                self.values.update(map(_whole, number.parts))
                for part in number.digits.split("-"):
                    self.values |= number._replace(digits=part).values(lang)

    def has(self, number: Number, lang: str) -> bool:
        """Whether it has the value of a `number` of a text in `lang`."""
        if (number.digits, number.power) in self.written:
            return True
        is_one = (number.digits, number.power) == ("1", 0)
        if is_one and number.counts and self.lang == "en" and any(word in self._words for word in _ARTICLES):
            return True
        if values := number.values(lang):
            return any(self._has_value(value, number.is_hour) for value in values)
        if "-" in number.digits:
            return all(self.has(number._replace(digits=side), lang) for side in number.digits.split("-"))
        first, *others = number.parts
        return self._has_value(_whole(first), number.is_hour) and all(
            self._has_value(_whole(part), False) for part in others if part != "00"
        )

    def _has_value(self, value: Value, is_hour: bool) -> bool:
        if value in self.values:
            return True
        if isinstance(value, str) or value >= _LARGEST_SPELT or value % 1:
            return False
        if is_hour and value <= 24 and self._has_value((value + 12) % 24, False):
            return True
        return any(spelling in self._words for spelling in _spellings(int(value), self.lang))

    @cached_property
    def _words(self) -> str:
        return _comparable(self.text, self.lang)


def _comparable(text: str, lang: str) -> str:
    if lang in WITHOUT_SPACES:
        return text.replace(" ", "").replace("〇", "零")
    words = re.findall(r"\w+", text.lower().replace("\xad", ""))
    return f" {' '.join(word for word in words if word != 'and')} "


@lru_cache(10_000)
def _spellings(value: int, lang: str) -> set[str]:
    found: set[str] = set()
    if engine := _speller(lang):
        for purpose in (FormatPurpose.CARDINAL, FormatPurpose.ORDINAL, FormatPurpose.YEAR):
            with suppress(RbnfError, ValueError):
                found.update(engine.format_number(value, purpose).text_by_ruleset.values())
    if lang == "en":
        found |= {re.sub("^one ", "a ", spelling) for spelling in found}
        found.update(_ENGLISH_WORDS.get(value, "").split())
    elif lang in ("zh", "ja"):
        found.add(str(value).translate(str.maketrans("0123456789", "零一二三四五六七八九")))
    return {_comparable(spelling, lang) for spelling in found if spelling}


@cache
def _speller(lang: str) -> RbnfEngine | None:
    return RbnfEngine.for_language(lang) if lang in RbnfEngine.get_supported_languages() else None
