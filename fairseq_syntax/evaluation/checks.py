"""Refuse a score that would measure how the texts are split, not how good the translation is."""

import heapq
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from fairseq_syntax.errors import InputError, excerpt
from fairseq_syntax.evaluation.bleu import Scorer
from fairseq_syntax.text.escapes import SUBWORD_MARKS
from fairseq_syntax.text.joiners import JOINED_WORD
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.tokenization import (
    JOINED_PUNCTUATION,
    SPLIT_PUNCTUATION,
    UNSPACED,
    Tokenizer,
    count_matches,
    is_tokenized,
    moses_tokens,
    tokenize_lines,
    tokenizer_for_script,
)

Fault = Literal["subwords", "escapes", "one tokenised", "two tokenisers", "raw", "unsegmented"]

_COMMAND_REMEDIES: dict[Fault, str] = {
    "subwords": "Join them first, as fairseq-generate does with --post-process (or --remove-bpe)",
    "escapes": "For tokenised text use --metric multi-bleu, with --tokenize moses if one side is raw",
    "one tokenised": "Give both as raw text, or both tokenised by one tool with --metric multi-bleu. If that "
    "tool is Moses, add --tokenize moses, which tokenises the raw side. --tokenize char ignores spaces",
    "two tokenisers": "Give both as raw text, or both tokenised by one tool with --metric multi-bleu",
    "raw": "Add --tokenize moses to tokenise as Moses does, or --tokenize none to split at spaces",
    "unsegmented": "Add --tokenize zh or --tokenize char to score characters",
}
_RECIPE_REMEDIES: dict[Fault, str] = {
    "subwords": "Give the corpus and references without subword marks: the run learns its own subwords",
    "escapes": "For tokenised text set target.segmenter: spaces and scoring.metric: multi-bleu, with "
    "scoring.tokenize: moses if one side is raw",
    "one tokenised": "For a raw corpus and raw references leave target.segmenter unset; where both are "
    "tokenised, set target.segmenter: spaces. If only one is, by Moses, set scoring.metric: multi-bleu and "
    "scoring.tokenize: moses",
    "two tokenisers": "Give the corpus and references as raw text, or tokenised by one tool with "
    "target.segmenter: spaces",
    "raw": "Set scoring.tokenize: moses to tokenise as Moses does, or none to split at spaces",
    "unsegmented": "Set scoring.tokenize: zh or char to score characters",
}

_ESCAPE = r"&apos;|&#(?:91|93|124);| @-@ |-(?:LRB|lrb)-"
_TOKEN_BOUNDARY = re.compile(r"\w (?:n['’]t|[^\w\s]\w*)|\w['’] \w")
_SPLIT_CLITIC = r"\w (?:n ?' ?t|' ?(?:s|t|re|ve|ll|d|m))\b"
_JOINED_CLITIC = r"\w(?<! n)'(?:s|t|re|ve|ll|d|m)\b"
# Two ways in which tokenisers write the same thing.
_CONVENTIONS = [
    (r"&apos;|&quot;", r"['\"]"),
    (r"\w @-@ \w", r"\w(?:-| - )\w"),
    (r"\w - \w", r"\w-\w"),
    (r"\w n(?:'|&apos;)t\b", r"n ?(?:'|&apos;) ?t\b(?<! n't)(?<! n&apos;t)"),
    (r"\w (?:'|&apos;)s\b", r"\w(?:'| ' )s\b"),
    (r"-(?:LRB|lrb)-", r"\("),
    (r"``", r'"'),
]
_STRAY = 0.01  # A mark in a smaller share of the lines is taken for part of the text.
_SAMPLE = 5000


class Text(NamedTuple):
    name: str
    lines: Sequence[str]


class Problem(NamedTuple):
    fault: Fault
    cause: str


def check_output(output: Text, reference_name: str, scorer: Scorer) -> None:
    if problem := _find_problem(output, reference_name, scorer):
        raise InputError(
            f"{problem.cause}, so the score would mislead. {_COMMAND_REMEDIES[problem.fault]}. "
            "--force scores the text as it is."
        )


def expected_output(training_words: Path, target: Segmenter) -> Text:
    """A sample of the training text, to stand in for the output: a model writes as its training text does."""
    sample = heapq.nsmallest(_SAMPLE, read_lines(training_words), key=lambda line: zlib.crc32(line.encode()))
    return Text(
        f"the output, to judge by the training text and its segmenter `{target.tool}`,",
        [target.join(line.split()) for line in sample],
    )


def check_before_training(test_set: str, scorer: Scorer, output: Text) -> None:
    if problem := _find_problem(output, f"the reference of {test_set}", scorer):
        raise InputError(
            f"{problem.cause}, so the scores would mislead. {_RECIPE_REMEDIES[problem.fault]}. "
            "scoring.force: true scores the text as it is."
        )


