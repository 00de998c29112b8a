"""Bringing addresses, names, glossary terms and numbers through a model, without changing its words.

A model that has learnt placeholders reads addresses and names as those. All else it first reads as written,
since it then inflects and orders the sentence best. Of its hypotheses the first that loses least is taken.
What that one loses gets a stand-in for another search: a placeholder or, for another model, a letter.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from fairseq_syntax.errors import excerpt
from fairseq_syntax.inference.placing import likeliest, replaced, variants_with, without
from fairseq_syntax.inference.translator import Options, Translation, Translator, Written
from fairseq_syntax.parsers.outside.parser import Line
from fairseq_syntax.text.escapes import PLACEHOLDERS, WORD_MARK
from fairseq_syntax.text.glossary import Glossary
from fairseq_syntax.text.numbers import converted, lost_numbers
from fairseq_syntax.text.segmenters import half_width
from fairseq_syntax.text.verbatim import Span, find_literals, find_names, masked

_MORE_SEARCHES = 2  # The first can lose a term that the model had got right.
_LETTERS = "XYZQKJW"  # They are seldom words.
_LATIN_WORD = re.compile("[A-Za-z0-9]+")


@dataclass(frozen=True)
class Draft:
    """A sentence, with what its translation must have."""

    line: int
    text: str
    spans: list[Span]
    stand_ins: Mapping[Span, str] = field(default_factory=dict)
    disputed: Sequence[Span] = ()  # What the first hypothesis has lost.

    @property
    def shown(self) -> Line:
        """What the model reads."""
        edits = [(span.start, span.end, f" {symbol} ") for span, symbol in sorted(self.stand_ins.items())]
        return self.line, replaced(self.text, edits).strip()


class Candidate(NamedTuple):
    found: Translation  # With the stand-ins.
    text: str  # With what they stand for.
    lost: list[Span]
    repeated: list[Span]  # Their stand-ins came more than once.

    @property
    def faults(self) -> tuple[int, int]:
        return len(self.lost), len(self.repeated)


class Protector:
    """`own_letters` matches the source's script. `vocabularies` have the commonest subwords first."""

    def __init__(
        self, translator: Translator, own_letters: str, vocabularies: Sequence[Sequence[str]]
    ) -> None:
        self.translator = translator
        self.own_letters = own_letters
        self.has_placeholders = translator.settings.placeholders
        sources, targets = ([subword.removeprefix(WORD_MARK) for subword in side] for side in vocabularies)
        known = {subword.upper() for subword in targets} & set(_LETTERS)
        letters = list({word.upper(): word for word in reversed(sources) if word.upper() in known}.values())
        self.symbols = PLACEHOLDERS if self.has_placeholders else sorted(letters, key=sources.index)

    def translate(
        self, sentences: Sequence[Line], glossary: Glossary, options: Options, on_progress: Callable[[], None]
    ) -> list[list[Translation]]:
        drafts = [self._draft(*sentence, glossary) for sentence in sentences]
        best = self._attempt(drafts, options, on_progress)
        tried = {row: (drafts[row], beam) for row, beam in enumerate(best) if beam[0].lost}
        for _ in range(_MORE_SEARCHES):
            again = {row: new for row, last in tried.items() if (new := self._next(*last, best[row]))}
            tried = {}
            for row, beam in zip(again, self._attempt(list(again.values()), options), strict=True):
                if beam and len(beam[0].lost) < len(best[row][0].lost):
                    best[row] = beam
                if any(span.kind != "number" for span in best[row][0].lost):
                    tried[row] = again[row], beam
        return [list(map(_with_warnings, beam[: options.nbest])) for beam in best]

    def _next(self, draft: Draft, beam: list[Candidate], best: list[Candidate]) -> Draft | None:
        """What to search for after `draft` gave `beam`. If none of that is usable, numbers go back in."""
        if beam:
            new = self._hiding(draft, beam[0].lost, [*best, *beam])
        else:
            kept = {span: symbol for span, symbol in draft.stand_ins.items() if span.kind != "number"}
            new = replace(draft, stand_ins=kept)
        return None if new == draft else replace(new, disputed=best[0].lost)

    def _draft(self, line: int, text: str, glossary: Glossary) -> Draft:
        spans = find_spans(text, glossary, self.own_letters)
        draft = Draft(line, text, spans)
        return self._hiding(draft, [span for span in spans if self.has_placeholders and span.kind != "term"])

    def _hiding(self, draft: Draft, spans: Sequence[Span], seen: Iterable[Candidate] = ()) -> Draft:
        """`draft` with stand-ins for `spans` too, as far as there are any.

        A letter that the source or a translation `seen` has as a word could be taken for that word.
        """
        if not spans:
            return draft
        texts = [half_width(draft.text), *(candidate.text for candidate in seen)]
        taken = {*map(str.upper, _LATIN_WORD.findall(" ".join(texts))), *draft.stand_ins.values()}
        free = [symbol for symbol in self.symbols if symbol.upper() not in taken]
        new = [span for span in map(self._carried, spans) if span and span not in draft.stand_ins]
        return replace(draft, stand_ins={**draft.stand_ins, **dict(zip(new, free, strict=False))})

    def _carried(self, span: Span) -> Span | None:
        """What a stand-in for `span` would stand for. A letter would not be read as a number."""
        if span.kind != "number":
            return span
        text = converted(span.text, self.translator.settings.target.lang) if self.has_placeholders else None
        return span._replace(text=text) if text else None

    def _attempt(
        self, drafts: Sequence[Draft], options: Options, on_progress: Callable[[], None] = lambda: None
    ) -> list[list[Candidate]]:
        """For each draft the usable hypotheses, those with the fewest faults first."""
        written = self.translator.write([draft.shown for draft in drafts], options, on_progress)
        beams = [self._ranked(draft, own, options) for draft, own in zip(drafts, written, strict=True)]
        if not self.has_placeholders:
            return beams
        is_spaced = self.translator.settings.target.is_spaced
        for symbol in PLACEHOLDERS:
            rows = [
                row for row, beam in enumerate(beams) if beam and _is_to_place(symbol, drafts[row], beam[0])
            ]
            choices = [
                (drafts[row].shown, variants_with(symbol, beams[row][0].found.text, is_spaced))
                for row in rows
            ]
            for row, text in zip(rows, likeliest(self.translator, choices), strict=True):
                beams[row][0] = self._judged(drafts[row], beams[row][0].found._replace(text=text))
        return beams

    def _ranked(self, draft: Draft, written: Written, options: Options) -> list[Candidate]:
        beam = [self._judged(draft, found) for found in written(options.nbest)]
        if any(beam[0].faults):
            draft = replace(draft, disputed=[*draft.disputed, *beam[0].lost])
            beam = [self._judged(draft, found) for found in written(self.translator.beam(options))]
        # Which of two equal letters is the stand-in, or where a number belongs, would be a guess.
        usable = [
            one
            for one in beam
            if not any(span.kind == "number" or not self.has_placeholders for span in one.repeated)
        ]
        return sorted(usable, key=lambda candidate: candidate.faults)

    def _judged(self, draft: Draft, found: Translation) -> Candidate:
        text = found.text
        if self.has_placeholders:
            for symbol in PLACEHOLDERS:
                if symbol in text and symbol not in draft.stand_ins.values():
                    text = without(symbol, text)
        found = found._replace(text=text)
        places = {span: list(_pattern_of(symbol).finditer(text)) for span, symbol in draft.stand_ins.items()}
        edits = [_restoring(span, match) for span, matches in places.items() for match in matches]
        text = replaced(text, sorted(edits))
        repeated = [span for span, matches in places.items() if len(matches) > 1]
        return Candidate(found, text, lost_spans(draft, text), repeated)


