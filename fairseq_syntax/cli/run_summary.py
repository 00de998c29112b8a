"""What a run prints before it trains, and when it ends."""

import math
import shlex
from pathlib import Path
from statistics import fmean

from fairseq_syntax.cli.output import print_table
from fairseq_syntax.cli.progress import duration
from fairseq_syntax.recipes import chinese_treebanks
from fairseq_syntax.recipes.resolved import Resolved
from fairseq_syntax.recipes.sections import Corpus
from fairseq_syntax.report.tables import Results, closing_tables, entries_of, tuning_notes
from fairseq_syntax.study.run import Outcome
from fairseq_syntax.study.setup import shape_in_words
from fairseq_syntax.study.stored_plan import (
    Pace,
    Planned,
    epoch_subwords,
    final_updates,
    mixed_epochs,
    planned_updates,
)
from fairseq_syntax.text.languages import base_language

_SMALL_CORPUS = 4_000_000  # In target subwords.


def print_plan(planned: Planned) -> None:
    recipe, plan, slots = planned.recipe, planned.plan, planned.slots
    assert recipe.corpus
    flags = next(iter(recipe.systems.values())).flags
    held_out = [f"{size:,} pairs held out as {split}" for split, size in recipe.corpus.hold_out.items()]
    sides = recipe.source, recipe.target
    sizes = [str(side.subword_model or f"{side.subword_size:,} ({side.subwords})") for side in sides]
    is_tokenized = plan.corpus.is_tokenized and recipe.target.segmenter == "spaces"
    tokenized = "; the target is tokenised, and so the output will be" if is_tokenized else ""
    lines = {
        "Corpus": ", ".join([f"{plan.corpus.pairs:,} pairs", *held_out]) + tokenized,
        "Subwords": " and ".join(dict.fromkeys(sizes)),
        "Systems": f"{', '.join(recipe.systems)}; seeds {', '.join(map(str, recipe.seeds))}",
    }
    if recipe.weights:
        lines["Parts"] = _parts(planned)
    if recipe.start:
        del lines["Subwords"]
        lines = {"Start": f"{recipe.start}, with its shape, subwords and text settings"} | lines
    if detokenized := _detokenized(recipe.corpus):
        lines["Text"] = f"these are tokenised, and will be read as raw text: {detokenized}"
    if recipe.parser:
        other = "--parser-command" if recipe.parser.external else "a parser from the treebanks"
        lines["Trees"] = str(recipe.parser.spacy or recipe.parser.model or other)
    files = (file for treebank in recipe.treebanks.values() for file in treebank.train)
    if any(file.match(chinese_treebanks.FILES["train"]) for file in files):
        lines["Licences"] = f"the parser learns from {chinese_treebanks.LICENCES}"
    if encoder := _encoder(planned):
        lines["Encoder"] = encoder
    shapes = {name: shape_in_words(system.flags) for name, system in recipe.systems.items()}
    if shape := shape_in_words(flags):
        others = [f"{name} has {own or 'its own shape'}" for name, own in shapes.items() if own != shape]
        lines["Model"] = "; ".join([shape, *others])
    named = "optimizer", "lr", "warmup_updates", "max_tokens", "update_freq", "dropout"
    lines["Training"] = ", ".join(f"{flag} {flags[flag]}" for flag in named if flag in flags)
    if plan.pace and planned.seconds:
        updates = planned_updates(flags, plan.corpus, plan.pace)
        lines["Length"] = f"{updates:,} updates, about {_epochs(planned, plan.pace, updates):.1f} epochs"
        device = "GPU" if planned.gpus and not flags.get("cpu") else "CPU"
        lines["Time"] = f"about {duration(planned.seconds)} in all, {len(slots)} at a time on the {device}"
        if device == "GPU" and planned.gpus > 1:
            lines["GPUs"] = _use_of_gpus(planned)
    else:
        lines["Length"] = ", ".join(
            f"{flag} {flags[flag]}" for flag in ("max_update", "max_epoch") if flag in flags
        )
    if planned.is_rescheduled:
        lines["Schedule"] = "the earlier warm-up and guidance do not fit this length, so training starts anew"
    if planned.needed_updates:
        lines["Warning"] = _too_little_time(planned, planned.needed_updates)
    print("Plan")
    for title, text in lines.items():
        print(f"  {title:<10}{text}")
    print(flush=True)


