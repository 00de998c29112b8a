"""Held-out splits that share no sentence with training."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.corpus import Pair

TRAIN = "train"


def plain_form(text: str) -> str:
    """It is the same for texts that differ only in spacing, case or character width."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def fingerprint(text: str) -> int:
    """64 bits of the plain form."""
    return int.from_bytes(hashlib.blake2b(plain_form(text).encode(), digest_size=8).digest())


def draw(text: str, purpose: str) -> float:
    """A number in [0, 1) fixed by the text, so that a sentence falls the same way in every file."""
    return fingerprint(f"{purpose}:{text}") / 2**64


def split_by_share(text: str, shares: Mapping[str, float]) -> str:
    """The split that `text` belongs to, where each held-out split takes its share of all texts."""
    position = draw(text, "split")
    for name in sorted(shares):
        position -= shares[name]
        if position < 0:
            return name
    return TRAIN


def hold_out(pairs: Iterable[Pair], sizes: Mapping[str, int]) -> list[str | None]:
    """The split of each pair: TRAIN, a name in `sizes`, or None for a held-out pair that repeats.

    Pairs that are linked through a shared source or target sentence stay together, so a held-out split
    can be a few pairs larger than asked. A pair with an empty side is left to TRAIN, which drops it.
    """
    parents: dict[int, int] = {}

    def group_of(sentence: int) -> int:
        while (parent := parents.get(sentence, sentence)) != sentence:
            grandparent = parents.get(parent, parent)
            parents[sentence] = grandparent  # The next search is then shorter.
            sentence = grandparent
        return sentence

    keys = [
        (fingerprint(source), fingerprint(target)) if source and target else None for source, target in pairs
    ]
    distinct = {key for key in keys if key}
    for source, target in distinct:
        low, high = sorted((group_of(source), group_of(target)))
        parents[high] = low
    members = Counter(group_of(source) for source, _ in distinct)
    # A group is named by its lowest hash, which favours large groups; hashing again removes that.
    groups = iter(sorted(members, key=lambda group: fingerprint(str(group))))
    split_of: dict[int, str] = {}
    for name, size in sizes.items():
        missing = size
        while missing > 0 and (group := next(groups, None)) is not None:
            if members[group] <= size:
                split_of[group] = name
                missing -= members[group]
        if missing > 0 or len(split_of) == len(members):
            total = sum(sizes.values())
            raise InputError(f"cannot hold out {total} pairs: the corpus has {len(distinct)} distinct ones")
    splits: list[str | None] = []
    for key in keys:
        split = split_of.get(group_of(key[0]), TRAIN) if key else TRAIN
        splits.append(split if split == TRAIN or key in distinct else None)
        distinct.discard(key)
    return splits
