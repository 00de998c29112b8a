"""What the data itself must show before anything is trained on it."""

import logging
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from statistics import median
from typing import get_args

from fairseq_syntax.errors import InputError, excerpt
from fairseq_syntax.evaluation.checks import Text, check_before_training, expected_output
from fairseq_syntax.recipes.schema import Recipe
from fairseq_syntax.study.data_plan import DataPlan
from fairseq_syntax.study.leaks import treebank_sentences
from fairseq_syntax.study.records import LEFT_OUT_COUNTS, read_record
from fairseq_syntax.study.stages.corpus import read_part, read_test_set
from fairseq_syntax.study.text_plan import Split, left_out_table
from fairseq_syntax.text.joiners import JOINER
from fairseq_syntax.text.languages import SAMPLE_LINES, chinese_variant, script_mismatch
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.test_sets import References, load_test_set

logger = logging.getLogger(__name__)

# Two versions of one segmenter disagree on fewer sentences, and two standards on far more.
_MAX_DIFFERING_SHARE = 0.05
_MAX_WORD_LENGTH_RATIO = 3


def with_words_of_trees(recipe: Recipe) -> Recipe:
    """Given trees decide their sentences' words, so every other split, and `translate`, must get the same.

    Either the segmenter gives the trees' words, or the model takes segmented text.
    """
    corpus = recipe.corpus
    if (
        corpus is None
        or corpus.data_bin
        or recipe.parser_segments
        or recipe.source.segmenter in ("spaces", "none")
    ):
        return recipe
    segmenter, langs = recipe.source.text(), recipe.langs
    parts = *corpus.train, *corpus.extra.values()
    samples = [islice(read_part(part, segmenter, langs), SAMPLE_LINES) for part in parts if part.trees]
    rows = chain(
        *samples,
        *(
            read_test_set(files, langs, segmenter)[0]
            for files in corpus.held_out_files.values()
            if files.trees
        ),
    )
    pairs = [(row.tree.words, segmenter.split(row.source)) for row in rows if row.tree]
    differing = [(given, own) for given, own in pairs if given != own]
    if len(differing) <= _MAX_DIFFERING_SHARE * len(pairs):
        return recipe
    all_have_trees = corpus.has_trees and all(files.trees for files in corpus.held_out_files.values())
    if all_have_trees and not recipe.source.segmenter:
        logger.info("the trees' words are not %s's, so the models will take segmented text", segmenter.tool)
        return recipe.model_copy(update={"source": recipe.source.model_copy(update={"segmenter": "spaces"})})
    given, own = (excerpt(" ".join(words)) for words in differing[0])
    raise InputError(
        f"the given trees and {segmenter.tool} split {len(differing)} of {len(pairs)} sentences "
        f"differently, so training and translating would not match:"
        f"\n  trees: {given}\n  {segmenter.tool}: {own}\n"
        "Set source.segmenter: spaces, and give each split its trees or a source that is segmented like them"
    )


def left_out_counts(data: DataPlan, out: Path) -> dict[str, str]:
    """In words, for each part of which the check left any out."""
    found = {}
    for name, checked in data.checks.items():
        record = read_record(out / checked.path / LEFT_OUT_COUNTS)
        if counts := record["left_out"]:
            reasons = ", ".join(f"{reason}: {count:,}" for reason, count in counts.items())
            found[name] = f"{sum(counts.values()):,} of {record['checked']:,} lines ({reasons})"
    return found


def report_checks(data: DataPlan, out: Path) -> None:
    for name, counts in left_out_counts(data, out).items():
        logger.info("%s: left out %s. They are in %s", name, counts, out / left_out_table(name))


def check_data(data: DataPlan, out: Path) -> None:
    """The corpus, its test sets and the treebanks fit each other. The reading steps are done."""
    model = data.recipe.target.subword_model
    if model and not data.recipe.target.segmenter and JOINER.encode() in model.read_bytes():
        raise InputError(f"{model} was learnt on words with joiners: set target.segmenter: reversible")
    _check_scripts(_source_samples(data, out), data.langs[0])
    for name, lines in _treebank_samples(data, out, of_target=True).items():
        if cause := script_mismatch(lines, data.langs[1]):
            raise InputError(f"{name}: {cause}. Its scheme is that of a parser with side: target")
    if not data.recipe.corpus:
        return
    source_words, target_words = (out / data.all_words.path / f"train.{lang}" for lang in data.langs)
    if cause := script_mismatch(read_lines(target_words), data.langs[1]):
        raise InputError(
            f"the corpus's target: {cause}. See target.lang, and which file or column is the target"
        )
    _check_target_variants(data, out)
    output = expected_output(target_words, data.segmenters[1])
    for name, test_set in data.held_out_sets.items():
        sources, references = load_test_set(out / test_set.path)
        if data.source_reader.tool == "spaces":
            _check_word_lengths(name, sources, _first(read_lines(source_words)))
        _check_references(name, references, data, output)


