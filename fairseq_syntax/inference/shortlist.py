"""The target subwords that are worth scoring for each source subword, as CTranslate2's `vmap.txt`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain

from fairseq_syntax.bitext.pairs import AlignedPair
from fairseq_syntax.text.escapes import PLACEHOLDERS
from fairseq_syntax.text.subwords import SubwordModel

FOR_EACH_SOURCE = 30
ALWAYS = 500  # The commonest subwords, which are often linked to no word.


def shortlist_lines(
    pairs: Iterable[AlignedPair], source: SubwordModel, target: SubwordModel, placeholders: bool = False
) -> Iterator[str]:
    """A link between two words counts for all their subwords."""
    totals: Counter[str] = Counter()
    linked: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for pair in pairs:
        sources, targets = source.split(pair.source), target.split(pair.target)
        totals.update(chain.from_iterable(targets))
        for first, second in (*pair.forward, *pair.reverse):
            for subword in sources[first]:
                linked[subword].update(targets[second])
    common = [subword for subword, _ in totals.most_common(ALWAYS)]
    if placeholders:  # Such a model copies these, however seldom the pairs have them.
        copied = target.encode([*PLACEHOLDERS, *(digit * 2 for digit in "0123456789")])
        common = list(dict.fromkeys(common + copied))
    yield "\t" + " ".join(common)
    for subword, counts in linked.items():
        for frequent in counts.keys() & common:
            del counts[frequent]
        if counts:
            yield f"{subword}\t{' '.join(found for found, _ in counts.most_common(FOR_EACH_SOURCE))}"
