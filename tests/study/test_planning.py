"""What is chosen for a recipe, with the machine's speed given."""

import re
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from fairseq_syntax.cli.run_summary import print_plan
from fairseq_syntax.errors import InputError
from fairseq_syntax.recipes import sizing
from fairseq_syntax.recipes.loading import load_recipe
from fairseq_syntax.recipes.resolving import resolve
from fairseq_syntax.runner.machine import Machine, Slot
from fairseq_syntax.runner.steps import Step, call
from fairseq_syntax.study import duration, pace, planner
from fairseq_syntax.study.stages.timing import time_bert
from fairseq_syntax.study.stored_plan import Pace
from fairseq_syntax.study.survey import Survey
from fairseq_syntax.study.tuning_notes import doubled_lengths, why_undertrained
from fairseq_syntax.text.segmenters import Segmenter
from tests.recipes.resolving import checked, resolved

CORPUS = "corpus: {train: {tsv: pairs.tsv}}\n"


@pytest.fixture
def plan(write, monkeypatch):
    """For a corpus of `pairs` of 25 subwords, on a machine where a subword costs the width squared."""

    def make(text="", pairs=40_000, gpus=0, stored=None, speed=1, fitting_tokens=10**6, is_launched=False):
        subwords = 25 * pairs
        corpus = sizing.CorpusStatistics(
            pairs=pairs, source_subwords=subwords, target_subwords=subwords, mean_length=25
        )

        def measure(recipe, survey, slots, preload, command, sharing_gpus, earlier):
            flags = next(iter(recipe.systems.values())).flags
            if sharing_gpus and flags["max_tokens"] > fitting_tokens:
                return None
            tokens = flags["max_tokens"] * flags.get("update_freq", 1)
            seconds = tokens * flags["encoder_embed_dim"] ** 2 / (1e10 if gpus else 1e8) / speed
            return Pace(update_seconds=dict.fromkeys(recipe.systems, seconds), update_subwords=tokens)

        monkeypatch.setattr("loky.cpu_count", lambda: 2)
        monkeypatch.setattr(planner, "survey", lambda _: Survey(corpus, [], [(25, 25)]))
        monkeypatch.setattr(planner, "with_subword_lengths", lambda found, _: found)
        monkeypatch.setattr(planner, "measure_pace", measure)
        recipe, _ = load_recipe(str(write("r.yaml", CORPUS + text)))
        machine = Machine(
            resolve(recipe).training_count, list(map(str, range(gpus))), is_launched=is_launched
        )
        return planner.Planner(
            recipe,
            None,
            planner.basis_of(recipe),
            machine,
            lambda _: None,
            [],
            None,
            is_timed=not is_launched,
        ).plan(stored and stored.plan, None)

    return make


@pytest.mark.parametrize(
    ("pairs", "gpus", "merges", "width", "decoder", "batch"),
    [
        (5_000, 0, 1700, 128, 2, (600, 1)),
        (30_000, 0, 3000, 128, 2, (1600, 1)),
        (40_000, 0, 3000, 256, 3, (1800, 1)),
        (1_250_000, 0, 8000, 256, 3, (2020, 5)),
        (1_250_000, 1, 16000, 512, 3, (10100, 1)),
        (10_000_000, 4, 32000, 512, 6, (28500, 1)),
    ],
)
def test_sizes_follow_the_corpus_and_the_hardware(plan, pairs, gpus, merges, width, decoder, batch):
    recipe = plan(pairs=pairs, gpus=gpus).recipe
    flags = recipe.systems["stack-hidden"].flags
    assert (recipe.target.subword_size, flags["encoder_embed_dim"], flags["decoder_layers"]) == (
        merges,
        width,
        decoder,
    )
    assert (flags["max_tokens"], flags["update_freq"]) == batch


def batch_of(planned):
    flags = planned.recipe.systems["baseline"].flags
    return flags["max_tokens"], flags["update_freq"], planned.recipe.processes, planned.sharing_gpus


def test_an_update_is_divided_only_as_far_as_the_gpus_memory_needs(plan):
    assert batch_of(plan(pairs=1_250_000, gpus=1, fitting_tokens=3000)) == (2525, 4, 1, 1)
    with pytest.raises(InputError, match="too small even for batches of 400 tokens"):
        plan(pairs=1_250_000, gpus=1, fitting_tokens=300)


