"""The demo's synthetic data: Chinese sentences from a seeded grammar, with their trees and translations.

Translating them takes some syntax: relative clauses, places and times move, and verbs must agree.
"""

import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from fairseq_syntax.text.lines import write_lines
from fairseq_syntax.trees.constituency import PhraseTree, Span
from fairseq_syntax.trees.files import write_any_trees
from fairseq_syntax.trees.tree import ROOT, Tree

FILES = ("sample/pairs.tsv", "sample/treebank.conllu", "sample/english.ptb")
PAIRS, TREES = 5000, 1000


def _entries(text: str) -> list[list[str]]:
    return [[form.replace("_", " ") for form in entry.split("/")] for entry in text.split()]


_PRONOUNS = _entries("我/I/my 你/you/your 他/he/his 她/she/her 我们/we/our 他们/they/their")
_PEOPLE = _entries(
    "老师/teacher 学生/student 医生/doctor 司机/driver 记者/reporter 朋友/friend 邻居/neighbour "
    "律师/lawyer 厨师/cook 农民/farmer 工程师/engineer 歌手/singer 经理/manager 护士/nurse"
)
_TRAITS = _entries("年轻/young 聪明/clever 有名/famous 友好/friendly 安静/quiet 勇敢/brave")
_QUALITIES = _entries("便宜/cheap 昂贵/expensive 奇怪/strange 普通/ordinary 特别/special 漂亮/beautiful")
_READING = _entries("报纸/newspaper 杂志/magazine 小说/novel 报告/report 故事/story 文章/article")
_FOOD = _entries("苹果/apple 蛋糕/cake 香蕉/banana 鸡蛋/egg 饺子/dumpling 饼干/biscuit")
_GOODS = _entries("电脑/computer 自行车/bicycle 手机/phone 雨伞/umbrella 椅子/chair 相机/camera")
_VERBS = [
    (verb, things)
    for verbs, things in [
        ("阅读/read/read 翻译/translate/translated 讨论/discuss/discussed", _READING),
        ("吃/eat/ate 准备/prepare/prepared 品尝/taste/tasted", _FOOD),
        ("修理/repair/repaired 使用/use/used 检查/check/checked", _GOODS),
        ("购买/buy/bought 出售/sell/sold 选择/choose/chose", _READING + _FOOD + _GOODS),
        ("帮助/help/helped 邀请/invite/invited 采访/interview/interviewed", _PEOPLE),
    ]
    for verb in _entries(verbs)
]
_PLACES = _entries(
    "学校/school 医院/hospital 图书馆/library 公园/park 机场/airport 市场/market 办公室/office"
)
_TIMES = _entries(
    "昨天/yesterday/past 去年/last_year/past 上周/last_week/past 明天/tomorrow/future "
    "明年/next_year/future 下周/next_week/future 每天/every_day/present 每年/every_year/present"
)
_SPEECH = _entries("认为/think 知道/know 相信/believe")


@dataclass
class _Phrase:
    """A Chinese head word with its dependents, each under a label, and the whole phrase in English.

    The English has the brackets of its constituents, as in `[NP the cat]`.
    """

    word: str
    tag: str
    english: str = ""
    before: list[tuple[str, "_Phrase"]] = field(default_factory=list)
    after: list[tuple[str, "_Phrase"]] = field(default_factory=list)

    def walk(
        self, label: str = "root", head: "_Phrase | None" = None
    ) -> Iterator[tuple["_Phrase", str, int]]:
        """Each word in order, with its label and the `id` of its head."""
        for name, dependent in self.before:
            yield from dependent.walk(name, self)
        yield self, label, id(head)
        for name, dependent in self.after:
            yield from dependent.walk(name, self)

    def tree(self) -> Tree:
        rows = list(self.walk())
        numbers = {id(None): ROOT} | {id(phrase): number for number, (phrase, _, _) in enumerate(rows, 1)}
        return Tree(
            [phrase.word for phrase, _, _ in rows],
            [numbers[head] for _, _, head in rows],
            [label for _, label, _ in rows],
            [None] * len(rows),
            [phrase.tag for phrase, _, _ in rows],
        )


def _with_de(phrase: _Phrase, label: str) -> _Phrase:
    phrase.after.append((label, _Phrase("的", "PART")))
    return phrase