def find_spans(text: str, glossary: Glossary, own_letters: str) -> list[Span]:
    spans = list(find_literals(text))
    spans += glossary.find(masked(text, spans))
    return [*spans, *find_names(masked(text, spans), own_letters)]


def _pattern_of(symbol: str) -> re.Pattern[str]:
    if symbol in PLACEHOLDERS:
        return re.compile(symbol)
    return re.compile(f"(?<![A-Za-z0-9]){symbol}(?![A-Za-z0-9])", re.IGNORECASE)


def _restoring(span: Span, match: re.Match[str]) -> tuple[int, int, str]:
    """It runs no two Latin words into one, and a term that opens the sentence gets its capital."""
    start, end = match.span()
    before, after = match.string[start - 1 : start] if start else "", match.string[end : end + 1]
    text = span.text
    if span.kind == "term" and not start and text.islower():
        text = text[0].upper() + text[1:]
    if _LATIN_WORD.match(before) or before in PLACEHOLDERS:
        text = f" {text}"
    return start, end, f"{text} " if _LATIN_WORD.match(after) else text


def lost_spans(draft: Draft, translation: str) -> list[Span]:
    uses = Counter(span.text for span in draft.spans)
    lost = [
        span
        for span in draft.spans
        if (
            translation.count(span.text) < uses[span.text]
            if span.kind == "literal"
            else not _says(span, translation)
        )
    ]
    return lost + lost_numbers(half_width(draft.text), draft.spans, translation, draft.disputed)


def _says(span: Span, translation: str) -> bool:
    """A name may have any case and spacing. A term's capitals count, as `US` is not `us`."""
    pattern = "[ -]?".join(map(re.escape, re.findall(r"[A-Za-z]+|[0-9]+|[^\s-]", span.text)))
    if _LATIN_WORD.match(span.text[0]):
        pattern = f"(?<![A-Za-z0-9]){pattern}"
    if _LATIN_WORD.match(span.text[-1]):
        pattern += "(?:e?s)?(?![A-Za-z0-9])"
    has_any_case = span.kind == "name" or span.text.islower()
    return bool(re.search(pattern, translation, re.IGNORECASE if has_any_case else 0))


def _is_to_place(symbol: str, draft: Draft, best: Candidate) -> bool:
    span = next((span for span, own in draft.stand_ins.items() if own == symbol), None)
    is_absent = span in best.lost and symbol not in best.found.text
    return span is not None and span.kind != "number" and (is_absent or span in best.repeated)


def _with_warnings(candidate: Candidate) -> Translation:
    lost = dict.fromkeys(span.text for span in candidate.lost)
    warnings = *candidate.found.warnings, *(f"the translation lacks {excerpt(text)}" for text in lost)
    return Translation(candidate.text, candidate.found.score, warnings)