def _find_problem(output: Text, reference_name: str, scorer: Scorer) -> Problem | None:
    texts = [output, *(Text(reference_name, list(filter(None, lines))) for lines in scorer.references)]
    for text in texts:
        if example := _frequent(f"{SUBWORD_MARKS}|{JOINED_WORD}", text):
            return Problem("subwords", f"{text.name} is split into subwords ({example})")
    tokenizer = scorer.tokenizer
    if tokenizer == "moses":
        texts = [Text(text.name, moses_tokens(text.lines)) for text in texts]
        tokenizer = "none"
    if tokenizer != "none":
        for text in texts:
            # 13a reads &quot; as a quotation mark, and the rest as several tokens each.
            if example := _frequent(_ESCAPE if tokenizer == "13a" else f"{_ESCAPE}|&quot;", text):
                return Problem("escapes", f"{text.name} has a tokeniser's escapes ({example})")
    if tokenizer in ("zh", "char"):
        return None
    output, *references = texts
    for reference in references:
        if problem := _mismatch(output, reference, tokenizer):
            return problem
        if scorer.tokenizer_is_default and (problem := _unfit_for(scorer, reference)):
            return problem
    return None


def _mismatch(output: Text, reference: Text, tokenizer: Tokenizer) -> Problem | None:
    if tokenizer_for_script(reference.lines) != "13a":
        spaced, unspaced = f"[{UNSPACED}] (?=[{UNSPACED}])", f"[{UNSPACED}](?=[{UNSPACED}])"
        if pair := _differ(spaced, unspaced, output, reference, gap=0.3):
            return Problem("unsegmented", f"{pair[0].name} is split more finely than {pair[1].name}")
    if is_tokenized(output.lines) and is_tokenized(reference.lines):
        for one_way, other_way in _CONVENTIONS:
            if pair := _differ(one_way, other_way, output, reference, gap=0.8):
                first = f"{pair[0].name} has {_example(one_way, pair[0])}"
                second = f"{pair[1].name} has {_example(other_way, pair[1])}"
                return Problem("two tokenisers", f"the tokenisation differs: {first} but {second}")
        return None
    # Detokenising text that another tool tokenised joins its punctuation, but not `do n't`.
    for split, joined in ((SPLIT_PUNCTUATION, JOINED_PUNCTUATION), (_SPLIT_CLITIC, _JOINED_CLITIC)):
        pair = _differ(split, joined, output, reference, gap=0.5)
        if pair and (example := _lasting_boundary(pair[0], tokenizer)):
            cause = f"{pair[0].name} is tokenised ({example}) but {pair[1].name} is not"
            return Problem("one tokenised", cause)
    return None


def _unfit_for(scorer: Scorer, reference: Text) -> Problem | None:
    """Why the metric cannot score this reference, if it cannot.

    The Perl scripts take whatever stands between spaces for a word.
    """
    unspaced = count_matches(f"[{UNSPACED}]{{6}}", reference.lines)
    if scorer.metric != "sacrebleu" and unspaced > count_matches(" ", reference.lines) / 2:
        return Problem("unsegmented", f"{scorer.metric} counts words, but {reference.name} is not segmented")
    joined = count_matches(JOINED_PUNCTUATION, reference.lines)
    if scorer.metric == "multi-bleu" and joined > count_matches(SPLIT_PUNCTUATION, reference.lines):
        example = _example(JOINED_PUNCTUATION, reference)
        return Problem("raw", f"multi-bleu is for tokenised text, but {reference.name} is raw ({example})")
    return None


def _differ(one_way: str, other_way: str, first: Text, second: Text, gap: float) -> tuple[Text, Text] | None:
    """The text that writes something `one_way` and the one that does not, if their shares are `gap` apart."""
    shares = []
    for text in (first, second):
        count = count_matches(one_way, text.lines)
        total = count + count_matches(other_way, text.lines)
        if not total:
            return None
        shares.append(count / total)
    if abs(shares[0] - shares[1]) <= gap:
        return None
    return (first, second) if shares[0] > shares[1] else (second, first)


def _lasting_boundary(text: Text, tokenizer: Tokenizer) -> str | None:
    """An example of a space that changes BLEU's tokens: for `13a`, that of `he 's` but not of `end .`."""
    boundaries = {match[0]: match for line in text.lines for match in _TOKEN_BOUNDARY.finditer(line)}
    for split, match in boundaries.items():
        with_space, without = tokenize_lines([split, split.replace(" ", "")], tokenizer)
        if with_space != without:
            return _quote(match)
    return None


def _frequent(pattern: str, text: Text) -> str | None:
    """An example of `pattern`, if more lines have it than chance would explain."""
    count = sum(bool(re.search(pattern, line)) for line in text.lines)
    return _example(pattern, text) if count > _STRAY * len(text.lines) else None


def _example(pattern: str, text: Text) -> str:
    return next(_quote(match) for line in text.lines if (match := re.search(pattern, line)))


def _quote(match: re.Match[str]) -> str:
    """The match with the rest of the words at its ends."""
    before = match.string[: match.start()].rpartition(" ")[2]
    after = match.string[match.end() :].partition(" ")[0]
    return excerpt(before + match[0] + after, 60)