@pytest.mark.parametrize(
    ("text", "pairs", "batch", "groups", "line"),
    [
        ("", 40_000, (1800, 1, 1, 1), "0 1 2", "3 of 8, 1 for each training; 5 will stay idle"),
        ("", 1_250_000, (5050, 2, 1, 2), "0,1 2,3 4,5", "6 of 8, 2 for each training; 2 will stay idle"),
        ("processes: 8", 1_250_000, (5050, 2, 1, 2), "0,1 2,3 4,5", "6 of 8, 2 for each"),
        ("processes: 1", 1_250_000, (10100, 1, 1, 1), "0 1 2", "3 of 8, 1 for each"),
        ("seeds: [1, 2, 3]", 1_250_000, (10100, 1, 1, 1), "0 1 2 3 4 5 6 7", "8 of 8, 1 for each training\n"),
        ("systems: {baseline: }", 10**7, (4750, 6, 1, 6), "0,1,2,3,4,5", "6 of 8, 6 for each"),
        ("processes: 4\ntrain: {update_freq: 1}", 1_250_000, (2525, 1, 4, 1), "0,1,2,3 4,5,6,7", "8 of 8, 4"),
    ],
)
def test_of_eight_gpus_the_plan_uses_those_that_pay_and_names_the_rest(
    plan, capsys, text, pairs, batch, groups, line
):
    planned = plan(text, pairs=pairs, gpus=8)
    assert (batch_of(planned), [slot.gpus for slot in planned.slots]) == (batch, groups.split())
    print_plan(planned)
    assert f"GPUs      {line}" in capsys.readouterr().out


@pytest.mark.parametrize("gpus", [0, 1, 3])
def test_a_plan_for_many_gpus_keeps_its_flags_on_fewer(plan, gpus):
    first = plan(pairs=1_250_000, gpus=8)
    later = plan(pairs=1_250_000, gpus=gpus, stored=first)
    assert later.recipe.systems["baseline"].flags == first.recipe.systems["baseline"].flags
    assert (later.recipe.processes, later.sharing_gpus) == (1, 1)


def test_a_launchers_length_follows_from_the_corpuss_batches(plan):
    flags = plan("processes: 2", pairs=1_200_000, is_launched=True).recipe.systems["baseline"].flags
    # Each batch has 192 pairs, the largest multiple of eight that fits, and the rule asks for 20 epochs.
    assert (flags["max_tokens"], flags["update_freq"]) == (4950, 1)
    assert flags["max_update"] == pytest.approx(20 * 1_200_000 / (2 * 192), rel=0.001)
    with pytest.raises(InputError, match="cannot be timed from here"):
        plan("hours: 1", is_launched=True)


def test_a_launcher_does_not_keep_batches_that_were_chosen_for_shared_gpus(plan):
    shared = plan("processes: 2", pairs=1_250_000, gpus=8)
    launched = plan("processes: 2", pairs=1_250_000, is_launched=True, stored=shared)
    assert (batch_of(shared), batch_of(launched)) == ((5050, 2, 1, 2), (5050, 1, 2, 1))


def test_hours_become_the_same_updates_for_every_system(plan):
    planned = plan("hours: 0.5\nseeds: [1, 2]")
    assert 1790 < planned.seconds <= 1800
    assert len({planned.recipe.systems[system].flags["max_update"] for system in planned.recipe.systems}) == 1
    assert plan("hours: 100").seconds == plan().seconds
    assert plan("hours: 2", pairs=1_250_000).recipe.systems["baseline"].flags["encoder_embed_dim"] == 128
    with pytest.raises(InputError, match="leave no time to train"):
        plan("hours: 0.001")


def baseline_flags(planned):
    return planned.recipe.systems["baseline"].flags


@pytest.mark.parametrize(
    ("text", "width", "dropout"),
    [
        ("", 256, 0.2),
        ("hours: 4", 256, 0.2),
        ("hours: 2", 128, 0.1),
        ("train: {encoder_embed_dim: 128}", 128, 0.1),
    ],
)
def test_a_small_corpus_gets_the_wide_model_if_the_hours_allow_it(plan, text, width, dropout):
    flags = baseline_flags(plan(text))
    assert (flags["encoder_embed_dim"], flags["dropout"]) == (width, dropout)


@pytest.mark.parametrize(("systems", "lines"), [("", 20_000), ("systems: {baseline: }", 0)])
def test_the_time_counts_a_parsers_bert_for_the_lines_that_are_parsed(plan, systems, lines):
    planned = plan("treebanks: {bank: {train: a, valid: b}}\nparser: {bert: some-bert}\n" + systems)
    with_bert = planned.plan.pace.model_copy(update={"bert_seconds": 0.1})
    two_slots = planned.slots[:1] * 2
    without, seconds = (
        duration.run_seconds(planned.recipe, planned.plan.corpus, speed, two_slots)
        for speed in (planned.plan.pace, with_bert)
    )
    assert seconds - without == pytest.approx(0.1 * lines)


