"""How fast this machine trains and parses, from a few seconds of each, before any data is made."""

import math
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from fairseq import tasks
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.trainer import Trainer

from fairseq_syntax.data.text_store import binarize_text
from fairseq_syntax.parsers.outside.settings import OutsideSettings, ParserCommand
from fairseq_syntax.recipes.flags import FlagValues, parse_flags
from fairseq_syntax.runner.steps import stage
from fairseq_syntax.study.records import write_record
from fairseq_syntax.text.lines import write_lines
from fairseq_syntax.text.segmenters import Segmenter

_LANGS = "source", "target"
_COPIES = 5  # Of the sample. With too few pairs of each length, batches would be mostly padding.
_TIMED_BATCHES, _FEWEST_BATCHES = 16, 4
_SLOW_UPDATE_SECONDS = 5


@stage("timing.time_updates")
def time_updates(
    flags: FlagValues,
    lengths: Sequence[tuple[int, int]],
    vocabularies: tuple[int, int],
    seconds: float,
    out: Path,
) -> None:
    """The time and the target subwords of one update, on random text of the given `lengths`.

    It trains for about `seconds`, and at least once on each of a few batches from short to long.
    """
    data_bin = _random_data_bin(out.with_suffix(""), list(lengths) * _COPIES, vocabularies)
    one_process = {"distributed_world_size": 1, "num_workers": 0, "data_buffer_size": 0}
    languages = {"source_lang": _LANGS[0], "target_lang": _LANGS[1]}
    cfg = convert_namespace_to_omegaconf(parse_flags(flags | one_process | languages, str(data_bin)))
    task = tasks.setup_task(cfg.task)
    trainer = Trainer(cfg, task, task.build_model(cfg.model), task.build_criterion(cfg.criterion))
    batches = trainer.get_train_iterator(epoch=1).frozen_batches
    dataset = task.dataset(cfg.dataset.train_subset)
    steps = cfg.optimization.update_freq[0]
    rng = np.random.default_rng(1)

    def one_round(count: int) -> tuple[float, int]:
        """Its batches are new, since one that was just seen runs faster than a training's."""
        shares = (np.arange(count * steps) + rng.random(count * steps)) / (count * steps)
        places = (shares * len(batches)).astype(int)
        spent = 0.0
        subwords = 0
        for first in range(count):
            update = [batches[place] for place in places[first::count]]
            start = _clock()
            samples = [dataset.collater([dataset[index] for index in batch]) for batch in update]
            if trainer.cuda:  # Data workers collate beside a GPU.
                start = _clock()
            trainer.train_step(samples, raise_oom=True)
            spent += _clock() - start
            # R-Drop's batches hold each pair twice, which takes a training no further through its corpus.
            subwords += sum(sample["ntokens"] for sample in samples) // (2 if dataset.twice else 1)
        return spent, subwords

    # The first updates compile kernels, which a long training does once too. Slow ones hardly notice that.
    if one_round(1)[0] > _SLOW_UPDATE_SECONDS and not trainer.cuda:
        count = math.ceil(_FEWEST_BATCHES / steps)
    else:
        count = math.ceil(_TIMED_BATCHES / steps)
        one_round(count)
    rounds = [one_round(count)]
    while sum(spent for spent, _ in rounds) < seconds:
        rounds.append(one_round(count))
    update_seconds, update_subwords = np.mean(rounds, axis=0) / count
    write_record(out, {"seconds": float(update_seconds), "subwords": float(update_subwords)})


def _clock() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def _random_data_bin(folder: Path, lengths: Sequence[tuple[int, int]], vocabularies: tuple[int, int]) -> Path:
    rng = np.random.default_rng(1)

    def lines(side: int) -> Iterator[str]:
        for pair in lengths:
            # Subwords' frequencies fall with their rank, as in real text.
            ranks = vocabularies[side] ** rng.random(max(1, pair[side] - 1))
            yield " ".join(map(str, ranks.astype(int)))

    for side, lang in enumerate(_LANGS):
        write_lines(folder / lang, lines(side))
        write_lines(folder / f"dict.{lang}", (f"{rank} 1" for rank in range(vocabularies[side] + 1)))
    texts = folder / _LANGS[0], folder / _LANGS[1]
    dictionaries = folder / f"dict.{_LANGS[0]}", folder / f"dict.{_LANGS[1]}"
    binarize_text(folder / "data-bin", _LANGS, {"train": texts}, dictionaries=dictionaries)
    return folder / "data-bin"


@stage("timing.time_parser")
def time_parser(
    outside: OutsideSettings,
    reader: Segmenter,
    lines: Sequence[str],
    out: Path,
    command: ParserCommand | None = None,
) -> None:
    """The time for one line on one core, without the parser's start."""
    parser = outside.open(reader.lang, command)

    def seconds_for(count: int) -> float:
        start = time.perf_counter()
        list(parser.parse_text(islice(enumerate(lines, 1), count), reader, reader))
        return time.perf_counter() - start

    # A pipeline loads once, and a command starts anew for each call.
    first = seconds_for(1)
    start_up = seconds_for(1)
    seconds = max(0, seconds_for(len(lines)) - start_up) / max(1, len(lines))
    write_record(out, {"seconds": seconds, "start": first})
