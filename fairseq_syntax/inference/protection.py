"""Bringing addresses, emoji, codes, numbers and glossary terms through a model that may lose them.

Emoji and markup are taken out, and an address is replaced by a stand-in, a letter that the model copies.
The model first sees the rest as it is written, since it then inflects and orders the sentence best.
What it loses gets a stand-in for a second try. What is lost even then is put back by its position.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from typing import NamedTuple

from fairseq_syntax.text.escapes import WORD_MARK
from fairseq_syntax.text.glossary import Glossary
from fairseq_syntax.text.numbers import Number, NumbersIn, plain_numbers
from fairseq_syntax.text.segmenters import Segmenter, half_width
from fairseq_syntax.text.splicing import Edit, apply_edits, insertions
from fairseq_syntax.text.verbatim import Span, find_verbatim, masked

_LETTERS = "XYZQKJWVBCFGHLNPR"  # None is a word of English, or what an apostrophe leaves.
_NUMBER_STAND_IN = re.compile("[1-9][0-9]{1,3}")
_SIMILAR = 0.5  # Of two strings of digits, for one to be taken as a miscopy of the other.
_COMPARED_DIGITS = 30
_NEVER_SHOWN = "address", "emoji", "tag"
_MASK = "\0"


@dataclass(frozen=True)
class Draft:
    """A sentence, with its spans in order."""

    text: str
    spans: list[Span]
    numbers: dict[Span, Number]
    stand_ins: dict[str, str] = field(default_factory=dict)  # For a span's text. An empty one takes it out.


class Restored(NamedTuple):
    text: str
    lost: list[Span]  # They are in the text, but the model did not place them.


class Protector:
    """`vocabularies` have the commonest subwords first."""

    def __init__(self, source: Segmenter, target: Segmenter, vocabularies: Sequence[Sequence[str]]) -> None:
        self.source = source
        self.target = target
        sources, targets = ([subword.removeprefix(WORD_MARK) for subword in side] for side in vocabularies)
        known = {subword.upper() for subword in targets}
        common = [subword for subword in sources if subword.upper() in known]
        self.letters = list(
            dict.fromkeys(word for word in common if len(word) == 1 and word.upper() in _LETTERS)
        )
        # A round number may be spelt out.
        self.digits = [word for word in common if _NUMBER_STAND_IN.fullmatch(word) and not word.endswith("0")]

    def draft(self, text: str, glossary: Glossary) -> Draft:
        verbatim = list(find_verbatim(text))
        spans = [span for span in verbatim if span.kind != "code"]
        spans += glossary.find(masked(text, spans, _MASK))
        rest = masked(text, spans, _MASK)
        spans += (
            span for span in verbatim if span.kind == "code" and _MASK not in rest[span.start : span.end]
        )
        numbers = {
            Span(number.start, number.end, "number", number.written_in(self.target.lang)): number
            for number in plain_numbers(masked(text, spans, _MASK))
        }
        draft = Draft(text, sorted([*spans, *numbers]), numbers)
        return self.hiding(draft, [span for span in spans if span.kind in _NEVER_SHOWN])

    def hiding(self, draft: Draft, spans: Sequence[Span]) -> Draft:
        """`draft` with stand-ins for `spans` too, as far as there are any."""
        if not spans:
            return draft
        stand_ins = dict(draft.stand_ins)
        taken = {word.upper() for word in re.findall("[A-Za-z]+|[0-9]+", half_width(draft.text))}
        taken.update(map(str.upper, stand_ins.values()))
        for span in spans:
            if span.text in stand_ins:
                continue
            stand_in = next((word for word in self._stand_ins_for(span) if word.upper() not in taken), "")
            if stand_in or span.kind in _NEVER_SHOWN:
                stand_ins[span.text] = stand_in
                taken.add(stand_in.upper())
        return replace(draft, stand_ins=stand_ins)

    def _stand_ins_for(self, span: Span) -> list[str]:
        if span.kind == "number":  # One of its length, so that a year is still read as a year.
            return sorted(self.digits, key=lambda digits: len(digits) != len(span.text))
        return [] if span.kind in ("emoji", "tag") else self.letters

    def shown(self, draft: Draft) -> str:
        """What the model reads."""
        if not draft.stand_ins:
            return draft.text
        space = " " if self.source.tool == "spaces" and " " in draft.text else ""
        edits = [
            Edit(span.start, span.end, space + draft.stand_ins[span.text] + space)
            for span in draft.spans
            if span.text in draft.stand_ins
        ]
        return apply_edits(draft.text, edits, apart=True).strip()

    def restore(self, draft: Draft, translation: str) -> Restored:
        if not draft.spans:
            return Restored(translation, [])
        uses: defaultdict[str, list[Span]] = defaultdict(list)
        for span in draft.spans:
            if span.kind != "number" or span.text in draft.stand_ins:
                uses[span.text].append(span)
        edits: list[Edit] = []
        lost: list[Span] = []
        absent: list[Span] = []
        rest = translation
        # The longest first, since a term may be part of another.
        for text in sorted(uses, key=lambda text: (text not in draft.stand_ins, -len(text))):
            spans = uses[text]
            own = list(_edits_for(spans, draft.stand_ins.get(text), rest))
            rest = apply_edits(rest, [Edit(start, end, _MASK * (end - start)) for start, end, _ in own])
            edits += own
            lost += spans[len(own) :]
            # A translation need not say a term twice.
            if not own or spans[0].kind in _NEVER_SHOWN:
                absent += spans[len(own) :]
        mended, unsure, dropped = self._mend_numbers(draft, rest)
        text = apply_edits(translation, sorted([*edits, *mended, *unsure.values()]))
        added = insertions(draft.text, sorted(absent + dropped), text, self.target.is_spaced)
        return Restored(apply_edits(text, added), [*lost, *unsure, *dropped])

    def _mend_numbers(
        self, draft: Draft, translation: str
    ) -> tuple[list[Edit], dict[Span, Edit], list[Span]]:
        """Missing numbers: the miscopied, those that may take an invented one's place, and the rest."""
        given = NumbersIn(translation, self.target.lang)
        missing = {
            span.text: span
            for span, number in draft.numbers.items()
            if span.text not in draft.stand_ins and not given.has(number, self.source.lang)
        }
        if not missing:
            return [], {}, []
        wanted = NumbersIn(draft.text, self.source.lang)
        invented = [number for number in given.numbers if not wanted.has(number, self.target.lang)]
        mended, unsure, dropped = [], {}, []
        for span in missing.values():
            if not invented:
                dropped.append(span)
                continue
            likeness = [_likeness(number, draft.numbers[span]) for number in invented]
            wrong = invented.pop(likeness.index(max(likeness)))
            if max(likeness) >= _SIMILAR:
                mended.append(Edit(wrong.start, wrong.end, span.text))
            else:
                unsure[span] = Edit(wrong.start, wrong.end, span.text)
        return mended, unsure, dropped


