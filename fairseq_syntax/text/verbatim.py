"""The parts of a text that no translation may change: addresses, emoji, markup and codes."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import regex

Kind = Literal["address", "emoji", "tag", "code", "number", "term"]

_IN_ADDRESS = (
    r"[^\s<>\"“”‘’\p{Han}\p{Hiragana}\p{Katakana}\p{Extended_Pictographic}\u3000-\u303f\uff00-\uffef…—]"
)
_DOMAINS = "com|org|net|edu|gov|info|io|cn|hk|tw|uk|de|jp"
_LABEL = "[A-Za-z0-9-]++"
_PICTURE = r"[[\p{Extended_Pictographic}\p{Regional_Indicator}♪♫★☆]--[©®™‼⁉]]|[#*0-9]\ufe0f?\u20e3"
# Each alternative starts only where a run of its characters does, which keeps the time linear.
_VERBATIM = regex.compile(
    rf"(?P<address>(?i:https?|ftp)://{_IN_ADDRESS}+"
    rf"|(?<![A-Za-z0-9._+-])[A-Za-z0-9._+-]++@{_LABEL}(?:\.{_LABEL})+"
    rf"|(?<![A-Za-z0-9.-])(?:www(?:\.{_LABEL}){{2,}}|(?:{_LABEL}\.)+(?:{_DOMAINS})(?![A-Za-z0-9]))"
    rf"(?:[/:]{_IN_ADDRESS}*)?)"
    rf"|(?P<emoji>(?:(?:{_PICTURE})[\p{{Emoji_Modifier}}\ufe0f\u200d\U000e0020-\U000e007f]*)+)"
    r"|(?P<tag>(?:</?[A-Za-z][A-Za-z0-9]*+(?: [A-Za-z-]++=[^<>]{1,200})? ?/?>|\{\\[^{}]{1,50}\})+)"
    r"|(?P<word>(?<![A-Za-z0-9])[A-Za-z0-9]++(?:(?:[-_]|\.(?=[0-9]))[A-Za-z0-9]++)*+)",
    regex.V1,
)
# Not `5km`, `3rd` or `10-year`, which are a number and a word.
_CODE = regex.compile(r"(?=.*[0-9])(?:.*[A-Z_]|.*[a-z][0-9])")
_WITH_WORD = regex.compile(r"-[a-z]{3,}$|^[A-Za-z][a-z]{2,}-[0-9]+s?$")  # `3D-printed`, `mid-2020`
_CLOSING = {")": "(", "]": "[", "}": "{"}


class Span(NamedTuple):
    start: int
    end: int
    kind: Kind
    text: str  # What the translation must have for it.


def find_verbatim(text: str) -> Iterator[Span]:
    for match in _VERBATIM.finditer(text):
        if match["address"]:
            address = _without_final_punctuation(match[0])
            yield Span(match.start(), match.start() + len(address), "address", address)
        elif not match["word"]:
            yield Span(match.start(), match.end(), "emoji" if match["emoji"] else "tag", match[0])
        elif _CODE.match(code := _WITH_WORD.sub("", match[0])):
            yield Span(match.start(), match.start() + len(code), "code", code)


def _without_final_punctuation(address: str) -> str:
    """A bracket that it opens, it also closes."""
    unopened = {last: address.count(last) - address.count(first) for last, first in _CLOSING.items()}
    end = len(address)
    while address[end - 1] in ".,;:!?'" or unopened.get(address[end - 1], 0) > 0:
        end -= 1
        if address[end] in unopened:
            unopened[address[end]] -= 1
    return address[:end]


def masked(text: str, spans: list[Span], filler: str) -> str:
    """`text` with a `filler` for each character of the spans."""
    chars = list(text)
    for span in spans:
        chars[span.start : span.end] = filler * (span.end - span.start)
    return "".join(chars)
