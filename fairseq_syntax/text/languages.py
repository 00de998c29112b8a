"""Language codes, and the script that a sample of text is written in."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Literal

import regex

if TYPE_CHECKING:
    from opencc import OpenCC

SAMPLE_LINES = 2000
WITHOUT_SPACES = frozenset({"zh", "ja", "th", "lo", "km", "my", "bo", "dz"})

_OTHER_CODES = {
    "zh": "zho chi cmn yue wuu lzh cn chs cht zhs zht",
    "ja": "jpn jp",
    "ko": "kor",
    "th": "tha",
    "lo": "lao",
    "km": "khm",
    "my": "mya bur",
    "bo": "bod tib",
    "dz": "dzo",
    "en": "eng",
    "de": "deu ger",
    "fr": "fra fre",
    "es": "spa",
    "ru": "rus",
    "ar": "ara arb",
}
_BASE_OF = {code: base for base, codes in _OTHER_CODES.items() for code in codes.split()}

# Only languages that are written in one script. Nothing is said about any other.
_LANGUAGES_OF = {
    "Latin": "en de fr es it pt nl sv da no nb fi et lv lt pl cs sk sl hr hu ro tr vi id is ca",
    "Han": "zh",
    "Japanese": "ja",
    "Hangul": "ko",
    "Cyrillic": "ru uk bg be mk",
    "Arabic": "ar fa ur",
    "Greek": "el",
    "Hebrew": "he",
    "Devanagari": "hi mr ne",
    "Thai": "th",
}
_SCRIPT_OF = {lang: script for script, langs in _LANGUAGES_OF.items() for lang in langs.split()}
_LETTERS = {
    script: regex.compile(r"[\p{Hiragana}\p{Katakana}]" if script == "Japanese" else rf"\p{{{script}}}")
    for script in _LANGUAGES_OF
}
_CLEAR_SHARE = 0.8
_MIN_TELLING_CHARS = 5


@cache
def base_language(code: str) -> str:
    """The language's main code, such as `zh` for `zh-CN`, `zh_TW`, `zho_Hans` and `cmn`."""
    first = re.split("[-_]", code.lower())[0]
    return _BASE_OF.get(first, first)


def codes_for(lang: str, codes: Collection[str]) -> list[str]:
    """Those of `codes` that are `lang` or, if none is, those that name the same language."""
    exact = [code for code in codes if code.lower().replace("_", "-") == lang.lower().replace("_", "-")]
    return exact or [code for code in codes if _language(code) == _language(lang)]


def _language(code: str) -> str:
    """Like `base_language`, but Cantonese, Wu and Classical Chinese stay apart from Mandarin."""
    return next(
        (part for part in re.split("[-_]", code.lower()) if part in ("yue", "wuu", "lzh")),
        base_language(code),
    )


def script_of(line: str) -> str | None:
    """The line's script. Latin and Han count last, as Latin names stand in any text, and Han in Japanese."""
    scripts = [script for script, letters in _LETTERS.items() if letters.search(line)]
    return min(scripts, key=lambda script: (script == "Latin", script == "Han"), default=None)


def main_script(lines: Iterable[str]) -> str | None:
    """The script of nearly all the first lines that have letters, if there is one."""
    counts = Counter(filter(None, map(script_of, islice(lines, SAMPLE_LINES))))
    return next((script for script, count in counts.items() if count >= _CLEAR_SHARE * counts.total()), None)


def script_mismatch(lines: Iterable[str], lang: str) -> str | None:
    """Why `lines` clearly are not in the language `lang`, or None."""
    expected = _SCRIPT_OF.get(base_language(lang))
    if not expected:
        return None
    script = main_script(lines)
    # Japanese headings and terms can do without kana.
    if script in (None, expected) or (expected, script) == ("Japanese", "Han"):
        return None
    return f"the text is in {script} script, but {lang} is written in {expected} script"


def chinese_variant(lines: Iterable[str]) -> Literal["Simplified", "Traditional"] | None:
    """Which of the two the first lines clearly are in. None for a mixture, or too little Chinese."""
    sample = list(islice(lines, SAMPLE_LINES))
    if main_script(sample) != "Han":
        return None
    counts = Counter(_LETTERS["Han"].findall("".join(sample)))
    traditional = sum(count for char, count in counts.items() if simplify(char) != char)
    simplified = sum(count for char, count in counts.items() if _converter("s2t").convert(char) != char)
    needed = max(_MIN_TELLING_CHARS, _CLEAR_SHARE * (traditional + simplified))
    if traditional >= needed:
        return "Traditional"
    return "Simplified" if simplified >= needed else None


def variant_of_line(line: str) -> Literal["Simplified", "Traditional"] | None:
    if simplify(line) != line:
        return "Traditional"
    return "Simplified" if _converter("s2t").convert(line) != line else None


@cache
def letters_of(lang: str) -> regex.Pattern[str] | None:
    """The letters of the script that `lang` is written in, if that is known."""
    script = _SCRIPT_OF.get(base_language(lang))
    if script in ("Japanese", "Hangul"):
        return regex.compile(f"{_LETTERS[script].pattern}|{_LETTERS['Han'].pattern}")
    return _LETTERS[script] if script else None


def chinese_spellings(text: str) -> list[str]:
    """`text` as it is, in Simplified script, and in Taiwan's and the standard Traditional script."""
    return [text, *(_converter(direction).convert(text) for direction in ("t2s", "s2tw", "s2t"))]


def simplify(text: str) -> str:
    return _converter("t2s").convert(text)


def simplify_taiwanese(text: str) -> str:
    """Like `simplify`, and also convert Taiwan's 著 where it is the particle 着."""
    simplified = simplify(text)
    if simplified == text or "著" not in text:
        return simplified
    pairs = zip(simplified, _converter("tw2s").convert(text), strict=True)
    return "".join("着" if pair == ("著", "着") else pair[0] for pair in pairs)


@cache
def _converter(direction: str) -> "OpenCC":
    from opencc import OpenCC

    return OpenCC(direction)
