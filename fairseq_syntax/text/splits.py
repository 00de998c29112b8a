"""Held-out splits that share no sentence with training."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.aligned import Pair

TRAIN = "train"

_MAX_HELD_OUT_CHARS = 10_000  # Far past any pair that a model is trained on.


def plain_form(text: str) -> str:
    """A form that is the same for texts that differ only in spacing, case or character width."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def fingerprint(text: str) -> int:
    """A 64-bit hash of the text's plain form."""
    return int.from_bytes(hashlib.blake2b(plain_form(text).encode(), digest_size=8).digest())


def rows_by_sentence(
    rows: Iterable[Pair], sources: Iterable[str], targets: Iterable[str]
) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
    """Find held-out sentences in training data. `sources` and `targets` are their plain forms.

    For each side, the result maps every such form to the numbers of the `rows` that hold it, counted from 0.
    An empty side of a row matches nothing.
    """
    by_source: dict[str, list[int]] = {form: [] for form in sources}
    by_target: dict[str, list[int]] = {form: [] for form in targets}
    for number, (source, target) in enumerate(rows):
        for text, numbers in ((source, by_source), (target, by_target)):
            if (form := plain_form(text)) and form in numbers:
                numbers[form].append(number)
    return by_source, by_target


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


def hold_out(
    pairs: Iterable[Pair], sizes: Mapping[str, int], avoided: Collection[int] = ()
) -> list[str | None]:
    """The split of each pair: TRAIN, a name in `sizes`, or None for a held-out pair that repeats.

    Pairs that are linked through a shared source or target sentence stay together, so a held-out split
    can be a few pairs larger than asked. None is taken that is linked to an `avoided` fingerprint.
    A pair with an empty or a very long side is left to TRAIN, which drops it.
    """
    groups = _Groups(pairs)
    split_of, _ = groups.choose(sizes, avoided)
    splits: list[str | None] = []
    taken = set()
    for key in groups.keys:
        split = split_of.get(groups.group_of(key[0]), TRAIN) if key else TRAIN
        splits.append(None if key in taken else split)
        if split != TRAIN:
            taken.add(key)
    return splits


def groups_passed_over(
    pairs: Iterable[Pair], sizes: Mapping[str, int], avoided: Collection[int]
) -> list[int]:
    """The fewest fingerprints that make `hold_out` choose as all the `avoided` ones do."""
    return _Groups(pairs).choose(sizes, avoided)[1]


class _Groups:
    """Groups of pairs that are linked by shared sentences. A group's name is its lowest fingerprint."""

    def __init__(self, pairs: Iterable[Pair]) -> None:
        self.keys = [
            (fingerprint(source), fingerprint(target))
            if 0 < len(source) <= _MAX_HELD_OUT_CHARS and 0 < len(target) <= _MAX_HELD_OUT_CHARS
            else None
            for source, target in pairs
        ]
        self.parents: dict[int, int] = {}
        distinct = {key for key in self.keys if key}
        for source, target in distinct:
            low, high = sorted((self.group_of(source), self.group_of(target)))
            self.parents[high] = low
        self.members = Counter(self.group_of(source) for source, _ in distinct)

    def group_of(self, sentence: int) -> int:
        while (parent := self.parents.get(sentence, sentence)) != sentence:
            grandparent = self.parents.get(parent, parent)
            self.parents[sentence] = grandparent  # The next search is then shorter.
            sentence = grandparent
        return sentence

    def choose(self, sizes: Mapping[str, int], avoided: Collection[int]) -> tuple[dict[int, str], list[int]]:
        """The split of each held-out group, and the groups that only `avoided` kept from being one."""
        avoided_groups = set(map(self.group_of, avoided))
        # The lowest hash favours large groups; hashing again removes that.
        groups = iter(sorted(self.members, key=lambda group: fingerprint(str(group))))
        split_of: dict[int, str] = {}
        passed_over = []
        for name, size in sizes.items():
            missing = size
            while missing > 0 and (group := next(groups, None)) is not None:
                if self.members[group] > size:
                    continue
                if group in avoided_groups:
                    passed_over.append(group)
                else:
                    split_of[group] = name
                    missing -= self.members[group]
            if missing > 0 or len(split_of) == len(self.members):
                raise self._too_few(sum(sizes.values()), passed_over)
        return split_of, passed_over

    def _too_few(self, wanted: int, passed_over: list[int]) -> InputError:
        message = f"cannot hold out {wanted} pairs: the corpus has {self.members.total()} distinct ones"
        if shared := sum(self.members[group] for group in passed_over):
            message += (
                f", and {shared} of them share a sentence with a given validation or test set. "
                "Give files for both"
            )
        return InputError(message)
