"""Where a placeholder or a piece of markup goes in a translation, as the model's own scores tell.

The words of the translation stay as they are. Scoring given text needs no attention weights, so it serves
every engine and every model.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate

import regex

from fairseq_syntax.inference.translator import Translator
from fairseq_syntax.parsers.outside.parser import Line
from fairseq_syntax.text.escapes import PLACEHOLDERS
from fairseq_syntax.text.glossary import UNSPACED
from fairseq_syntax.text.layout import Mark
from fairseq_syntax.text.verbatim import Span, find_literals, masked

_IN_WORD = rf"[[\p{{L}}\p{{M}}\p{{N}}]--{UNSPACED}]"
_WORD = regex.compile(rf"{_IN_WORD}++(?:[!-~’]{{1,3}}?{_IN_WORD}++)*+|{UNSPACED}", regex.V1)
_LAST_CLAUSE = regex.compile(r"(?r)\w[\w ]{0,30}\W*$")
_MOST_PLACES = 64
_OWN_SHARE = 0.15  # Of the largest loss of probability, from which a word counts as a phrase's translation.


def variants_with(symbol: str, text: str, is_spaced: bool) -> list[str]:
    """`text` with `symbol` just once: at each place that has it now or, with none, at each between words."""
    space = " " if is_spaced else ""
    if symbol in text:
        places = [match.end() for match in regex.finditer(symbol, text)]
        return [
            without(symbol, text[: place - 1]) + symbol + without(symbol, text[place:]) for place in places
        ]
    words = list(_WORD.finditer(text))
    variants = [text[: word.start()] + symbol + space + text[word.start() :] for word in words]
    variants += (
        text[: word.end()] + space + symbol + text[word.end() :]
        for word in words
        if not _WORD.match(text, word.end() + len(space))
    )
    return variants[:: math.ceil(len(variants) / _MOST_PLACES)] if variants else [symbol + text]


def without(symbol: str, text: str) -> str:
    return text.replace(f" {symbol}", "").replace(f"{symbol} ", "").replace(symbol, "")


def likeliest(translator: Translator, choices: Sequence[tuple[Line, list[str]]]) -> list[str]:
    """Of each source's translations."""
    scores = iter(translator.log_probs([(source, text) for source, texts in choices for text in texts]))
    return [max([(sum(next(scores)), text) for text in texts])[1] for _, texts in choices]


def with_marks(
    translator: Translator, source: Line, marks: Sequence[Mark], text: str, carried: Sequence[Span]
) -> str:
    """`text`, the translation of `source`, with each mark around the words that translate its part.

    `carried` are the source's addresses, terms and names.
    """
    source, scored, whole_words = _as_placeholders(
        source, text, carried if translator.settings.placeholders else ()
    )
    words = [word.span() for word in _WORD.finditer(masked(text, [*find_literals(text), *whole_words], "x"))]
    space = " " if translator.settings.target.is_spaced and text else ""
    # At one place closings come first, the inner before the outer, and then the openings.
    inserted: list[tuple[int, int, int, str]] = []
    for number, mark in enumerate(marks):
        start, end = _translated_part(translator, source, mark, scored, words or [(0, len(text))])
        if mark.start < mark.end:
            inserted += [(start, 1, number, mark.opening), (end, 0 if end else 2, -number, mark.closing)]
        else:
            lone = mark.opening + mark.closing
            spaced = (space + lone if end else lone + space) if mark.is_emoji else lone
            is_inner = any(
                outer.opening and outer.start <= mark.start <= outer.end for outer in marks[:number]
            )
            inserted.append((end, 1 if not (end and is_inner) else -1, number, spaced))
    return replaced(text, [(place, place, new) for place, _, _, new in sorted(inserted)])


def _as_placeholders(source: Line, text: str, carried: Sequence[Span]) -> tuple[Line, str, list[Span]]:
    """Both sides with a placeholder for each span that `text` has, and those places in `text`.

    A model that is made to spell a word which it would never write scores the next words at random.
    Each side keeps its length, and so its offsets.
    """
    number, sentence = source
    places = []
    for span, symbol in zip(carried, PLACEHOLDERS, strict=False):
        if match := regex.search(rf"(?<![A-Za-z0-9]){regex.escape(span.text)}(?![A-Za-z0-9])", text):
            sentence = replaced(sentence, [(span.start, span.end, symbol.center(span.end - span.start))])
            text = replaced(text, [(match.start(), match.end(), symbol.rjust(len(span.text)))])
            places.append(span._replace(start=match.start(), end=match.end()))
    return (number, sentence), text, places


def _translated_part(
    translator: Translator, source: Line, mark: Mark, text: str, words: Sequence[tuple[int, int]]
) -> tuple[int, int]:
    number, sentence = source
    start, end = mark.start, mark.end
    if start == end and (clause := _LAST_CLAUSE.search(sentence, 0, end)):
        start = clause.start()
    elif start == end:
        return 0, 0
    first, last = 0, len(words) - 1
    has_words_before, has_words_after = (
        bool(_WORD.search(part)) for part in (sentence[:start], sentence[end:])
    )
    if has_words_after or (has_words_before and mark.opening):
        first, last = _likeliest_words(
            translator, source, (number, sentence[:start] + sentence[end:]), text, words
        )
    # A mark that goes on in another sentence reaches this one's edge.
    from_edge = not (start or has_words_after)
    to_edge = end == len(sentence) and not (has_words_before and mark.opening and mark.closing)
    return 0 if from_edge else words[first][0], len(text) if to_edge else words[last][1]


def _likeliest_words(
    translator: Translator, source: Line, shorter: Line, text: str, words: Sequence[tuple[int, int]]
) -> tuple[int, int]:
    """The first and last of the run of `words` that loses most probability if the source is `shorter`."""
    whole, partial = translator.log_probs([(source, text), (shorter, text)])
    if not (whole and partial):
        return 0, len(words) - 1
    losses = [first - second for first, second in zip(whole, partial, strict=True)]
    ends = [0, *(len(translator.target_of(text[:end])) for _, end in words)]
    by_word = [sum(losses[start:end]) for start, end in zip(ends, ends[1:], strict=False)]
    threshold = _OWN_SHARE * max(*by_word, 0)
    totals = list(accumulate((loss - threshold for loss in by_word), initial=0))
    runs = ((first, last) for last in range(len(words)) for first in range(last + 1))
    return max(runs, key=lambda run: totals[run[1] + 1] - totals[run[0]])


def replaced(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """`edits` are in order, each with its start, its end and the new text."""
    parts = []
    done = 0
    for start, end, new in edits:
        parts += [text[done:start], new]
        done = end
    return "".join(parts) + text[done:]