def _likeness(first: Number, second: Number) -> float:
    return SequenceMatcher(a=first.digits[:_COMPARED_DIGITS], b=second.digits[:_COMPARED_DIGITS]).ratio()


def _edits_for(uses: Sequence[Span], stand_in: str | None, translation: str) -> Iterator[Edit]:
    """For each place that has the stand-in or, with none, the span's text in any case or spacing."""
    span = uses[0]
    if not (sought := span.text if stand_in is None else stand_in):
        return
    pattern = " ?".join(map(re.escape, re.findall(r"[A-Za-z]+|[0-9]+|\S", sought)))
    if sought[0].isascii():
        pattern = f"(?<![A-Za-z0-9]){pattern}"
    if sought.isdigit():
        pattern += "(?![.,]?[0-9])"
    elif sought[-1].isascii():
        pattern += "(?![A-Za-z0-9])" if stand_in else "(?=(?:e?s)?(?![A-Za-z0-9]))"
    for count, match in enumerate(re.finditer(pattern, translation, re.IGNORECASE)):
        start, end = match.span()
        if stand_in and count >= len(uses):
            yield Edit(start - (translation[start - 1] == " "), end, "")
        elif not start and span.kind == "term" and span.text.islower() and match[0][0].isupper():
            yield Edit(start, end, span.text[0].upper() + span.text[1:])
        else:
            yield Edit(start, end, span.text)
