"""Which subwords of a line belong to which words of its tree.

Where no subword crosses a word boundary, each word has its own. Otherwise they are matched by character
offsets: a word is represented by the subword that holds its last character, and words that end in the same
subword become one word.
"""

import codecs
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, groupby, pairwise
from typing import Generic, Literal, NamedTuple, TypeVar, cast

from fairseq_syntax.text.escapes import BPE_MARK, WORD_MARK, unescape
from fairseq_syntax.text.fallback import byte_of
from fairseq_syntax.trees.constituency import PhraseTree, merge_phrase_words
from fairseq_syntax.trees.tree import Multiword, Tree, merge_words, multiword_readings

AnyTree = TypeVar("AnyTree", bound=Tree | PhraseTree)
Groups = list[Sequence[str]]  # The subwords of each word.

_UNKNOWN = "<unk>"
_LONGEST_ESCAPE = len("&#9601;")


class Alignment(NamedTuple, Generic[AnyTree]):
    """A tree with the subwords of each of its words, ready to be projected."""

    tree: AnyTree
    subwords: Groups
    # "none": it is the tree's sentence, but offsets cannot be told. The tree then has no arc or phrase.
    by: Literal["words", "offsets", "none"]


def align(tree: AnyTree, subwords: Sequence[str]) -> Alignment[AnyTree] | None:
    """Match `tree` to a line of subword-nmt's or SentencePiece's output. Return None for another sentence."""
    readings = cast(list[AnyTree], multiword_readings(tree) if isinstance(tree, Tree) else [tree])
    for reading in readings:
        if groups := group_subwords(reading.words, " ".join(subwords)):
            return Alignment(reading, groups, "words")
    texts = _subword_texts(subwords)
    for normalize in (_without_spaces, _as_normalized):
        for reading in readings:
            if last_subwords := _last_subwords(reading.words, texts, normalize):
                return _merged(reading, subwords, last_subwords)
    if any(_is_same_sentence(reading.words, subwords) for reading in readings):
        return unaligned(tree, subwords)
    return None


def vanishes(tree: Tree | PhraseTree) -> bool:
    """Whether SentencePiece would drop every character of the tree's sentence."""
    return not any(map(_as_normalized, tree.words))


def unaligned(tree: AnyTree, subwords: Sequence[str]) -> Alignment[AnyTree]:
    """A tree of the same kind with no arc or phrase, which keeps a sentence's place."""
    groups: Groups = [[subword] for subword in subwords]
    return Alignment(cast(AnyTree, tree.unparsed(subwords, tree.line)), groups, "none")


def group_subwords(words: Sequence[str], line: str) -> Groups | None:
    """The subwords of each word, if the line was split into subwords word by word."""
    subwords = line.split()
    return _group(words, subwords, _bpe_ends) or _group(words, subwords, _sentencepiece_ends)


def _group(
    words: Sequence[str], subwords: list[str], ends_of: Callable[[str, list[str], int], Iterator[int]]
) -> Groups | None:
    # Text from other tools can be ambiguous (`a@@` may be a whole word), so every reading is followed.
    starts_by_end: list[dict[int, int]] = []
    reached = {0: 0}
    for word in words:
        reached = {end: start for start in reached for end in ends_of(word, subwords, start)}
        starts_by_end.append(reached)
    if (end := len(subwords)) not in reached:
        return None
    groups: Groups = []
    for starts in reversed(starts_by_end):
        groups.append(subwords[starts[end] : end])
        end = starts[end]
    return groups[::-1]


def _bpe_ends(word: str, subwords: list[str], start: int) -> Iterator[int]:
    """Each end at which the subwords from `start` spell `word`."""
    spelt = ""
    for end in range(start, len(subwords)):
        subword = subwords[end]
        if word in (spelt + subword, unescape(spelt + subword)):
            yield end + 1
        spelt += subword.removesuffix(BPE_MARK) if subword.endswith(BPE_MARK) else f"{subword} "
        if len(spelt) > _LONGEST_ESCAPE * len(word) or (spelt.endswith(" ") and not word.startswith(spelt)):
            return


def _sentencepiece_ends(word: str, subwords: list[str], start: int) -> Iterator[int]:
    if start == len(subwords) or not subwords[start].startswith(WORD_MARK):
        return
    goal = _as_normalized(word)
    # Other tools start a new word wherever the text, once normalised, has a space or a word mark.
    words_left = sum(not _as_normalized(char) for char in unicodedata.normalize("NFKC", word))
    for end in range(start + 1, len(subwords) + 1):
        if end == len(subwords) or subwords[end].startswith(WORD_MARK):
            if _as_normalized(unescape("".join(subwords[start:end]).replace(WORD_MARK, ""))) == goal:
                yield end
            if (words_left := words_left - 1) < 0:
                return


