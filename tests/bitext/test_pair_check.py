"""What the check of each pair leaves out, and what it keeps."""

import math
import random
from itertools import islice

import pytest

from fairseq_syntax.bitext.pair_check import PairCheck, is_damaged
from fairseq_syntax.bitext.pair_scores import PairScorer, stems
from fairseq_syntax.bitext.shifts import are_unrelated, shifted_stretch
from fairseq_syntax.recipes.sample import sentences
from fairseq_syntax.text.identification import other_language_of, side_of

LANGS = "zh", "en"
PAIRS = [("".join(tree.words), english) for tree, english in islice(sentences(3), 1500)]
GERMAN = "Der Lehrer hat gestern in der Schule ein sehr altes Buch gelesen."


@pytest.fixture(scope="module")
def check():
    return PairCheck(PAIRS, LANGS)


@pytest.mark.parametrize(
    ("pair", "reason"),
    [
        ((PAIRS[0][0], PAIRS[0][0]), "copy of the source"),
        ((PAIRS[0][1], PAIRS[0][1].upper()), "copy of the source"),
        (PAIRS[0][::-1], "wrong language"),
        ((PAIRS[0][0], "Учитель читает книгу."), "wrong language"),
        ((PAIRS[0][0], GERMAN), "wrong language"),
        ((PAIRS[0][0].encode().decode("gbk", "replace"), PAIRS[0][1]), "damaged encoding"),
        ((PAIRS[0][0], PAIRS[0][1] + " It’s here.".encode().decode("cp1252")), "damaged encoding"),
        (("好。", " ".join(english for _, english in PAIRS[:4])), "length ratio"),
    ],
)
def test_a_faulty_pair_gets_its_reason(check, pair, reason):
    assert check.faults([pair]) == [reason]


@pytest.mark.parametrize(
    "pair",
    [
        ("DNA", "DNA"),
        ("1999", "1999"),
        ("Anna Maria Van Dyke", "Anna Maria Van Dyke"),
        ("1b、2b、3b、4b", "1b, 2b, 3b, 4b"),
        ("New York", "New York"),
        ("https://example.org/a/b/c/d/e", "https://example.org/a/b/c/d/e"),
        ("联通", "Unicom"),
        ("一分耕耘，一分收获。", "No pain, no gain."),
        ("请用 git rebase onto the main branch", "Please use git rebase onto the main branch"),
        ("他住在圣保罗。", "He lives in São Paulo."),
        ("嗯", "..."),
    ],
)
def test_names_terms_and_free_translations_stay(check, pair):
    assert check.faults([pair]) == [None]


def test_a_clean_corpus_of_any_size_keeps_every_pair(check):
    assert not any(check.faults(PAIRS))
    for size in (0, 1, 2, 10, 60):
        assert not any(PairCheck(PAIRS[:size], LANGS).faults(PAIRS[:60]))


def test_misaligned_pairs_are_found_by_a_lexicon_that_was_learnt_with_them():
    rng = random.Random(1)
    noise = [(rng.choice(PAIRS)[0], rng.choice(PAIRS)[1]) for _ in range(500)]
    check = PairCheck(rng.sample(PAIRS + noise, 2000), LANGS)
    assert not any(check.faults(PAIRS))
    assert sum(map(bool, check.faults(noise))) > 0.75 * len(noise)


def test_much_of_another_language_is_not_learnt_as_the_target():
    foreign = [(source, GERMAN) for source, _ in PAIRS[:1]] * 600
    assert set(PairCheck(PAIRS + foreign, LANGS).faults(foreign)) == {"wrong language"}


def test_scores_are_those_of_the_formula_in_any_batch():
    sides = [(stems(source), stems(target)) for source, target in PAIRS[:300]]
    scorer = PairScorer(sides)
    pairs = [
        (source, target + ["unseen"]) for (source, _), (_, target) in zip(sides, sides[7:60], strict=False)
    ]

    def by_formula(pair):
        source, target = (
            [own.get(stem, 1) for stem in side] for own, side in zip(scorer.vocabularies, pair, strict=True)
        )
        total = 0
        for side, (own, others, table) in enumerate(
            [(source, target, scorer.affinity), (target, source, scorer.affinity.T)]
        ):
            for stem in own:
                mean = sum(table[stem, other] for other in others) / len(others)
                total += math.log(scorer.unlinked[side][stem] + scorer.totals[side] * mean) / 2
        return total

    assert scorer.scores(pairs).tolist() == pytest.approx(list(map(by_formula, pairs)), abs=1e-3)


def test_stems_need_no_segmenter():
    assert stems("Teachers用iPhone12看 书, 3.5") == ["teach", "用", "iphon", "看", "书", "3", "5"]


def test_real_chinese_and_accents_are_not_damaged():
    assert not any(
        map(is_damaged, ["联通", "为什么", "谢谢", "naïve café", "¿Qué?", "50 °C ± 2", *dict(PAIRS)])
    )
    assert is_damaged("老师看书".encode().decode("gbk"))


@pytest.mark.parametrize("lines", [-3, -1, 1, 2, 10])
def test_a_shift_is_found_with_its_start_and_distance(lines):
    start = random.Random(lines).randrange(100, 700)
    pairs = [(source, PAIRS[row + lines * (row >= start)][1]) for row, (source, _) in enumerate(PAIRS[:1000])]
    shift = shifted_stretch(pairs)
    assert shift.lines == lines and abs(shift.start - start) < 15 and shift.end > 950


def test_aligned_lines_are_neither_shifted_nor_unrelated():
    rng = random.Random(1)
    pairs = [("字" * size, "word " * (size + rng.randrange(3))) for size in rng.choices(range(2, 40), k=1000)]
    assert not any(
        [shifted_stretch(PAIRS), shifted_stretch(pairs), are_unrelated(PAIRS), are_unrelated(pairs)]
    )
    assert are_unrelated([(source, rng.choice(pairs)[1]) for source, _ in pairs])


def test_a_files_language_is_named_only_where_it_is_clear():
    chinese, english = map(list, zip(*PAIRS[:100], strict=True))
    assert [side_of(lines, LANGS) for lines in (chinese, english, [GERMAN] * 30, [])] == [0, 1, None, None]
    assert side_of([GERMAN] * 30, ("de", "en")) == 0
    assert other_language_of([GERMAN], "en") == "de" and other_language_of([GERMAN], "tgt") is None
