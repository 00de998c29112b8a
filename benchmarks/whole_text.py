"""What the checks around a model harm and what they save, on pairs of Chinese and English.

    python -m benchmarks.whole_text harm CHINESE ENGLISH
    python -m benchmarks.whole_text save CHINESE ENGLISH --model MODEL_DIR

`harm` takes each reference for a model's first hypothesis, in both directions, and counts the lines in which
a check finds a fault. No other line can change, whatever the model is. `save` counts with patterns of its
own, so that it does not share the product's blind spots.
"""

import logging
import re
import time
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import sacrebleu

from fairseq_syntax.inference.documents import DocumentTranslator
from fairseq_syntax.inference.engine import Resources
from fairseq_syntax.inference.loops import is_loop
from fairseq_syntax.inference.protection import Draft, find_spans, lost_spans
from fairseq_syntax.inference.translator import Options, Translator
from fairseq_syntax.text.glossary import Glossary
from fairseq_syntax.text.languages import letters_of
from fairseq_syntax.text.layout import cells, without_markup
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.segmenters import Segmenter

_ADDRESS = re.compile(r"(?:https?://|www\.)[!-~]*[\w/]|[\w.+-]+@\w+(?:\.\w+)+", re.ASCII)
_NUMBER = re.compile(r"[0-9]+(?:[.,][0-9]+)*")
_LATIN_WORD = re.compile("[A-Za-z]{2,}")
_WORD = re.compile(r"[A-Za-z]+|\S")
_FORMATS = "%s", "{user}", "`ls -l`", "https://example.org/a?b=1"
_TERMS = 50
_USES = range(5, 30)


def glossary_from(sources: Sequence[str], references: Sequence[str]) -> list[tuple[str, str]]:
    """The Chinese and English words that most reliably share their lines, by Dice's coefficient."""
    jieba = Segmenter("zh", "rjieba")
    chinese = [{word for word in jieba.split(line) if re.fullmatch("[一-鿿]{2,}", word)} for line in sources]
    english = [set(re.findall("[A-Za-z]{5,}", line)) for line in references]
    counts = Counter(word for words in (*chinese, *english) for word in words)
    together = Counter(
        (term, word)
        for terms, words in zip(chinese, english, strict=True)
        for term in terms
        if counts[term] in _USES
        for word in words
    )
    ranked = sorted(together, key=lambda pair: (-together[pair] / (counts[pair[0]] + counts[pair[1]]), pair))
    glossary: dict[str, str] = {}
    for term, word in ranked:
        if len(glossary) < _TERMS and word not in glossary.values():
            glossary.setdefault(term, word)
    return list(glossary.items())


def harm(sources: Sequence[str], references: Sequence[str], lang: str) -> None:
    letters = letters_of(lang)
    assert letters
    faults: Counter[str] = Counter()
    for line, reference in zip(sources, references, strict=True):
        text = " ".join(without_markup(text)[0] for _, text in cells(line))
        draft = Draft(0, text, find_spans(text, Glossary(), letters.pattern))
        kinds: set[str] = {span.kind for span in lost_spans(draft, reference)}
        if is_loop(_WORD.findall(reference), [text]):
            kinds.add("loop")
        faults.update([*kinds, "any"] if kinds else [])
    with_digits = sum(bool(_NUMBER.search(line)) for line in sources)
    print(f"from {lang}: {len(sources)} lines, {with_digits} with digits; with a fault: {dict(faults)}")


def share(wanted: Sequence[Iterable[str]], has: Callable[[int, str], bool]) -> str:
    kept = [has(row, text) for row, texts in enumerate(wanted) for text in texts]
    return f"{sum(kept)} of {len(kept)} ({sum(kept) / max(1, len(kept)):.1%})"


def with_formats(sources: Sequence[str], glossary: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    """Test sets have few placeholders and addresses. So in each line with a term, one takes its place."""
    found = [(source, term) for source in sources for term, _ in glossary if term in source]
    formats = _FORMATS * len(found)
    return [(source.replace(term, own, 1), own) for (source, term), own in zip(found, formats, strict=False)]


def save(sources: Sequence[str], references: Sequence[str], model: Path) -> None:
    documents = DocumentTranslator(Translator(model, resources=Resources("cpu", threads=1)))
    glossary = glossary_from(sources, references)
    pairs = list(zip(sources, references, strict=True))
    numbers = [set(_NUMBER.findall(source)) & set(_NUMBER.findall(reference)) for source, reference in pairs]
    names = [set(_LATIN_WORD.findall(source)) for source in sources]
    jieba = Segmenter("zh", "rjieba")
    terms = [[word for term, word in glossary if term in words] for words in map(jieba.split, sources)]

    def translated(
        lines: Sequence[str], model_only: bool, entries: Sequence[tuple[str, str]] = ()
    ) -> list[str]:
        options = Options(keep_segments=True, model_only=model_only)
        return [best.text for (best,) in documents.translate([lines], options, entries)]

    def report(name: str, model_only: bool, entries: Sequence[tuple[str, str]] = ()) -> None:
        start = time.process_time()
        outputs = translated(sources, model_only, entries)
        print(f"{name}: {time.process_time() - start:.1f} s")
        print("  BLEU", round(sacrebleu.corpus_bleu(outputs, [references], force=True).score, 2))
        print("  loops", sum(map(is_loop, map(str.split, outputs), ([source] for source in sources))))
        print(
            "  addresses", share(list(map(_ADDRESS.findall, sources)), lambda row, text: text in outputs[row])
        )
        print(
            "  Latin words",
            share(
                names,
                lambda row, text: (
                    0
                    < _LATIN_WORD.findall(outputs[row]).count(text)
                    <= _LATIN_WORD.findall(sources[row]).count(text)
                ),
            ),
        )
        print("  numbers", share(numbers, lambda row, text: text in _NUMBER.findall(outputs[row])))
        print("  terms", share(terms, lambda row, text: text.lower() in outputs[row].lower()), flush=True)

    translated(sources[:20], False)  # The segmenters load at their first use.
    report("the model only", True)
    report("translate", False)
    report("translate with the glossary", False, glossary)
    lines, formats = zip(*with_formats(sources, glossary), strict=True)
    for model_only in (True, False):
        once = sum(
            text.count(own) == 1 for text, own in zip(translated(lines, model_only), formats, strict=True)
        )
        print(f"placeholders that come out once, {model_only=}: {once} of {len(lines)}")


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.whole_text", description=__doc__)
    parser.add_argument("measure", choices=["harm", "save"])
    parser.add_argument("chinese", type=Path)
    parser.add_argument("english", type=Path)
    parser.add_argument("--model", type=Path)
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    chinese, english = list(read_lines(args.chinese)), list(read_lines(args.english))
    if args.measure == "save":
        save(chinese, english, args.model)
    else:
        harm(chinese, english, "zh")
        harm(english, chinese, "en")


if __name__ == "__main__":
    main()
