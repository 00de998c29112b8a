"""How a corpus was tokenised, as its dictionary shows, and the truecasing of new text."""

import re
from dataclasses import replace
from pathlib import Path

from fairseq_syntax.text.escapes import WORD_MARK
from fairseq_syntax.text.joiners import JOINER
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import SubwordModel

_ESCAPE = re.compile("&(?:apos|quot|amp)|(?:apos|quot);")
_COMMON_WORDS = 20
# In plain text about one use in twenty of the commonest words starts a sentence.
_MOST_CAPITALISED = 0.01


def as_in_dictionary(segmenter: Segmenter, dictionary: Path) -> Segmenter:
    if segmenter.tool not in ("moses", "jieba") or not dictionary.is_file():
        return segmenter
    entries = (line.split(" ") for line in read_lines(dictionary))
    counts = {
        entry[0].removeprefix(WORD_MARK): int(entry[1])
        for entry in entries
        if entry[1:] and entry[1].isdecimal()
    }
    if any(JOINER in subword for subword in counts):
        return replace(segmenter, tool="reversible")
    if segmenter.tool != "moses":
        return segmenter
    common = [word for word in counts if word.islower() and word.isalpha()][:_COMMON_WORDS]
    capitalised = sum(counts.get(word.capitalize(), 0) for word in common if len(word) > 1)
    return replace(
        segmenter,
        escapes=any(map(_ESCAPE.search, counts)),
        splits_hyphens="@-@" in counts,
        truecased=not segmenter.lowercase
        and capitalised < _MOST_CAPITALISED * sum(counts[word] for word in common),
    )


def truecase(words: list[str], subwords: SubwordModel) -> list[str]:
    """Lower-case the first word, unless it has fewer subwords with its capital, as a name has."""
    for index, word in enumerate(words):
        if word[0].isalpha():
            is_common = word != "I" and len(subwords.encode([word.lower()])) <= len(subwords.encode([word]))
            return [
                *words[:index],
                word.lower() if word.istitle() and is_common else word,
                *words[index + 1 :],
            ]
    return words
