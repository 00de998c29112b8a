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
    """Find the word classes in a sample of trees. The nouns are the tag with the most distinct words."""
    forms: defaultdict[Name, Counter[str]] = defaultdict(Counter)
    for tree in trees:
        for word, tag in zip(tree.words, tree.tags, strict=True):
            if not is_symbol(word):
                forms[tag][word.lower()] += 1
    if not forms:
        return WordClasses(set(), set(), set(), set())
    reuse = sum(counts.total() for counts in forms.values()) / sum(map(len, forms.values()))
    function_tags = {
        tag for tag, counts in forms.items() if counts.total() / len(counts) > _CLOSED_REUSE * reuse
    }
    noun = max(forms, key=lambda tag: len(forms[tag]))
    words = [word for tree in trees for word in _words(tree, function_tags)]
    roles = _noun_phrase_roles([word for word in words if word.tag == noun])
    in_roles = Counter(word.tag for word in words if word.role in roles)
    phrase_tags = {noun} | {tag for tag, counts in forms.items() if 2 * in_roles[tag] > counts.total()}
    # Without tags, only its relations tell a noun from a verb.
    return WordClasses(function_tags, phrase_tags - function_tags - {None}, phrase_tags, roles)


def _words(tree: Tree, function_tags: set[Name]) -> Iterable[_Word]:
    markers: list[set[Name]] = [set() for _ in tree.words]
    for head, label, tag in zip(tree.heads, tree.labels, tree.tags, strict=True):
        if head and tag in function_tags:
            markers[head - 1].add(label)
    for word, head, label, tag, word_markers in zip(
        tree.words, tree.heads, tree.labels, tree.tags, markers, strict=True
    ):
        if head and not is_symbol(word):
            yield _Word(word.lower(), tag, label, tree.tags[head - 1], frozenset(word_markers))


def _noun_phrase_roles(nouns: Sequence[_Word]) -> set[Name]:
    """Find the relations of subjects and objects, whose noun phrases can change places.

    The candidates are the common relations of nouns that do not depend on another noun. Of those, it takes
    the ones that resemble the relation with the most distinct words. They must share its words, which a time
    adverbial does not, and its function words, which a phrase with an adposition does not.
    """
    by_role: defaultdict[Name, list[_Word]] = defaultdict(list)
    for word in nouns:
        by_role[word.role].append(word)
    common = {
        role: role_words
        for role, role_words in by_role.items()
        if len(role_words) >= _LEAST_ROLE_SHARE * len(nouns)
        and 2 * sum(word.tag is not None and word.head_tag == word.tag for word in role_words)
        < len(role_words)
    }
    if not common:
        return set()
    forms = {role: _shares([word.form] for word in role_words) for role, role_words in common.items()}
    markers = {role: _shares(word.markers for word in role_words) for role, role_words in common.items()}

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
    """The share of the words that have each name."""
    names = list(words)
    return {name: count / len(names) for name, count in Counter(chain.from_iterable(names)).items()}
