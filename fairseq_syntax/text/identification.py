"""Which language a text is in, where that is clear. Any doubt counts for the expected language."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

import regex

from fairseq_syntax.text.languages import WITHOUT_SPACES, base_language, letters_of, script_of
from fairseq_syntax.text.parallel import chunked

if TYPE_CHECKING:
    from py3langid.langid import LanguageIdentifier

MIN_WORDS = 4  # Fewer may be a name or a term, which any language borrows.
_SURE = 0.9
_NO_LANGUAGE = "zxx"
_BLOCK_LINES = 20
# The identifier takes these for each other.
_ALIKE = "zh yue wuu,en pcm,no nn nb da,hr bs sr,id ms,ar ary arz,es ext an gl,fr gcf,de lb,cs sk,lv ltg"
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD = regex.compile(rf"[{_UNSPACED}]|[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]{{2,}}+", regex.V1)
_NOT_PROSE = regex.compile(r"[!-~]*?[/@_\\][!-~]*+")


@cache
def _identifier() -> "LanguageIdentifier":
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def prose_words(line: str) -> list[str]:
    """The line's words, without addresses, paths, single letters and what may be names.

    Each Chinese character counts as a word.
    """
    words = _WORD.findall(" ".join(word for word in line.split() if not _NOT_PROSE.fullmatch(word)))
    return [word for word in words if not word.istitle()]


@cache
def _taken_for(lang: str) -> frozenset[str]:
    """The identifier's labels that count as `lang`. There are none for a language that it does not know."""
    base = base_language(lang)
    similar = next((group.split() for group in _ALIKE.split(",") if base in group.split()), [base])
    return frozenset(similar).intersection(_identifier().labels)


def _other_language(text: str, lang: str) -> str | None:
    expected = _taken_for(lang)
    if not expected:
        return None
    identified, probability = _identifier().classify(text)
    return identified if probability >= _SURE and identified not in {*expected, _NO_LANGUAGE} else None


def is_in_other_script(line: str, lang: str) -> bool:
    """Whether the line has no letter of `lang`, and more text than a name in Latin letters."""
    letters = letters_of(lang)
    if not letters or letters.search(line):
        return False
    script = script_of(line)
    return len(prose_words(line)) >= MIN_WORDS if script == "Latin" else script is not None


def is_in_other_language(line: str, lang: str) -> bool:
    letters = letters_of(lang)
    if base_language(lang) in WITHOUT_SPACES and letters and letters.search(line):
        return False  # Its Latin terms would count for English.
    return len(prose_words(line)) >= MIN_WORDS and bool(_other_language(line, lang))


def other_language_of(lines: Sequence[str], lang: str) -> str | None:
    """The code of the language that most of `lines` are in, if that is not `lang`."""
    votes = Counter(_other_language(" ".join(block), lang) for block in chunked(lines, _BLOCK_LINES))
    return next((code for code, count in votes.items() if 2 * count > votes.total()), None)


def side_of(lines: Sequence[str], langs: tuple[str, str]) -> int | None:
    """Which one of the two languages `lines` are in."""
    fitting = [side for side, lang in enumerate(langs) if not other_language_of(lines, lang)]
    return fitting[0] if len(fitting) == 1 else None