def _check_target_variants(data: DataPlan, out: Path) -> None:
    folders = {"the corpus": data.all_words, **data.extra_words}
    if "target" in data.monolingual_words:
        folders["the monolingual text"] = data.monolingual_words["target"]
    samples = {
        name: _first(read_lines(out / words.path / f"train.{data.langs[1]}"))
        for name, words in folders.items()
    }
    _check_variants({f"the target of {name}": lines for name, lines in samples.items()}, "target")


def _source_samples(data: DataPlan, out: Path) -> dict[str, list[str]]:
    """The first lines of everything in the source language, as the models will see them."""
    samples = {}
    if data.recipe.corpus:
        samples["the corpus's source"] = _first(
            read_lines(out / data.all_words.path / f"train.{data.langs[0]}")
        )
        for name, words in data.extra_words.items():
            samples[f"the source of {name}"] = _first(read_lines(out / words.path / f"train.{data.langs[0]}"))
    for name, test_set in data.held_out_sets.items():
        sources, _ = load_test_set(out / test_set.path)
        samples[f"the source of {name}"] = _first(map(data.segmenters[0].normalize, sources))
    return samples | _treebank_samples(data, out, of_target=False)


def _treebank_samples(data: DataPlan, out: Path, of_target: bool) -> dict[str, list[str]]:
    return {
        f"treebank {name} ({split})": _first(treebank_sentences(data, name, split, out))
        for name, bank in data.recipe.treebanks.items()
        if data.recipe.is_of_target(bank.scheme) == of_target
        for split in filter(bank.has, get_args(Split))
    }


def _check_references(name: str, references: References, data: DataPlan, output: Text) -> None:
    scoring = data.recipe.scoring
    lines = list(filter(None, references[0]))
    if cause := script_mismatch(lines, data.langs[1]):
        raise InputError(f"the references of {name}: {cause}. Are they swapped with its source?")
    if scoring.force:
        return
    has_capitals = any(line != line.lower() for line in lines)
    if has_capitals and data.recipe.target.lowercase and "lowercase" not in scoring.model_fields_set:
        raise InputError(
            f"the models will write lower case, and the references of {name} have capitals, so cased scores "
            "would mislead: set scoring.lowercase: true"
        )
    check_before_training(name, scoring.scorer(references), output)


def _check_scripts(samples: dict[str, list[str]], lang: str) -> None:
    for name, lines in samples.items():
        if cause := script_mismatch(lines, lang):
            raise InputError(f"{name}: {cause}. See source.lang, and which file or column is the source")
    _check_variants(samples, "source")


def _check_variants(samples: dict[str, list[str]], side: str) -> None:
    variants = {chinese_variant(lines): name for name, lines in reversed(samples.items())}
    if "Simplified" in variants and "Traditional" in variants:
        raise InputError(
            f"{variants['Traditional']} is in Traditional script and {variants['Simplified']} in Simplified, "
            f"so they share few words: set {side}.simplify: true"
        )


def _check_word_lengths(name: str, sources: Sequence[str], training: Sequence[str]) -> None:
    """Raw Chinese that is taken for segmented text has whole clauses for words."""
    held_out, trained = _median_word_length(sources), _median_word_length(training)
    if held_out and max(held_out / trained, trained / held_out) > _MAX_WORD_LENGTH_RATIO:
        raise InputError(
            f"the median word has {held_out:g} characters in {name}, and {trained:g} in training. "
            "Since source.segmenter is spaces, give each split its trees or a segmented source"
        )


def _median_word_length(lines: Iterable[str]) -> float:
    return median([len(word) for line in lines for word in line.split()] or [0])


def _first(lines: Iterable[str]) -> list[str]:
    return list(islice(lines, SAMPLE_LINES))
