"""A line's sentences, and the halves of one that is too long. Neither loses a character."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise

import sentencex

from fairseq_syntax.text.languages import WITHOUT_SPACES, base_language

_CHARS_AT_ONCE = 3000  # sentencex takes quadratic time.
_LETTER = re.compile(r"[^\W\d_]")
_CLOSERS = "[\"'”’」』）)》]*"
# Places to divide at, the best kind first. An ASCII mark inside a number or an address has no space after it.
_BREAKS = [
    re.compile(f"([。！？；]+{_CLOSERS}|[.!?;]+{_CLOSERS}\\s)"),
    re.compile(f"([，：、—…]+{_CLOSERS}|[,:]{_CLOSERS}\\s)"),
    re.compile(r"\s+"),
]
_HAN = "[\u3040-\u30ff\u3400-\u9fff]"
# A title between 《 and 》 is matched first, so that its marks end nothing.
_HAN_END = re.compile(
    rf"《[^《》]{{0,40}}》|(?:(?P<stop>[。！？]+|(?:(?<={_HAN})|(?<={_HAN}\s))[!?]+)"
    rf"|(?P<unsure>(?:(?<={_HAN})|(?<={_HAN}\s))(?:\.|…+)(?=\s?{_HAN})(?!等)))[。！？!?\s\"'”’」』）)]*"
)
_CLOSED_QUOTE = re.compile(r"[\"”’」』]\s*$")
# What follows a quotation and names its speaker, or goes on with the sentence around it.
_GOES_ON = re.compile(r"[，、；,;的と]|[^。！？“「]{0,12}(?:说|說|问|問|道|答|喊)[着了]?\s?[。，.,]")
_SHORTEST_BEFORE_UNSURE = 6  # Less than this before a dot or an ellipsis is a name or a hesitation.


def split_sentences(line: str, lang: str) -> list[str]:
    """Split a line into sentences.

    A part with no letter, such as a list's number, stays with its neighbour.
    """
    language = base_language(lang)
    sentences: list[list[str]] = []
    has_letter = False
    for part in _han_segments(line) if language in ("zh", "ja") else _segments(line, language):
        # In a script without spaces, an ASCII full stop that sentencex stops at ends an abbreviation.
        is_abbreviation = (
            sentences
            and language in WITHOUT_SPACES - {"zh", "ja"}
            and sentences[-1][-1].rstrip().endswith(".")
        )
        part_has_letter = bool(_LETTER.search(part))
        if not sentences or (has_letter and part_has_letter and not is_abbreviation):
            sentences.append([])
        sentences[-1].append(part)
        has_letter = has_letter or part_has_letter
    return list(map("".join, sentences))


def _han_segments(line: str) -> Iterator[str]:
    """Split Chinese or Japanese at the ends of sentences.

    Unlike sentencex, this splits inside quotation marks and brackets, which may hold whole paragraphs.
    """
    has_stops = "。" in line
    start = 0
    for mark in _HAN_END.finditer(line):
        if unsure := mark["unsure"]:
            is_end = mark.start() - start >= _SHORTEST_BEFORE_UNSURE and not (unsure == "." and has_stops)
        else:
            following = _GOES_ON.match(line, mark.end())
            is_end = bool(mark["stop"]) and not (
                following and (_CLOSED_QUOTE.search(mark[0]) or following[0] in "，、；,;")
            )
        if is_end:
            yield line[start : mark.end()]
            start = mark.end()
    if start < len(line):
        yield line[start:]


def _segments(line: str, language: str) -> list[str]:
    parts = []
    start = 0
    while start < len(line):
        window = line[start : start + _CHARS_AT_ONCE]
        # sentencex panics at some spaces that take several bytes.
        plain = re.sub(r"\s", " ", window)
        lengths = list(map(len, sentencex.segment(language, plain)))
        ends = accumulate(lengths, initial=0) if sum(lengths) == len(window) else (0, len(window))
        window_parts = [window[first:last] for first, last in pairwise(ends)]
        if start + len(window) < len(line):
            # The window's end is no sentence's end, so its last part is read again.
            window_parts = window_parts[:-1] or [halves(window)[0]]
        parts += window_parts
        start += sum(map(len, window_parts))
    return parts


def halves(text: str) -> tuple[str, str]:
    """Cut a text of two characters or more in two. Each half has at least an eighth of it."""
    margin = max(1, len(text) // 8)
    for kind in _BREAKS:
        ends = [match.end() for match in kind.finditer(text) if margin <= match.end() <= len(text) - margin]
        if ends:
            cut = min(ends, key=lambda end: abs(2 * end - len(text)))
            return text[:cut], text[cut:]
    return text[: len(text) // 2], text[len(text) // 2 :]
