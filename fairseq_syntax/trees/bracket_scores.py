"""Bracket scores by the rules of EVALB (Sekine and Collins, 1997), and its parameter files."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fairseq_syntax.errors import InputError, excerpt, place
from fairseq_syntax.text.lines import read_lines, zip_counted
from fairseq_syntax.trees.brackets import parse_brackets
from fairseq_syntax.trees.constituency import (
    TRACE,
    WRAPPERS,
    PhraseTree,
    Span,
    category,
    keep_words,
    without_traces,
)

logger = logging.getLogger(__name__)

_QUOTES = ("'", '"', "/")
_NUMBERS = ("DEBUG", "MAX_ERROR", "CUTOFF_LEN", "LABELED")
_SETS = ("DELETE_LABEL", "DELETE_LABEL_FOR_LENGTH", "QUOTE_LABEL")
_PAIRS = ("EQ_LABEL", "EQ_WORD")


@dataclass
class Parameters:
    """The keys of a parameter file, with EVALB's defaults."""

    debug: int = 0  # Accepted, and of no effect.
    max_error: int = 10
    cutoff_len: int = 40
    labeled: int = 1
    delete_label: set[str] = field(default_factory=set)
    delete_label_for_length: set[str] = field(default_factory=set)
    quote_label: set[str] = field(default_factory=set)
    eq_label: set[frozenset[str]] = field(default_factory=set)
    eq_word: set[frozenset[str]] = field(default_factory=set)
    # This is no key of the file. EVALB leaves out a pair that it cannot compare, which flatters the parser
    # that failed on it.
    as_evalb: bool = True


# Collins's parameters, extended by other treebanks' outer brackets and by the Chinese Treebank's punctuation.
DEFAULT_RULES = Parameters(
    delete_label={*WRAPPERS, TRACE, ",", ":", "``", "''", ".", "PU"},
    delete_label_for_length={TRACE},
    eq_label={frozenset(("ADVP", "PRT"))},
    as_evalb=False,
)

Pair = tuple[PhraseTree | None, PhraseTree]  # A parser's tree, if it found one, and the gold tree.


def read_parameters(path: Path, encoding: str = "utf-8") -> Parameters:
    parameters = Parameters()
    known = (*_NUMBERS, *_SETS, *_PAIRS)
    for number, line in enumerate(read_lines(path, encoding), 1):
        key, *values = line.split() or ["#"]
        if key in _NUMBERS and values and values[0].isdecimal() and len(values[0]) < 10:
            setattr(parameters, key.lower(), int(values[0]))
        elif key in _SETS and len(values) == 1:
            getattr(parameters, key.lower()).add(values[0])
        elif key in _PAIRS and len(values) == 2:
            getattr(parameters, key.lower()).add(frozenset(values))
        elif key in known:
            wanted = "a number" if key in _NUMBERS else "one label" if key in _SETS else "two values"
            raise InputError.at(path, number, f"{key} takes {wanted}, not {excerpt(' '.join(values), 40)}")
        elif not key.startswith("#"):
            raise InputError.at(path, number, f"unknown key {excerpt(key, 40)}; there are {', '.join(known)}")
    return parameters


def paired_brackets(predicted: Path, gold: Path, encoding: str = "utf-8") -> Iterator[Pair]:
    """Pair the trees of two files in their order.

    If the gold file has one tree on each line, they are paired line by line as EVALB does, and a blank line
    stands for a failed parse.
    """
    lines = list(read_lines(predicted, encoding))
    predicted_trees = list(parse_brackets(lines, predicted))
    gold_trees = list(parse_brackets(read_lines(gold, encoding), gold))
    if not gold_trees:
        raise InputError(f"{gold} holds no tree")
    by_line: dict[int, list[PhraseTree]] = defaultdict(list)
    for tree, _ in predicted_trees:
        by_line[tree.line].append(tree)
    gold_lines = {tree.line for tree, _ in gold_trees}
    one_per_line = len(gold_lines) == len(gold_trees) and all(
        tree.line == last for tree, last in predicted_trees + gold_trees
    )
    if one_per_line and by_line.keys() <= gold_lines and len(lines) >= max(gold_lines):
        return ((_joined(by_line[tree.line]), tree) for tree, _ in gold_trees)
    return zip_counted(
        (tree for tree, _ in predicted_trees),
        (tree for tree, _ in gold_trees),
        f"trees in {predicted}",
        f"in {gold}",
    )


def _joined(fragments: Sequence[PhraseTree]) -> PhraseTree | None:
    if not fragments:
        return None
    whole = PhraseTree([], [], [], fragments[0].line)
    for part in fragments:
        whole.spans.extend(
            Span(start + len(whole), end + len(whole), label) for start, end, label in part.spans
        )
        whole.words.extend(part.words)
        whole.tags.extend(part.tags)
    return whole


