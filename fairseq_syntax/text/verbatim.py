"""The parts of a text that no translation may change: addresses, format placeholders, code and names."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Literal, NamedTuple

import regex

from fairseq_syntax.text.escapes import PLACEHOLDERS
from fairseq_syntax.text.segmenters import half_width

# A translation has each `literal` exactly, and as often as its source. It need not repeat the others.
Kind = Literal["literal", "name", "term", "number"]

_ASCII_IN_ADDRESS = (
    r"(?:(?!\]\()[^\s<>\"“”‘’`\p{Han}\p{Hiragana}\p{Katakana}\p{Extended_Pictographic}"
    r"\u3000-\u303f\uff00-\uffef…—])"
)
# Chinese goes on after an address with no space. So its characters belong to one only as a value, a
# fragment, a host or a part of a path.
_HAN_IN_ADDRESS = (
    r"(?:(?<=[=#_]|://|\p{Han}[./]|[A-Za-z0-9]/[\w-]{1,40}/)\p{Han}++|(?<=/)\p{Han}++(?=[/.?#][A-Za-z0-9]))"
)
_IN_ADDRESS = f"(?:{_ASCII_IN_ADDRESS}|{_HAN_IN_ADDRESS})"
_DOMAINS = "com|org|net|edu|gov|info|io|cn|hk|tw|uk|de|jp"
_LABEL = "[A-Za-z0-9-]++"
_FILE = "[A-Za-z0-9_.-]++"
# Each alternative starts only where a run of its characters does, which keeps the time linear.
_LITERAL = regex.compile(
    rf"(?P<address>(?i:https?|ftp)://{_IN_ADDRESS}+"
    rf"|(?<![A-Za-z0-9._+-])[A-Za-z0-9._+-]++@{_LABEL}(?:\.{_LABEL})+"
    rf"|(?<![A-Za-z0-9.-])(?:www(?:\.{_LABEL}){{2,}}|(?:{_LABEL}\.)+(?:{_DOMAINS})(?![A-Za-z0-9]))"
    rf"(?:[/:]{_IN_ADDRESS}*)?"
    rf"|(?<![A-Za-z0-9_./-])(?:(?:~|\.\.?|/[A-Za-z]{_FILE})(?:/{_FILE})+/?|[A-Z]:(?:\\{_FILE})+))"
    r"|(?<!`)`(?=[^`]{1,200}`)(?:[^`']|'[^`']*+')++`(?!`)"
    r"|(?<![0-9%])%(?:[0-9]\$|\([A-Za-z0-9_]{1,50}\))?[0-9]{0,2}(?:\.[0-9])?[sdf@](?![A-Za-z])"
    r"|\{\{[^{}]{1,100}\}\}|\$?\{[A-Za-z0-9_.]{1,50}(?:[:!][!-z]{1,10})?\}"
    rf"|[{''.join(PLACEHOLDERS)}]"
)
# Letters with three digits or more. With fewer it may be a word, as G20 and CO2 are.
_CODE = regex.compile(
    r"(?<![A-Za-z0-9_/.-])(?![A-Z]++[0-9.]++ ?[%万亿])(?!USD|EUR|RMB|CNY|GBP|HKD|JPY)"
    r"(?=(?:[A-Za-z_/.-]*+[0-9]){3})"
    r"[A-Z][A-Z0-9]*+(?:[-_/](?![a-z]{3})[A-Za-z0-9]++|\.[0-9]++)*+(?![a-z])"
)
_CLOSING = {")": "(", "]": "[", "}": "{"}


class Span(NamedTuple):
    start: int
    end: int
    kind: Kind
    text: str  # What the translation must have for it.


def find_literals(text: str) -> Iterator[Span]:
    for match in _LITERAL.finditer(text):
        literal = _without_final_punctuation(match[0]) if match["address"] else match[0]
        yield Span(match.start(), match.start() + len(literal), "literal", literal)


def _without_final_punctuation(address: str) -> str:
    """Strip the punctuation after an address. A closing bracket stays if the address has opened it."""
    unopened = {last: address.count(last) - address.count(first) for last, first in _CLOSING.items()}
    end = len(address)
    while end > 1 and (address[end - 1] in ".,;:!?'*" or unopened.get(address[end - 1], 0) > 0):
        end -= 1
        if address[end] in unopened:
            unopened[address[end]] -= 1
    return address[:end]


def find_names(text: str, own_letters: str) -> Iterator[Span]:
    """Codes, and words in a script other than that of the pattern `own_letters`. A lone letter is neither."""
    for match in _names(own_letters).finditer(half_width(text)):
        if len(match[0]) > 1 or not match[0].isascii():
            yield Span(match.start(), match.end(), "name", match[0])


@cache
def _names(own_letters: str) -> regex.Pattern[str]:
    letter = rf"(?:(?!{own_letters}|\p{{Common}})\p{{L}})"
    no_amount = r"[0-9]++(?!(?:\.[0-9]++)? ?[%万亿])"  # As in GDP80%, where no space shows the end.
    word = rf"{letter}(?:{letter}|\p{{M}}|{no_amount})*+(?:\+\+|#)?"
    # Digits before a small letter are an amount with its unit, and before a capital a part of the name.
    digits = "(?<![0-9.,])[0-9]{1,2}(?=[A-Z](?![A-Za-z]))"
    name = rf"(?:{digits})?{word}(?:[ &'’]{word}|[-_./](?:{word}|{no_amount}))*+"
    return regex.compile(f"{name}|{_CODE.pattern}")


def masked(text: str, spans: Iterable[Span], filler: str = "\0") -> str:
    """`text` with a `filler` for each character of the spans."""
    chars = list(text)
    for span in spans:
        chars[span.start : span.end] = filler * (span.end - span.start)
    return "".join(chars)
