from dataclasses import replace
from itertools import combinations, islice

from hypothesis import given

from fairseq_syntax.bitext.spans import all_spans, subtree_spans
from fairseq_syntax.bitext.subtrees import subtrees
from fairseq_syntax.bitext.word_classes import WordClasses, classes_of
from fairseq_syntax.recipes.sample import sentences
from tests.bitext.samples import aligned_pairs, descendants, pair_of, partial_trees

CLASSES = WordClasses({"ADP", "PRON"}, {"NOUN"}, {"NOUN", "PRON"}, {"nsubj", "dobj", "pobj"})


@given(partial_trees())
def test_a_subtree_is_whole_if_its_words_are_consecutive(tree):
    found = subtrees(tree.heads)
    assert sorted(subtree.head for subtree in found) == list(range(len(tree)))
    for subtree in found:
        below = descendants(tree.heads, subtree.head)
        run = set(range(subtree.start, subtree.end))
        assert subtree.head in run <= below
        assert below.isdisjoint({subtree.start - 1, subtree.end})
        assert subtree.is_whole == (run == below)


def qualifying_by_definition(pair):
    links = {*pair.forward, *pair.reverse}
    agreed = {source for source, _ in set(pair.forward) & set(pair.reverse)}
    for start, end in combinations(range(len(pair.source) + 1), 2):
        words = set(range(start, end))
        if len(words) == len(pair.source) or len(words & agreed) < len(words) / 2:
            continue
        targets = [target for source, target in links if source in words]
        if all(source in words for source, target in links if min(targets) <= target <= max(targets)):
            yield start, end, min(targets), max(targets) + 1


@given(aligned_pairs())
def test_spans_against_their_definition(pair):
    expected = {
        span for span in qualifying_by_definition(pair) if set(pair.source[span[0] : span[1]]) != {","}
    }
    assert {span[:4] for span in all_spans(pair)} == expected
    for span, _ in subtree_spans(CLASSES, pair):
        assert span[:4] in expected
        assert set(range(span.start, span.end)) in ({span.head}, descendants(pair.tree.heads, span.head))


def test_noun_phrases_share_a_class_across_roles_and_other_subtrees_do_not():
    pair = pair_of(
        "we/2/nsubj/PRON fed/0/root/VERB her/5/poss/PRON old/5/amod/ADJ cat/2/dobj/NOUN "
        "at/2/prep/ADP home/6/pobj/NOUN ./2/punct/PUNCT",
        "我们 在 家 喂 她 的 老 猫 。",
        "0-0 1-3 2-4 3-6 4-7 5-1 6-2 7-8",
    )
    classes = {}
    for span, span_class in subtree_spans(CLASSES, pair):
        phrase = (
            " ".join(pair.source[span.start : span.end]),
            "".join(pair.target[span.target_start : span.target_end]),
        )
        classes.setdefault(span_class, set()).add(phrase)
    assert set(map(frozenset, classes.values())) == {
        frozenset({("we", "我们"), ("her old cat", "她的老猫"), ("home", "家")}),
        *(
            frozenset({alone})
            for alone in [("fed", "喂"), ("her", "她"), ("old", "老"), ("cat", "猫"), ("at home", "在家")]
        ),
    }


def test_the_classes_come_from_the_trees_whatever_their_names():
    trees = [tree for tree, _ in islice(sentences(1), 500)]
    found = classes_of(trees)
    assert (found.noun_phrase_tags, found.noun_phrase_roles) == ({"NOUN", "PRON"}, {"nsubj", "obj"})
    assert "PART" in found.function_tags and not found.function_tags & {"NOUN", "VERB", "ADJ"}
    renamed = [
        replace(one, tags=[tag[::-1] for tag in one.tags], labels=[label[::-1] for label in one.labels])
        for one in trees
    ]
    assert list(classes_of(renamed)) == [{name[::-1] for name in names} for names in found]
    assert classes_of([replace(one, tags=[None] * len(one)) for one in trees]).noun_phrase_roles == {
        "nsubj",
        "obj",
    }