def sentence_counts(
    predicted: PhraseTree | None, gold: PhraseTree, rules: Parameters = DEFAULT_RULES
) -> Counter[str]:
    """Count one pair's brackets.

    In the result, `errors` counts a pair whose words differ, and `skipped` one with no predicted tree.
    """
    compared = _on_the_same_words(predicted, gold, rules) if predicted else None
    if not compared:
        counts = Counter(errors=1) if predicted else Counter(skipped=1)
        if not rules.as_evalb:
            counts.update(failed=1, gold=len(_brackets(_without_deleted(gold, rules), rules)))
            if predicted:
                counts.update(predicted=len(_brackets(_without_deleted(predicted, rules), rules)))
        return counts
    predicted, gold = compared
    predicted_spans, gold_spans = _brackets(predicted, rules), _brackets(gold, rules)
    unmatched = defaultdict(list)
    for start, end, label in predicted_spans:
        unmatched[start, end].append(label)
    matched = 0
    for start, end, label in gold_spans:
        for other in unmatched[start, end]:
            if not rules.labeled or _equal(label, other, rules.eq_label):
                unmatched[start, end].remove(other)
                matched += 1
                break
    extents = {span[:2] for span in gold_spans}
    crossing = sum(
        any(a < start < b < end or start < a < end < b for a, b in extents)
        for start, end, _ in predicted_spans
        if (start, end) not in extents
    )
    return Counter(
        valid=1,
        matched=matched,
        predicted=len(predicted_spans),
        gold=len(gold_spans),
        complete=int(len(predicted_spans) == len(gold_spans) == matched),
        crossing=crossing,
        uncrossed=int(not crossing),
        words=len(gold),
        tagged=sum(_equal(*pair, rules.eq_label) for pair in zip(predicted.tags, gold.tags, strict=True)),
    )


def _equal(first: str | None, second: str | None, pairs: set[frozenset[str]]) -> bool:
    return first == second or frozenset((first, second)) in pairs


def _brackets(tree: PhraseTree, rules: Parameters) -> list[Span]:
    spans = (span._replace(label=category(span.label)) for span in tree.spans)
    return [span for span in spans if span.label not in rules.delete_label]


def _is_kept(tree: PhraseTree, rules: Parameters) -> list[bool]:
    return [tag not in rules.delete_label for tag in tree.tags]


def _without_deleted(tree: PhraseTree, rules: Parameters) -> PhraseTree:
    return keep_words(tree, _is_kept(tree, rules))


def _on_the_same_words(
    predicted: PhraseTree, gold: PhraseTree, rules: Parameters
) -> tuple[PhraseTree, PhraseTree] | None:
    """Remove traces and punctuation from both trees, each by its own tags.

    Return None if that leaves them with different words.
    """
    predicted_kept, gold_kept = _is_kept(predicted, rules), _is_kept(gold, rules)
    predicted_quotes, gold_quotes = _quotes(predicted, rules), _quotes(gold, rules)
    if sum(predicted_kept) != sum(gold_kept) and len(predicted_quotes) == len(gold_quotes):
        # A quote that only one tree takes for punctuation is put back.
        for first, second in zip(predicted_quotes, gold_quotes, strict=True):
            predicted_kept[first] = gold_kept[second] = predicted_kept[first] or gold_kept[second]
    pair = keep_words(predicted, predicted_kept), keep_words(gold, gold_kept)
    if _same_words(*pair, rules):
        return pair
    if rules.as_evalb:
        return None
    # The parser has taken other words for punctuation, or has no tagger: the gold tags decide.
    predicted, gold = without_traces(predicted), without_traces(gold)
    if predicted.words != gold.words:
        return None
    return keep_words(predicted, _is_kept(gold, rules)), _without_deleted(gold, rules)


def _same_words(predicted: PhraseTree, gold: PhraseTree, rules: Parameters) -> bool:
    pairs = zip(predicted.words, gold.words, strict=False)
    return len(predicted) == len(gold) and all(_equal(*words, rules.eq_word) for words in pairs)


def _quotes(tree: PhraseTree, rules: Parameters) -> list[int]:
    return [
        at for at, word in enumerate(tree.words) if word in _QUOTES and tree.tags[at] in rules.quote_label
    ]


def summary(counts: Counter[str]) -> dict[str, float]:
    """EVALB's summary. All values are percentages, except `average_crossing` and the counts of sentences."""

    def share(part: str, whole: float) -> float:
        return 100 * counts[part] / whole if whole else 0.0

    return {
        "precision": share("matched", counts["predicted"]),
        "recall": share("matched", counts["gold"]),
        "f1": share("matched", (counts["predicted"] + counts["gold"]) / 2),
        "complete_match": share("complete", counts["valid"] + counts["failed"]),
        "average_crossing": share("crossing", 100 * counts["valid"]),
        "no_crossing": share("uncrossed", counts["valid"]),
        "tagging_accuracy": share("tagged", counts["words"]),
        "sentences": counts["valid"],
        "errors": counts["errors"],
        "skipped": counts["skipped"],
    }


def bracket_scores(
    pairs: Iterable[Pair], rules: Parameters = DEFAULT_RULES, name: Path | str = ""
) -> dict[str, Any]:
    """The `summary`, and under `short` that of the sentences up to the cut-off. `name` is for messages."""
    every: Counter[str] = Counter()
    short: Counter[str] = Counter()
    for predicted, gold in pairs:
        every.update(counts := sentence_counts(predicted, gold, rules))
        if sum(tag not in rules.delete_label_for_length for tag in gold.tags) <= rules.cutoff_len:
            short.update(counts)
        if predicted and counts["errors"]:
            cause = f"{place(name, predicted.line)}: the words that count differ from gold line {gold.line}"
            if every["errors"] > rules.max_error:
                raise InputError(
                    f"{cause}, and that is more than MAX_ERROR, {rules.max_error}, such sentences"
                )
            logger.warning("%s: %s", cause, "left out" if rules.as_evalb else "counted as wholly wrong")
    return {**summary(every), "short": {"length": rules.cutoff_len, **summary(short)}}