def _has_word_marks(subwords: Sequence[str]) -> bool:
    return any(subword.startswith(WORD_MARK) for subword in subwords)


def _subword_texts(subwords: Sequence[str]) -> list[str | None]:
    """The characters of each subword, or None for `<unk>`.

    A character that is spelt in bytes belongs to the last of them.
    """
    is_bpe = not _has_word_marks(subwords)
    texts: list[str | None] = []
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    for subword in subwords:
        if subword == _UNKNOWN:
            texts.append(None)
        elif (byte := byte_of(subword)) is not None:
            texts.append(decoder.decode(bytes([byte])))
        else:
            texts.append(unescape(subword.removesuffix(BPE_MARK) if is_bpe else subword))
    return texts


def _each(normalize: Callable[[str], str], texts: Sequence[str | None]) -> list[str | None]:
    return [text and normalize(text) for text in texts]


def _last_subwords(
    words: Sequence[str], texts: Sequence[str | None], normalize: Callable[[str], str]
) -> list[int] | None:
    """For each word, the subword that holds its last character, if there is only one way to tell.

    A word that normalisation leaves empty goes with the word before it.
    """
    words = list(map(normalize, words))
    sentence = "".join(words)
    texts = _each(normalize, texts)
    if not sentence or not (ends := _subword_ends(sentence, texts)):
        return None
    word_ends = [max(end, 1) for end in accumulate(map(len, words))]
    last_subwords = [bisect_left(ends, end) for end in word_ends]
    if None in texts:
        # Read from the right, each <unk> ends as late as it can. Both readings must agree on the words.
        backwards = _subword_ends(sentence[::-1], [text and text[::-1] for text in reversed(texts)]) or []
        latest = [len(sentence) - end for end in reversed([0, *backwards[:-1]])]
        if last_subwords != [bisect_left(latest, end) for end in word_ends]:
            return None
    return last_subwords


def _subword_ends(sentence: str, texts: Sequence[str | None]) -> list[int] | None:
    """Each subword's end in `sentence`, if they spell it. An <unk> takes as few characters as it can."""
    runs: list[list[str]] = [[]]  # Of known subwords, with one <unk> between two runs.
    for text in texts:
        if text is None:
            runs.append([])
        else:
            runs[-1].append(text)
    ends: list[int] = []
    place = 0
    for index, run in enumerate(runs):
        known = "".join(run)
        start = 0
        if index:
            start = len(sentence) - len(known) if index == len(runs) - 1 else sentence.find(known, place + 1)
            ends.append(start)
        if (index and start <= place) or not sentence.startswith(known, start):
            return None
        ends += (start + end for end in accumulate(map(len, run)))
        place = start + len(known)
    return ends if place == len(sentence) else None


def _is_same_sentence(words: Sequence[str], subwords: Sequence[str]) -> bool:
    normalizations: list[Callable[[str], str]] = [_as_normalized]
    if _has_word_marks(subwords):
        # A SentencePiece model may have rules of its own for punctuation and symbols.
        normalizations.append(_letters_and_digits)
    texts = _subword_texts(subwords)
    return any(
        _subword_ends("".join(map(normalize, words)), _each(normalize, texts)) is not None
        for normalize in normalizations
    )


def _merged(tree: AnyTree, subwords: Sequence[str], last_subwords: Sequence[int]) -> Alignment[AnyTree]:
    """Merge the words that end in the same subword.

    Each resulting word gets all the subwords after the previous word's last.
    """
    sizes = {subword: len(list(words)) for subword, words in groupby(last_subwords)}
    multiwords = [
        Multiword(start, end, "".join(tree.words[start:end]))
        for start, end in pairwise([0, *accumulate(sizes.values())])
    ]
    bounds = [0, *(subword + 1 for subword in sizes)]
    bounds[-1] = len(subwords)  # Subwords with no character may follow the last word's.
    groups: Groups = [subwords[start:end] for start, end in pairwise(bounds)]
    merged = merge_words(tree, multiwords) if isinstance(tree, Tree) else merge_phrase_words(tree, multiwords)
    return Alignment(cast(AnyTree, merged), groups, "offsets")


def _without_spaces(text: str) -> str:
    return "".join(text.replace(WORD_MARK, " ").split())


@lru_cache(100_000)
def _as_normalized(text: str) -> str:
    """What is left of `text` after any of SentencePiece's normalisations.

    Decomposed, since composing joins characters across the ends of words and subwords.
    """
    decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    return "".join(
        char
        for char in _without_spaces(decomposed)
        if char != "\ufffd" and unicodedata.category(char) not in ("Cc", "Cf")
    )


def _letters_and_digits(text: str) -> str:
    return "".join(filter(str.isalnum, _as_normalized(text)))
