"""Which tags and relations of an annotation scheme play which part, as a sample of its trees shows.

No name of a tag or a relation counts, so every scheme gets the same treatment.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from fairseq_syntax.trees.tree import Tree, is_symbol

Name = str | None

_CLOSED_REUSE = 2  # A function word is used this many times as often as the average word.
_LEAST_ROLE_SHARE = 0.03  # Of the nouns.
_LEAST_SHARED_WORDS = 0.35
_MOST_RATE_RATIO = 4  # A word is shared by two relations as far as one has it at most this much more often.
_MOST_MARKER_GAP = 0.5


class WordClasses(NamedTuple):
    function_tags: set[Name]
    noun_tags: set[Name]
    noun_phrase_tags: set[Name]  # With pronouns.
    noun_phrase_roles: set[Name]  # Subjects and objects: the relations whose noun phrases can change places.


class _Word(NamedTuple):
    form: str
    tag: Name
    role: Name
    head_tag: Name
    markers: frozenset[Name]  # The relations of the function words that depend on it.


def classes_of(trees: Sequence[Tree]) -> WordClasses:
    """The nouns are the tag with the most distinct words."""
    forms: defaultdict[Name, Counter[str]] = defaultdict(Counter)
    for tree in trees:
        for word, tag in zip(tree.words, tree.tags, strict=True):
            if not is_symbol(word):
                forms[tag][word.lower()] += 1
    if not forms:
        return WordClasses(set(), set(), set(), set())
    reuse = sum(own.total() for own in forms.values()) / sum(map(len, forms.values()))
    function_tags = {tag for tag, own in forms.items() if own.total() / len(own) > _CLOSED_REUSE * reuse}
    noun = max(forms, key=lambda tag: len(forms[tag]))
    words = [word for tree in trees for word in _words(tree, function_tags)]
    roles = _noun_phrase_roles([word for word in words if word.tag == noun])
    in_roles = Counter(word.tag for word in words if word.role in roles)
    phrase_tags = {noun} | {tag for tag, own in forms.items() if 2 * in_roles[tag] > own.total()}
    # Without tags, only its relations tell a noun from a verb.
    return WordClasses(function_tags, phrase_tags - function_tags - {None}, phrase_tags, roles)


def _words(tree: Tree, function_tags: set[Name]) -> Iterable[_Word]:
    markers: list[set[Name]] = [set() for _ in tree.words]
    for head, label, tag in zip(tree.heads, tree.labels, tree.tags, strict=True):
        if head and tag in function_tags:
            markers[head - 1].add(label)
    for word, head, label, tag, own in zip(
        tree.words, tree.heads, tree.labels, tree.tags, markers, strict=True
    ):
        if head and not is_symbol(word):
            yield _Word(word.lower(), tag, label, tree.tags[head - 1], frozenset(own))


def _noun_phrase_roles(nouns: Sequence[_Word]) -> set[Name]:
    """Of the common relations that do not hang on another noun, those that are like the widest one.

    They have the same words, as a time adverbial has not, and the same function words, as a phrase with an
    adposition has not.
    """
    by_role: defaultdict[Name, list[_Word]] = defaultdict(list)
    for word in nouns:
        by_role[word.role].append(word)
    common = {
        role: own
        for role, own in by_role.items()
        if len(own) >= _LEAST_ROLE_SHARE * len(nouns)
        and 2 * sum(word.tag is not None and word.head_tag == word.tag for word in own) < len(own)
    }
    if not common:
        return set()
    forms = {role: _shares([word.form] for word in own) for role, own in common.items()}
    markers = {role: _shares(word.markers for word in own) for role, own in common.items()}

    def shares_words(role: Name, other: Name) -> bool:
        rates = (
            min(share, _MOST_RATE_RATIO * forms[other].get(form, 0)) for form, share in forms[role].items()
        )
        return sum(rates) >= _LEAST_SHARED_WORDS

    def is_marked(role: Name, other: Name) -> bool:
        return any(
            share - markers[other].get(marker, 0) > _MOST_MARKER_GAP
            for marker, share in markers[role].items()
        )

    anchor, *others = sorted(common, key=lambda role: (-len(forms[role]), -len(common[role])))
    plainer = (role for role in others[:2] if shares_words(role, anchor) and is_marked(anchor, role))
    anchor = next(plainer, anchor)
    return {role for role in common if shares_words(role, anchor) and not is_marked(role, anchor)}


def _shares(words: Iterable[Iterable[Name]]) -> dict[Name, float]:
    """Of the words that have each name."""
    names = list(words)
    return {name: count / len(names) for name, count in Counter(chain.from_iterable(names)).items()}