def _noun_phrase(rng: random.Random, nouns: list[list[str]], may_embed: bool = True) -> _Phrase:
    word, english = rng.choice(nouns)
    noun = _Phrase(word, "NOUN")
    determiner = "the"
    choice = rng.random()
    if choice < 0.2:
        owner, _, determiner = rng.choice(_PRONOUNS)
        noun.before.append(("nmod", _with_de(_Phrase(owner, "PRON"), "case")))
    elif choice < 0.45 and may_embed:
        # People are the subject of their relative clause, and things its object.
        (verb, _, past), things = rng.choice(
            [v for v in _VERBS if nouns is _PEOPLE or [word, english] in v[1]]
        )
        clause = _Phrase(verb, "VERB")
        if nouns is _PEOPLE:
            thing = _noun_phrase(rng, things, False)
            clause.after.append(("obj", thing))
            english += f" [SBAR who [VP {past} {thing.english}]]"
        else:
            subject = _subject(rng, False)
            clause.before.append(("nsubj", subject))
            english += f" [SBAR that {subject.english} [VP {past}]]"
        noun.before.append(("acl:relcl", _with_de(clause, "mark:rel")))
    elif choice < 0.65:
        pointer, determiner = rng.choice([("这个", "this"), ("那个", "that")])
        noun.before.append(("det", _Phrase(pointer, "DET")))
    if rng.random() < 0.25:
        adjective, quality = rng.choice(_TRAITS if nouns is _PEOPLE else _QUALITIES)
        noun.before.append(("amod", _with_de(_Phrase(adjective, "ADJ"), "mark:rel")))
        english = f"{quality} {english}"
    noun.english = f"[NP {determiner} {english}]"
    return noun


def _subject(rng: random.Random, may_embed: bool = True) -> _Phrase:
    word, english, _ = rng.choice(_PRONOUNS)
    return _Phrase(word, "PRON", english) if rng.random() < 0.4 else _noun_phrase(rng, _PEOPLE, may_embed)


def _is_singular(subject: _Phrase) -> bool:
    return subject.english not in ("I", "you", "we", "they")


def _clause(rng: random.Random, question: bool) -> _Phrase:
    (word, base, past), things = rng.choice(_VERBS)
    when, time, tense = rng.choice(_TIMES)
    subject = _subject(rng)
    thing = _noun_phrase(rng, things)
    verb = _Phrase(word, "VERB", before=[("nsubj", subject)], after=[("obj", thing)])
    verb.before.insert(rng.randrange(2), ("obl:tmod", _Phrase(when, "NOUN")))
    negative = not question and rng.random() < 0.2
    rest = f"{thing.english} {time}"
    if negative:
        verb.before.append(("advmod", _Phrase("没有" if tense == "past" else "不", "ADV")))
    elif tense == "past":
        verb.after.insert(0, ("aux", _Phrase("了", "AUX")))
    if rng.random() < 0.3:
        place, name = rng.choice(_PLACES)
        verb.before.append(("obl", _Phrase(place, "NOUN", before=[("case", _Phrase("在", "ADP"))])))
        rest = f"{thing.english} [PP at [NP the {name}]] {time}"
    helper = {"past": "did", "future": "will"}.get(tense, "does" if _is_singular(subject) else "do")
    plain = {"did": past, "will": f"will {base}", "does": f"{base}s", "do": base}[helper]
    if question:
        verb.after.append(("discourse", _Phrase("吗", "PART")))
        verb.english = f"[SQ {helper} {subject.english} [VP {base} {rest}]]"
    else:
        verb.english = f"[S {subject.english} [VP {f'{helper} not {base}' if negative else plain} {rest}]]"
    return verb


def _english_tree(brackets: str, stop: str) -> PhraseTree:
    words: list[str] = []
    spans: list[Span] = []
    unclosed: list[int] = []
    for token in brackets.replace("]", " ]").split():
        if token == "]":
            at = unclosed.pop()
            spans[at] = spans[at]._replace(end=len(words))
        elif token.startswith("["):
            unclosed.append(len(spans))
            spans.append(Span(len(words), len(words), token[1:]))
        else:
            words.append(token)
    return PhraseTree([words[0].capitalize(), *words[1:], stop], [*["X"] * len(words), "."], spans)


def sentences(seed: int) -> Iterator[tuple[Tree, str]]:
    """An endless run of trees, each with its English."""
    for tree, english in _tree_pairs(seed):
        yield tree, " ".join(english.words[:-1]) + english.words[-1]


def _tree_pairs(seed: int) -> Iterator[tuple[Tree, PhraseTree]]:
    rng = random.Random(seed)
    while True:
        question = rng.random() < 0.2
        top = _clause(rng, question)
        if not question and rng.random() < 0.15:
            word, english = rng.choice(_SPEECH)
            speaker = _subject(rng, False)
            verb = f"{english}s" if _is_singular(speaker) else english
            text = f"[S {speaker.english} [VP {verb} [SBAR that {top.english}]]]"
            top = _Phrase(word, "VERB", text, [("nsubj", speaker)], [("ccomp", top)])
        top.after.append(("punct", _Phrase("？" if question else "。", "PUNCT")))
        yield top.tree(), _english_tree(top.english, "?" if question else ".")


def write_file(name: str, folder: Path) -> Path:
    """One of FILES. A treebank has sentences of its own, as a real one does."""
    path = folder / name
    if name == FILES[0]:
        write_lines(
            path, (f"{''.join(tree.words)}\t{english}" for tree, english in islice(sentences(1), PAIRS))
        )
    elif name == FILES[1]:
        write_any_trees(path, (tree for tree, _ in islice(_tree_pairs(2), TREES)))
    else:
        write_any_trees(path, (english for _, english in islice(_tree_pairs(3), TREES)))
    return path
