"""From checkpoints to a model folder, chosen on validation BLEU, and from that to test scores."""

import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from fairseq_syntax.inference.engine import RememberingEngine
from fairseq_syntax.inference.folder import ModelSettings
from fairseq_syntax.inference.pack import pack_translator
from fairseq_syntax.inference.phrase_parser import open_parser
from fairseq_syntax.inference.source_reader import Prepared
from fairseq_syntax.inference.translator import Options, Translator
from fairseq_syntax.parsers.outside.parser import join_sentences
from fairseq_syntax.parsers.outside.settings import OutsideSettings, ParserCommand
from fairseq_syntax.recipes.sections import Decoding, Scoring
from fairseq_syntax.runner.steps import stage
from fairseq_syntax.storage import copy_folder, staged
from fairseq_syntax.study.checkpoints import saved_checkpoints
from fairseq_syntax.study.records import CHOICE, MODEL, read_record, write_record
from fairseq_syntax.study.stages.parsing import score_treebank, suffix_of
from fairseq_syntax.study.stages.training import training_summary
from fairseq_syntax.text.lines import write_lines
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.test_sets import load_test_set
from fairseq_syntax.trees.control_trees import CONTROLS
from fairseq_syntax.trees.files import CONLLU, write_any_trees


@dataclass
class Attempt:
    checkpoints: list[str]
    lenpen: float
    valid_bleu: float


@stage("decoding.select")
def select(
    checkpoints: Path,
    log: Path | None,
    data_bin: Path,
    segmenters: tuple[Segmenter, Segmenter],
    subwords: tuple[Path, Path],
    valid: Path,
    decoding: Decoding,
    scoring: Scoring,
    out: Path,
    record: Path,
    parser: Path | None = None,
    projective: bool | None = None,
    outside: OutsideSettings | None = None,
    command: ParserCommand | None = None,
    untouched: Path | None = None,
    encoder: Path | None = None,
    **carried: Path,
) -> None:
    """Choose the checkpoints to average, at the first length penalty, and then the penalty.

    With no `log`, `checkpoints` is one file that was trained elsewhere. The model in the folder `untouched`
    is taken if it is better. `carried` are the files of the folder's parts, each under its stem.
    """
    sources, references = load_test_set(valid)
    scorer = scoring.scorer(references)
    first_lenpen, *other_lenpens = decoding.lenpen
    tried: list[Attempt] = []
    prepared: Prepared | None = None

    def attempt(window: Sequence[Path], translator: Translator, lenpen: float) -> None:
        nonlocal prepared
        prepared = prepared or translator.reader.prepare(list(enumerate(sources, 1)))
        bleu = scorer.score(_best(translator, prepared, decoding.mend_loops, lenpen)).bleu
        tried.append(Attempt([path.name for path in window], lenpen, bleu))

    def best() -> Attempt:
        return max(tried, key=lambda entry: entry.valid_bleu)

    with staged(out) as draft:
        candidate = draft.with_name("candidate")
        saved = list(saved_checkpoints(checkpoints).values()) if log else [checkpoints]
        for window in _windows(saved, decoding):
            pack_translator(
                window,
                data_bin,
                segmenters,
                subwords,
                candidate,
                decoding.beam,
                first_lenpen,
                parser,
                bool(projective),
                outside,
                carried,
                str(encoder) if encoder else None,
            )
            translator = Translator(candidate, command=command)
            translator.engine = RememberingEngine(translator.engine)
            attempt(window, translator, first_lenpen)
            if best() is tried[-1]:
                best_translator = translator
                shutil.rmtree(draft, ignore_errors=True)
                candidate.rename(draft)
            shutil.rmtree(candidate, ignore_errors=True)
        for lenpen in other_lenpens:
            attempt([checkpoints / name for name in best().checkpoints], best_translator, lenpen)
        settings = ModelSettings.load(draft)
        assert settings.translation
        settings.translation.lenpen = best().lenpen
        settings.save(draft)
        findings = {**asdict(best()), "tried": [asdict(entry) for entry in tried]}
        if untouched and (start := read_record(untouched / CHOICE))["valid_bleu"] > best().valid_bleu:
            shutil.rmtree(draft)
            copy_folder(untouched / MODEL, draft)
            findings |= {key: start[key] for key in asdict(best())} | {"is_untouched": True}
        write_record(record, findings | (training_summary(checkpoints, log) if log else {}))


def _best(
    translator: Translator, prepared: Prepared, mend_loops: bool, lenpen: float | None = None
) -> list[str]:
    found = translator.translate_prepared(prepared, Options(lenpen=lenpen), mend_loops)
    return [best.text for (best,) in found]


def _windows(saved: Sequence[Path], decoding: Decoding) -> list[tuple[Path, ...]]:
    """The distinct runs of checkpoints to average."""
    ends = range(len(saved), max(0, len(saved) - decoding.stops), -1)
    return list(
        dict.fromkeys(tuple(saved[max(0, end - size) : end]) for end in ends for size in decoding.average)
    )


@stage("decoding.adopt")
def adopt(trial: Path, names: list[str], out: Path) -> None:
    """The chosen trial is the first seed's run. Its checkpoints may have been deleted."""
    for name in names:
        if (trial / name).is_dir():
            with staged(out / name) as draft:
                copy_folder(trial / name, draft)
        elif (trial / name).exists():
            with staged(out / name) as draft:
                shutil.copyfile(trial / name, draft)


@stage("decoding.evaluate")
def evaluate(
    model: Path,
    test_sets: Mapping[str, Path],
    treebanks: Mapping[str, tuple[str, Path]],
    scoring: Scoring,
    out: Path,
    command: ParserCommand | None = None,
    mend_loops: bool | None = None,
) -> None:
    """Write `scores.json`, each test set's `NAME.txt`, and any `.conllu`, `.ptb` or `.order` of it."""
    translator = Translator(model, command=command)
    settings = ModelSettings.load(model)
    schemes = [scheme for scheme in settings.schemes if scheme not in CONTROLS]
    parsers = {scheme: open_parser(model, scheme) for scheme in schemes}
    first_of_each_kind = {suffix_of(parser): parser for parser in reversed(parsers.values())}
    scores = {}
    seconds = 0.0
    count = 0
    with staged(out) as draft:
        for name, folder in test_sets.items():
            sources, references = load_test_set(folder)
            start = time.perf_counter()
            prepared = translator.reader.prepare(list(enumerate(sources, 1)))
            translations = _best(translator, prepared, bool(mend_loops))
            seconds += time.perf_counter() - start
            count += len(sources)
            write_lines(draft / f"{name}.txt", translations)
            scores[name] = asdict(scoring.scorer(references).score(translations))
            for part in translator.reader.parts:
                for suffix, lines in part.findings(prepared.lines).items():
                    write_lines(draft / f"{name}{suffix}", lines)
            if translator.reader.settings.needs_trees and not parsers:
                trees = map(join_sentences, prepared.lines, range(1, len(sources) + 1))
                write_any_trees(draft / f"{name}{CONLLU}", trees)
            words = [[word for tree in line for word in tree.words] for line in prepared.lines]
            for suffix, parser in first_of_each_kind.items():
                write_any_trees(draft / f"{name}{suffix}", parser.parse(enumerate(words, 1)))
        parsing = [
            {"treebank": name, "scheme": scheme, **score_treebank(parsers[scheme], path)}
            for name, (scheme, path) in treebanks.items()
            if scheme in parsers
        ]
        size = {"parameters": settings.parameters, "sentences_per_second": round(count / seconds, 1)}
        write_record(draft / "scores.json", {"test_sets": scores, "parsing": parsing, **size})
