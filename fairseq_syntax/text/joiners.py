"""Words that keep their spacing, by the joiner of OpenNMT's tokenizer: `Hello ￭, world ￭!`.

A joiner stands where the text departs from the language's usual spacing. Between English words it means
that there is no space, and between Chinese ones that there is one.
"""

import re
from collections.abc import Callable, Sequence

JOINER = "\uffed"
# As a bullet, the character starts a line or stands alone.
JOINED_WORD = rf"(?<= ){JOINER}\S|\S{JOINER}(?= )"
_ESCAPE = "\uffee"
_ESCAPING = str.maketrans({JOINER: f"{_ESCAPE}0", _ESCAPE: f"{_ESCAPE}1"})
_ESCAPED = re.compile(f"{_ESCAPE}([01])")

IsSpaced = Callable[[str, str], bool]  # Whether two words usually have a space between them.


def with_joiners(words: Sequence[str], line: str, is_spaced: IsSpaced) -> list[str]:
    """Add joiners to the `words`, which spell `line`. The line has only single spaces.

    Punctuation takes the joiner where it can, so that a word keeps one form.
    """
    needs_escapes = JOINER in line or _ESCAPE in line
    marked = [word.translate(_ESCAPING) for word in words] if needs_escapes else list(words)
    end = 0
    for index, word in enumerate(words):
        has_space = line[end] == " "
        end += has_space + len(word)
        if not index or has_space == is_spaced(words[index - 1], word):
            continue
        if word[0].isalnum() and not words[index - 1][-1].isalnum():
            marked[index - 1] += JOINER
        else:
            marked[index] = JOINER + marked[index]
    return marked


def without_joiners(word: str) -> str:
    return _ESCAPED.sub(lambda match: (JOINER, _ESCAPE)[int(match[1])], word.replace(JOINER, ""))


def join_marked(words: Sequence[str], is_spaced: IsSpaced) -> str:
    """The inverse of `with_joiners`. A model may also write a joiner twice, or alone."""
    parts: list[str] = []
    departs = False
    for word in words:
        if plain := without_joiners(word):
            if parts and is_spaced(parts[-1], plain) != (departs or word.startswith(JOINER)):
                parts.append(" ")
            parts.append(plain)
        departs = word.endswith(JOINER)
    return "".join(parts)