@pytest.mark.parametrize(
    ("weight", "seeds", "share"), [(0.01, [1], 0.04), (0.01, [1, 2], 1 - 0.96**2), (0.5, [1, 2], 1)]
)
def test_the_encoders_cost_counts_only_the_extra_pairs_that_are_drawn(plan, weight, seeds, share):
    planned = plan("encoder: some-bert\nsystems: {baseline: }")
    recipe = planned.recipe.model_copy(update={"weights": {"web": weight}, "seeds": seeds})
    # Its lines are half as long as the own corpus's.
    web = {"parts": {"web": 25_000_000}, "further_pairs": 2_000_000}
    totals = {"source_subwords": 26_000_000, "target_subwords": 26_000_000}
    corpus = planned.plan.corpus.model_copy(update=web | totals)
    speed = Pace(update_seconds={}, update_subwords=1000, encoder_seconds=0.01, encoder_width=500)
    three_epochs = {"max_update": round(3 * (1000 + 25_000 * weight))}
    cost = duration.states_cost(recipe, corpus, speed, planned.slots[:1], three_epochs)
    lines = 40_000 + share * 1_000_000
    assert cost == pytest.approx((0.01 * lines, 2 * 500 * 25 * lines))


def test_the_time_counts_the_parse_of_the_target_on_all_cores(plan):
    planned = plan("parsers: {english: {spacy: en_tiny, side: target}}")
    with_parse = planned.plan.pace.model_copy(update={"target_parse_seconds": 0.1})
    without, seconds = (
        duration.run_seconds(planned.recipe, planned.plan.corpus, speed, planned.slots)
        for speed in (planned.plan.pace, with_parse)
    )
    assert seconds - without == pytest.approx(0.1 * 40_000 / 2)


def test_a_parser_of_the_target_that_no_system_uses_is_not_timed(plan):
    planned = plan("parsers: {english: {spacy: en_tiny, side: target}}\nsystems: {baseline: }")
    found = Survey(planned.plan.corpus, [("我来", "I come")], [(25, 25)])
    assert "target" not in pace._steps_on_text(planned.recipe, found, None, keeps_states=False)


def test_another_size_of_model_times_only_the_trainings_again(plan, monkeypatch):
    parsers = "parser: {spacy: zh_tiny}\nparsers: {english: {spacy: en_tiny, side: target}}\n"
    planned = plan(parsers + "encoder: some-bert\nsystems: {both: {target_syntax: english}}")
    rounds = []

    def records_of(steps, *_):
        rounds.append([step.title for step in steps])
        return {step: {"seconds": len(rounds), "subwords": 100} for step in steps}

    monkeypatch.setattr(pace, "_records_of", records_of)
    found = Survey(planned.plan.corpus, [("我来", "I come")], [(25, 25)])
    measure = partial(pace.measure_pace, planned.recipe, found, planned.slots, [], None, None)
    second = measure(measure(None))
    assert rounds == [
        ["time both", "try the parser", "try the target's parser", "try the encoder"],
        ["time both"],
    ]
    assert second.update_seconds == {"both": 2}
    assert second.parse_seconds == second.target_parse_seconds == second.encoder_seconds == 1


def test_a_rerun_does_not_decide_again_and_more_hours_change_the_length_alone(plan):
    first = plan("hours: 0.3")
    flags = baseline_flags(first)
    assert baseline_flags(plan("hours: 0.3\nseeds: [1, 2, 3]", stored=first, speed=3)) == flags
    longer = baseline_flags(plan("hours: 0.6", stored=first))
    assert longer["max_update"] > 2 * flags["max_update"]
    assert longer | {"max_update": 0} == flags | {"max_update": 0}


@pytest.mark.parametrize("is_launched", [False, True])
@pytest.mark.parametrize("real", ["", "train: {max_update: 5000}", "train: {max_epoch: 9}"])
def test_the_run_after_a_trial_is_planned_as_in_a_new_folder(plan, capsys, real, is_launched):
    trial = plan("train: {max_update: 20}", is_launched=is_launched)
    later = plan(real, stored=trial, is_launched=is_launched)
    assert baseline_flags(later) == baseline_flags(plan(real, is_launched=is_launched))
    assert baseline_flags(later)["warmup_updates"] > 100
    print_plan(later)
    assert "do not fit this length, so training starts anew" in capsys.readouterr().out


def test_a_length_that_the_schedule_fits_is_kept_when_it_is_no_longer_given(plan):
    first = plan()
    for updates in (3000, 20_000):
        changed = plan(f"train: {{max_update: {updates}}}", stored=first)
        for planned in (changed, plan(stored=changed)):
            assert baseline_flags(planned) == baseline_flags(first) | {"max_update": updates}
            assert not planned.is_rescheduled
    assert plan("train: {max_update: 20}", stored=first).is_rescheduled


