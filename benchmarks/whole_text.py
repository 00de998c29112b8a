"""How much of a Chinese test set's addresses, numbers and terms a model keeps, alone and under `translate`.

    python -m benchmarks.whole_text MODEL_DIR SOURCE REFERENCE

It counts with patterns of its own, so that it does not share the product's blind spots.
"""

import re
import time
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import sacrebleu

from fairseq_syntax.inference.engine import Resources
from fairseq_syntax.inference.folder import ModelSettings
from fairseq_syntax.inference.loops import is_loop
from fairseq_syntax.inference.translator import Options, Translator
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.segmenters import Segmenter

_ADDRESS = re.compile(r"(?:https?://|www\.)[!-~]*[\w/]|[\w.+-]+@\w+(?:\.\w+)+", re.ASCII)
_NUMBER = re.compile(r"[0-9]+(?:[.,][0-9]+)*")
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


def share_kept(
    wanted: Sequence[Iterable[str]], outputs: Sequence[str], has: Callable[[str, str], bool]
) -> str:
    kept = [has(output, text) for texts, output in zip(wanted, outputs, strict=True) for text in texts]
    return f"{sum(kept)} of {len(kept)} ({sum(kept) / max(1, len(kept)):.1%})"


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.whole_text", description=__doc__)
    for name in ("model", "source", "reference"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    sources, references = list(read_lines(args.source)), list(read_lines(args.reference))
    translator = Translator(args.model, resources=Resources("cpu", threads=1))
    options = Options(keep_segments=True)
    glossary = glossary_from(sources, references)
    lines = list(enumerate(sources, 1))
    known = set(ModelSettings.load(args.model).vocabulary(args.model, "source"))
    print(
        "lines with an unknown subword:",
        sum(not known.issuperset(x) for x in translator.reader.prepare(lines).sources),
    )

    addresses = list(map(_ADDRESS.findall, sources))
    numbers = [
        set(_NUMBER.findall(source)) & set(_NUMBER.findall(reference))
        for source, reference in zip(sources, references, strict=True)
    ]
    terms = [[word for term, word in glossary if term in source] for source in sources]
    ways = {
        "the model alone": lambda: translator.translate_prepared(translator.reader.prepare(lines), options),
        "translate": lambda: translator.translate([sources], options),
        "translate with the glossary": lambda: translator.translate([sources], options, glossary),
    }
    for name, way in ways.items():
        start = time.process_time()
        outputs = [best.text for (best,) in way()]
        print(f"{name}: {time.process_time() - start:.1f} s")
        print(
            "  BLEU", round(sacrebleu.corpus_bleu(outputs, [references], lowercase=True, force=True).score, 2)
        )
        print(
            "  loops",
            sum(is_loop(output.split(), source) for output, source in zip(outputs, sources, strict=True)),
        )
        print("  addresses", share_kept(addresses, outputs, str.__contains__))
        print("  numbers", share_kept(numbers, outputs, lambda output, text: text in _NUMBER.findall(output)))
        print(
            "  terms",
            share_kept(terms, outputs, lambda output, text: text.lower() in output.lower()),
            flush=True,
        )


if __name__ == "__main__":
    main()
