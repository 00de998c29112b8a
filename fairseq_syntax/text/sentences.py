"""A line's sentences, and the halves of one that is too long. Neither loses a character."""

import re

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


def split_sentences(line: str, lang: str) -> list[str]:
    """A part with no letter, such as a list's number, stays with its neighbour."""
    language = base_language(lang)
    sentences: list[str] = []
    for part in _segments(line, language):
        # Among Chinese words, an ASCII full stop ends an abbreviation.
        goes_on = sentences and language in WITHOUT_SPACES and sentences[-1].rstrip().endswith(".")
        if sentences and (goes_on or not _LETTER.search(sentences[-1]) or not _LETTER.search(part)):
            sentences[-1] += part
        else:
            sentences.append(part)
    return sentences


def _segments(line: str, language: str) -> list[str]:
    parts = []
    start = 0
    while start < len(line):
        window = line[start : start + _CHARS_AT_ONCE]
        found = sentencex.segment(language, window)
        if "".join(found) != window:
            found = [window]
        if start + len(window) < len(line):
            # The window's end is no sentence's end, so its last part is read again.
            found = found[:-1] or [halves(window)[0]]
        parts += found
        start += sum(map(len, found))
    return parts


def halves(text: str) -> tuple[str, str]:
    """`text` has two characters or more. Each half has an eighth of it at least."""
    margin = max(1, len(text) // 8)
    for kind in _BREAKS:
        ends = [match.end() for match in kind.finditer(text) if margin <= match.end() <= len(text) - margin]
        if ends:
            cut = min(ends, key=lambda end: abs(2 * end - len(text)))
            return text[:cut], text[cut:]
    return text[: len(text) // 2], text[len(text) // 2 :]