def test_a_budget_that_is_too_short_is_named_with_the_hours_that_would_do(plan, capsys):
    def warning(text):
        print_plan(plan(text))
        return re.findall(
            r"undertrained.* need --hours ([\d.]+)(?:, or --hours ([\d.]+) with)?", capsys.readouterr().out
        )

    ((for_all, for_baseline),) = warning("hours: 0.2")
    assert float(for_baseline) < 0.6 * float(for_all)
    assert not warning(f"hours: {for_all}") and warning(f"hours: {float(for_all) - 0.01}")
    assert not warning(f"hours: {for_baseline}\nsystems: {{baseline: }}")


def test_what_the_user_sets_stays_as_set(plan):
    own = {"encoder_embed_dim": 96, "max_tokens": 700, "max_update": 77, "lr": 0.5, "rotary_positions": False}
    text = f"hours: 1\ntrain: {own}\nsource: {{subword_size: 12}}\ndecoding: {{beam: 9}}"
    recipe = plan(text).recipe
    flags = recipe.systems["share-equal"].flags
    assert flags.items() >= own.items() and "update_freq" not in flags
    assert (flags["decoder_ffn_embed_dim"], recipe.source.subword_size, recipe.decoding.beam) == (384, 12, 9)


@pytest.mark.parametrize(
    ("changes", "tool"),
    [
        ([], "rjieba"),
        (["source.segmenter=jieba"], "jieba"),
        (["source.subword_model=zh.codes"], "jieba"),
        (["corpus.train.trees=train.conllu"], "jieba"),
    ],
)
def test_the_quick_segmenter_meets_no_file_with_jiebas_words(write, changes, tool):
    assert (
        resolved(write("r.yaml", "corpus: {train: {source: a, target: b}}"), changes).segmenters[0].tool
        == tool
    )


def test_a_parsers_decay_ends_with_its_training():
    recipe = resolved("coursera-best", ["parser.train.max_update=4000"])
    assert recipe.parser.train["total_num_update"] == 4000


def test_no_chosen_flag_is_the_reason_to_refuse_a_system(write):
    systems = """systems:
  baseline:
  lstm: {arch: lstm}
  named: {arch: transformer_iwslt_de_en}
  adam: {optimizer: adam, lr_scheduler: inverse_sqrt}
  epochs: {max_epoch: 3}
  plain: {criterion: cross_entropy}
  exportable: {rotary_positions: false}
  narrow: {decoder_embed_dim: 64}
"""
    recipe = checked(write("r.yaml", CORPUS + systems), ["corpus.train.trees=a"])
    assert (
        "encoder_layers" not in recipe.systems["named"].flags
        and "max_update" not in recipe.systems["epochs"].flags
    )


@pytest.mark.parametrize(
    ("losses", "bleu", "reason"),
    [
        ([6, 4, 3.8, 3.7], 20, None),
        ([3.2, 3, 2.9, 2.3], 40, None),
        ([7, 6, 5.4, 5], 9, "fell by 1.00 bits"),
        ([3], 0.02, "BLEU is 0.02"),
    ],
)
def test_which_models_are_undertrained(losses, bleu, reason):
    curve = [{"updates": 100 * number, "nll_loss": loss} for number, loss in enumerate(losses, 1)]
    found = why_undertrained([curve], [bleu])
    assert reason in found if reason else found is None


def test_training_further_doubles_every_length_where_it_is_set():
    recipe, _ = load_recipe("tatoeba-best", ["systems.chain.max_epoch=5"])
    assert doubled_lengths(recipe, resolve(recipe)) == [
        "train.max_epoch=24",
        "train.total_num_update=6700",
        "systems.chain.max_epoch=10",
    ]


@pytest.mark.slow
def test_the_timings_folder_stays_only_for_the_log_of_a_failed_step(bert, tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(pace, "tempfile", SimpleNamespace(mkdtemp=partial(tempfile.mkdtemp, dir=scratch)))

    def timed(folder):
        out = Path("bert.json")
        step = Step(
            "bert", "try BERT", call(time_bert, folder, Segmenter("zh", "spaces"), ["我 来"], out), [out]
        )
        return pace._records_of([step], [Slot(1)], [])[step]

    assert timed(bert)["seconds"] > 0 and not list(scratch.iterdir())
    with pytest.raises(InputError, match="cannot be loaded as BERT"):
        timed(tmp_path)
    assert list(scratch.glob("*/logs/bert.log"))
