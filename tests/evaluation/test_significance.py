import json
import random
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU
from sacrebleu.significance import PairedTest

from fairseq_syntax.evaluation.bleu import Scorer, bleu_of
from fairseq_syntax.evaluation.significance import MEAN, compare, holm, judge, verdict

SENTENCE = st.lists(st.sampled_from("abc"), max_size=7).map(" ".join)
REFERENCES = [" ".join(f"w{random.Random(f'{i}.{j}').randrange(200)}" for j in range(12)) for i in range(200)]


def damaged(rate, seed):
    rng = random.Random(seed)
    return [" ".join("x" if rng.random() < rate else word for word in line.split()) for line in REFERENCES]


def simulate(rng, seeds, seed_noise, gain=0.0, segments=100):
    """Counts for a baseline and a system. Both find the same sentences hard, and each has its own luck."""
    lengths, ease = rng.integers(5, 30, segments), rng.normal(0.6, 0.12, segments)
    totals = lengths[:, None] - np.arange(4)
    for shift in (0, gain):
        quality = ease + shift + rng.normal(0, 0.05, segments) + rng.normal(0, seed_noise, (seeds, 1))
        matches = rng.binomial(totals, quality.clip(0.01, 0.99)[:, :, None] ** np.arange(1, 5))
        fixed = np.broadcast_to(np.c_[lengths, lengths, totals], (seeds, segments, 6))
        yield [np.concatenate([fixed[..., :2], matches, fixed[..., 2:]], axis=2).astype(float)]


@given(st.lists(st.tuples(SENTENCE, SENTENCE.filter(bool)), min_size=1, max_size=4))
def test_bleu_from_counts_is_sacrebleus(pairs):
    outputs, references = map(list, zip(*pairs, strict=True))
    (counts,) = Scorer([references]).counts([outputs])
    assert bleu_of(counts.sum(axis=0)) == pytest.approx(BLEU().corpus_score(outputs, [references]).score)


def test_the_bootstrap_tells_equal_systems_apart_one_time_in_twenty():
    rng = np.random.default_rng(1)
    pairs = np.stack([rng.random((300, 2, 1, 60)), np.ones((300, 2, 1, 60))], axis=-1)
    p_values = [compare([base], [other], "bootstrap", MEAN).p_value for base, other in pairs]
    assert 0.025 < np.mean(np.array(p_values) < 0.05) < 0.075


def test_without_ties_the_randomization_test_is_sacrebleus():
    scorer, outputs = Scorer([REFERENCES]), [damaged(0.3, 1), damaged(0.29, 2)]
    _, scores = PairedTest(
        list(zip("ab", outputs, strict=True)), {"BLEU": BLEU(references=[REFERENCES])}, None, "ar", 3000
    )()
    found = compare(*([scorer.counts([lines])] for lines in outputs))
    assert 0.02 < found.p_value < 0.9
    assert found.p_value == pytest.approx(scores["BLEU"][1].p_value, abs=0.035)


def test_randomization_against_every_swap():
    scorer = Scorer([REFERENCES[:8]])
    pair = scorer.counts([damaged(rate, 3 + int(10 * rate))[:8] for rate in (0.4, 0.2)])
    gaps = [
        abs(bleu_of(pair[swap, range(8)].sum(axis=0)) - bleu_of(pair[1 - swap, range(8)].sum(axis=0)))
        for swap in map(np.array, product((0, 1), repeat=8))
    ]
    exact = np.mean(np.array(gaps) >= gaps[0] - 1e-9)
    assert compare([pair[:1]], [pair[1:]]).p_value == pytest.approx(exact, abs=0.012)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seeds", "seed_noise"), [(1, 0), (2, 0.02), (3, 0), (3, 0.005), (3, 0.04), (5, 0.02)]
)
def test_equal_systems_are_told_apart_at_most_about_one_time_in_twenty(seeds, seed_noise):
    rng, trials = np.random.default_rng(seeds), 100 if seeds == 1 else 300
    found = [compare(*simulate(rng, seeds, seed_noise, segments=60)) for _ in range(trials)]
    # Two standard errors of the simulation itself are allowed.
    assert np.mean([result.p_value < 0.05 for result in found]) <= 0.05 + 2 * (0.05 * 0.95 / trials) ** 0.5
    assert seeds == 1 or all((result.low <= 0 <= result.high) == (result.p_value >= 0.05) for result in found)


@pytest.mark.parametrize(("gain", "expected"), [(0.06, "better"), (-0.06, "worse")])
def test_a_real_difference_is_found(gain, expected):
    rng = np.random.default_rng(0)
    found = [compare(*simulate(rng, 3, 0.01, gain, segments=300)) for _ in range(20)]
    assert [verdict(result.difference, result.p_value) for result in found].count(expected) >= 18


def test_a_method_needs_more_than_one_seed_however_large_its_lead():
    rng = np.random.default_rng(0)
    found = [compare(*simulate(rng, seeds, 0, gain=0.2)) for seeds in (1, 3)]
    assert found[0].p_value < 0.001
    assert [entry["verdict"] for entry in judge(found, needs_seeds=True)] == ["needs more seeds", "better"]


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.9, 0.8]) == [1, 1]


@pytest.mark.parametrize("test", ["randomization", "bootstrap"])
def test_compare_a_copy_two_changed_lines_and_a_real_gain(cli, write, test):
    base = damaged(0.3, 1)
    outputs = [base, base, REFERENCES[:2] + base[2:], damaged(0.1, 2)]
    files = [write(f"out{number}", "\n".join(lines)) for number, lines in enumerate(outputs)]
    done = cli("compare", *files, "--ref", write("ref", "\n".join(REFERENCES)), "--test", test, "--json")
    first, copy, changed, better = json.loads(done.out)["systems"]
    assert (first["p_value"], copy["p_value"], copy["bleu"]) == (None, 1, first["bleu"])
    assert changed["p_value"] > 0.4
    assert [system["verdict"] for system in (copy, changed, better)] == [
        *["not distinguishable"] * 2,
        "better",
    ]


def test_compare_takes_seeds_and_a_lucky_one_does_not_decide(cli, write):
    def seeds(name, rates):
        return ",".join(str(write(f"{name}{i}", "\n".join(damaged(rate, i)))) for i, rate in enumerate(rates))

    base, lucky, reference = (
        seeds("a", [0.3] * 3),
        seeds("b", [0.1, 0.32, 0.3]),
        write("ref", "\n".join(REFERENCES)),
    )
    found = json.loads(cli("compare", base, lucky, base, "--ref", reference, "--json").out)["systems"]
    assert [(system["covers_seeds"], system["verdict"]) for system in found[1:]] == [
        (True, "not distinguishable")
    ] * 2
    assert found[1]["low"] < 0 < 5 < found[1]["difference"]
    assert "not distinguishable" in cli("compare", base, lucky, "--ref", reference).out


def test_two_seeds_that_agree_leave_the_test_sets_own_interval():
    base, other = simulate(np.random.default_rng(0), 1, 0)
    one, two = (compare(*([side[0].repeat(seeds, axis=0)] for side in (base, other))) for seeds in (1, 2))
    assert two.high - two.low == pytest.approx(one.high - one.low, rel=0.1)