def _encoder(planned: Planned) -> str | None:
    from fairseq_syntax.study.duration import states_cost  # It imports torch.

    recipe, corpus, pace = planned.recipe, planned.plan.corpus, planned.plan.pace
    if not recipe.encoder:
        if recipe.start or corpus.target_subwords > _SMALL_CORPUS:
            return None
        name = "bert-base-chinese" if base_language(recipe.source.lang) == "zh" else "xlm-roberta-base"
        return f"none; on a corpus this small, one such as --encoder {name} can add 3 BLEU"
    if not (pace and pace.encoder_width):
        return f"{recipe.encoder}, run for each batch"
    cost = states_cost(recipe, corpus, pace, planned.slots)
    disk = f"{cost.bytes / 1e9:.1f} GB of disk"
    return f"{recipe.encoder}; its states take {disk}, and about {duration(cost.seconds)} to compute"


def _epochs(planned: Planned, pace: Pace, updates: int) -> float:
    """Of the own corpus."""
    recipe, corpus = planned.recipe, planned.plan.corpus
    final = min(updates, final_updates(recipe)) * pace.update_subwords / corpus.own_subwords
    return mixed_epochs(recipe, corpus, pace, updates) + final


def _parts(planned: Planned) -> str:
    corpus = planned.plan.corpus
    epoch = epoch_subwords(planned.recipe, corpus)
    shares = [
        f"{name} {weight * corpus.parts[name] / epoch:.0%} (weight {weight:g})"
        for name, weight in planned.recipe.weights.items()
    ]
    text = f"an epoch has your corpus {corpus.own_subwords / epoch:.0%}, {', '.join(shares)}"
    if updates := final_updates(planned.recipe):
        text += f"; the last {updates:,} updates have your corpus alone"
    return text


def _detokenized(corpus: Corpus) -> str:
    groups = [*(("the corpus", part) for part in corpus.train), *corpus.held_out_files.items()]
    named = (f"{name} ({' and '.join(files.detokenize)})" for name, files in groups if files.detokenize)
    return ", ".join(dict.fromkeys(named))


def _too_little_time(planned: Planned, updates: int) -> str:
    from fairseq_syntax.study.duration import run_seconds  # It imports torch.

    recipe, pace = planned.recipe, planned.plan.pace
    assert pace

    def hours(recipe: Resolved, pace: Pace) -> str:
        seconds = run_seconds(recipe, planned.plan.corpus, pace, planned.slots, {"max_update": updates})
        return f"--hours {math.ceil(seconds / 36) / 100:g}"

    text = f"these hours will leave every system undertrained. {updates:,} updates need {hours(recipe, pace)}"
    name = next(iter(recipe.systems.values())).baseline
    if name and len(recipe.systems) > 1:
        alone = recipe.model_copy(update={"systems": {name: recipe.systems[name]}})
        if planned.plan.spacy:  # It stood in for the other systems alone.
            pace = pace.model_copy(update={"parse_seconds": 0, "parser_start": 0})
        text += f", or {hours(alone, pace)} with --systems {shlex.quote(name)}"
    return text


def _use_of_gpus(planned: Planned) -> str:
    groups = [str(slot.gpus).split(",") for slot in planned.slots]
    used = len({gpu for group in groups for gpu in group})
    text = f"{used} of {planned.gpus}, {len(groups[0])} for each training"
    if idle := planned.gpus - used:
        text += f"; {idle} will stay idle, which more seeds or systems would use"
    return text


def print_outcome(outcome: Outcome, out: Path) -> None:
    results = outcome.results
    if results is None:
        print(f"The data is ready in {out}")
        return
    for table in closing_tables(results):
        print(f"\n{table.title}")
        print_table(table.header, table.rows)
        if table.note:
            print(table.note)
    for system in results["systems"]:
        for note in tuning_notes(system, results):
            print(note)
    if results["train_further"]:
        print(f"To train further: {results['train_further']}")
    if outcome.earlier:
        print("\nTrained by an earlier run (--redo SYSTEM trains one again)")
        rows = [[system, str(seed), version] for (system, seed), version in outcome.earlier.items()]
        print_table(["System", "Seed", "Version"], rows)
    print(f"\nResults: {out / 'results.json'}\nReport:  {out / 'report.html'}")
    if results["models"]:
        command = ["fairseq-syntax", "translate", str(out / _best_model(results)), "--input", "FILE"]
        print(f"Translate with the best on validation data: {shlex.join([*command, *outcome.parser_option])}")


def _best_model(results: Results) -> str:
    def mean_bleu(model: dict) -> float:
        return fmean(own["valid_bleu"] for own in entries_of(model["system"], results["models"]))

    return max(results["models"], key=lambda model: (mean_bleu(model), model["valid_bleu"]))["model"]
