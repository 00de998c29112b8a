"""From checkpoints to a model folder, chosen on validation BLEU, and from that to test scores."""

import shutil
import time
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fairseq_syntax.errors import InputError
from fairseq_syntax.evaluation.bleu import Scorer
from fairseq_syntax.inference.folder import ModelSettings
from fairseq_syntax.inference.pack import pack_translator
from fairseq_syntax.inference.phrase_parser import open_parser
from fairseq_syntax.inference.translator import Prepared, Translator
from fairseq_syntax.recipes.schema import Decoding, Scoring
from fairseq_syntax.storage import copy_folder, staged
from fairseq_syntax.study.records import write_record
from fairseq_syntax.study.stages.parsing import score_treebank, suffix_of
from fairseq_syntax.study.stages.training import saved_checkpoints, training_summary
from fairseq_syntax.text.lines import write_lines
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.test_sets import load_test_set
from fairseq_syntax.trees.controls import CONTROLS
from fairseq_syntax.trees.files import write_either


def select(
    checkpoints: Path,
    log: Path,
    data_bin: Path,
    segmenters: tuple[Segmenter, Segmenter],
    subwords: tuple[Path, Path],
    valid: Path,
    decoding: Decoding,
    scoring: Scoring,
    out: Path,
    record: Path,
    parser: Path | None = None,
    projective: bool = False,
) -> None:
    """Choose the checkpoints to average, at the first length penalty, and then the penalty."""
    sources, references = load_test_set(valid)
    scorer = Scorer(references, scoring.lowercase, scoring.tokenize)
    saved = list(saved_checkpoints(checkpoints).values())
    if not saved:
        raise InputError(f"{checkpoints} holds no whole checkpoint: remove it to train again")
    ends = range(len(saved), max(0, len(saved) - decoding.stops), -1)
    windows = dict.fromkeys(
        tuple(saved[max(0, end - size) : end]) for end in ends for size in decoding.average
    )
    tried: list[dict[str, Any]] = []
    prepared: Prepared | None = None

    def attempt(
        window: tuple[Path, ...], folder: Path, lenpen: float
    ) -> tuple[float, tuple[Path, ...], float]:
        nonlocal prepared
        translator = Translator(folder)
        prepared = prepared or translator.prepare(list(enumerate(sources, 1)))
        bleu = scorer.score(translator.translate_prepared(prepared, lenpen=lenpen)).bleu
        tried.append({"checkpoints": [path.name for path in window], "lenpen": lenpen, "valid_bleu": bleu})
        return bleu, window, lenpen

    with staged(out) as draft:
        best = None
        for window in windows:
            candidate = draft.with_name("candidate")
            pack_translator(
                window,
                data_bin,
                segmenters,
                subwords,
                candidate,
                decoding.beam,
                decoding.lenpen[0],
                parser,
                projective,
            )
            result = attempt(window, candidate, decoding.lenpen[0])
            if best is None or result[0] > best[0]:
                best = result
                shutil.rmtree(draft, ignore_errors=True)
                candidate.rename(draft)
            shutil.rmtree(candidate, ignore_errors=True)
        assert best
        for lenpen in decoding.lenpen[1:]:
            attempt(best[1], draft, lenpen)
        chosen = max(tried, key=lambda entry: entry["valid_bleu"])
        settings = ModelSettings.load(draft)
        assert settings.translation
        settings.translation.lenpen = chosen["lenpen"]
        settings.save(draft)
        write_record(record, {**chosen, "tried": tried, **training_summary(checkpoints, log)})


def adopt(trial: Path, names: list[str], out: Path) -> None:
    """The chosen trial is the first seed's run."""
    for name in names:
        with staged(out / name) as draft:
            if (trial / name).is_dir():
                copy_folder(trial / name, draft)
            else:
                shutil.copyfile(trial / name, draft)


def evaluate(
    model: Path,
    test_sets: Mapping[str, Path],
    treebanks: Mapping[str, tuple[str, Path]],
    scoring: Scoring,
    out: Path,
) -> None:
    """Write `scores.json`, and each test set's `NAME.txt` and a joint model's `NAME.conllu` or `.ptb`."""
    translator, settings = Translator(model), ModelSettings.load(model)
    schemes = [scheme for scheme in settings.schemes if scheme not in CONTROLS]
    parsers = {scheme: open_parser(model, scheme) for scheme in schemes}
    scores, seconds, count = {}, 0.0, 0
    with staged(out) as draft:
        for name, folder in test_sets.items():
            sources, references = load_test_set(folder)
            start = time.perf_counter()
            translations = list(translator.translate(sources))
            seconds, count = seconds + time.perf_counter() - start, count + len(sources)
            write_lines(draft / f"{name}.txt", translations)
            scores[name] = asdict(Scorer(references, scoring.lowercase, scoring.tokenize).score(translations))
            # From the first head of each kind.
            for suffix, parser in {suffix_of(one): one for one in reversed(parsers.values())}.items():
                write_either(
                    draft / f"{name}{suffix}", parser.parse(enumerate(map(settings.source.split, sources), 1))
                )
        parsing = [
            {"treebank": name, "scheme": scheme, **score_treebank(parsers[scheme], path)}
            for name, (scheme, path) in treebanks.items()
            if scheme in parsers
        ]
        size = {"parameters": settings.parameters, "sentences_per_second": round(count / seconds, 1)}
        write_record(draft / "scores.json", {"test_sets": scores, "parsing": parsing, **size})
