"""How fast this machine trains and parses, from a few seconds of each, before any data is made."""

import math
from argparse import Namespace
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from fairseq import tasks
from fairseq.data import Dictionary
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.trainer import Trainer
from numpy.typing import NDArray

from fairseq_syntax.data.text_store import binarize_text
from fairseq_syntax.models.encoder.files import encoder_digest, load_layers, load_tokenizer
from fairseq_syntax.models.encoder.frozen import FrozenEncoder
from fairseq_syntax.modules.devices import best_device, clock
from fairseq_syntax.parsers.bert.pretrained import FrozenBert, find_bert
from fairseq_syntax.parsers.outside.settings import OutsideSettings, ParserCommand
from fairseq_syntax.recipes.flags import FlagValues, parse_flags
from fairseq_syntax.runner.steps import stage
from fairseq_syntax.speedups.memory import keep_freed_memory
from fairseq_syntax.study.batching import corpus_batches, subwords_a_batch
from fairseq_syntax.study.records import write_record
from fairseq_syntax.text.lines import write_lines
from fairseq_syntax.text.segmenters import Segmenter

_LANGS = "source", "target"
_MAX_LENGTHS = 10_000  # The aligner learns from them before the first update.
_TIMED_BATCHES, _FEWEST_BATCHES = 16, 4
_SLOW_UPDATE_SECONDS = 5
# For rare shapes that the sample lacks, the buffers of several GPUs, and memory that gets scattered.
_MEMORY_MARGIN = 1.5


@stage("timing.time_updates")
def time_updates(
    flags: FlagValues,
    lengths: Sequence[tuple[int, int]],
    pairs: int,
    vocabularies: tuple[int, int],
    seconds: float,
    out: Path,
    tries_memory: bool | None = None,
) -> None:
    """The time of one update and the target subwords of one batch, in a corpus of that many `pairs`.

    It trains on random text of the given `lengths` for about `seconds`, and at least once on each of a few
    batches from short to long. With `tries_memory` it finds neither if the batches lack a safe margin.
    """
    data_bin = _random_data_bin(
        out.with_suffix(""), lengths[:: math.ceil(len(lengths) / _MAX_LENGTHS)], vocabularies
    )
    one_process = {"distributed_world_size": 1, "num_workers": 0, "data_buffer_size": 0}
    # On an error fairseq saves a checkpoint, and a missing folder would hide the error's cause.
    places = {"source_lang": _LANGS[0], "target_lang": _LANGS[1], "save_dir": data_bin}
    try:
        trial = _Trial(parse_flags(flags | one_process | places, str(data_bin)), pairs)
        if tries_memory:
            trial.train_on_largest_batches()
        found = {"seconds": trial.update_seconds(seconds), "subwords": trial.subwords}
    except RuntimeError as error:
        if not (tries_memory and "out of memory" in str(error)):
            raise
        found = {}
    write_record(out, found)


class _Trial:
    """A new model's trainer, with batches as they will be in the corpus."""

    def __init__(self, args: Namespace, pairs: int) -> None:
        self.args = args
        self.pairs = pairs
        cfg = convert_namespace_to_omegaconf(args)
        task = tasks.setup_task(cfg.task)
        self.trainer = Trainer(cfg, task, task.build_model(cfg.model), task.build_criterion(cfg.criterion))
        # Augmentation changes the lengths, and pairs past the model's limit are left out.
        self.ids = np.concatenate(self.trainer.get_train_iterator(epoch=1).frozen_batches)
        self.dataset = task.dataset(cfg.dataset.train_subset)
        self.lengths = self.dataset.sizes[self.ids].astype(np.int64)
        self.batches = corpus_batches(self.lengths, pairs, args)
        self.subwords = subwords_a_batch(self.lengths, self.batches)
        self.steps = cfg.optimization.update_freq[0]
        self.rng = np.random.default_rng(1)

    def train_on_largest_batches(self) -> None:
        """Enlarged by the margin: those with the most places in the target, the source, and attention."""
        self._update(self.batches[:1])  # From then on the optimizer's state takes its memory too.
        batches = corpus_batches(self.lengths, self.pairs, self.args, _MEMORY_MARGIN)
        widths = np.array([self.lengths[batch].max(axis=0) for batch in batches])
        places = widths * np.array([[len(batch)] for batch in batches])
        costs = places[:, 1], places[:, 0], (places * widths).sum(axis=1)
        self._update([batches[cost.argmax()] for cost in costs])

    def update_seconds(self, seconds: float) -> float:
        # The first updates compile kernels, which a long training does once too. Slow ones hardly notice.
        if self._round(1) > _SLOW_UPDATE_SECONDS and not self.trainer.cuda:
            count = math.ceil(_FEWEST_BATCHES / self.steps)
        else:
            count = math.ceil(_TIMED_BATCHES / self.steps)
            self._round(count)
        rounds = [self._round(count)]
        while sum(rounds) < seconds:
            rounds.append(self._round(count))
        return fmean(rounds) / count

    def _round(self, updates: int) -> float:
        """Their seconds. The batches are new, since one that was just seen runs faster than a training's."""
        count = updates * self.steps
        places = ((np.arange(count) + self.rng.random(count)) / count * len(self.batches)).astype(int)
        return sum(
            self._update([self.batches[place] for place in places[first::updates]])
            for first in range(updates)
        )

    def _update(self, batches: Sequence[NDArray]) -> float:
        start = clock()
        samples = [
            self.dataset.collater([self.dataset[pair] for pair in self.ids[batch]]) for batch in batches
        ]
        if self.trainer.cuda:  # Data workers collate beside a GPU.
            start = clock()
        self.trainer.train_step(samples, raise_oom=True)
        return clock() - start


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
        start = clock()
        list(parser.parse_text(islice(enumerate(lines, 1), count), reader, reader))
        return clock() - start

    # A pipeline loads once, and a command starts anew for each call.
    first = seconds_for(1)
    start_up = seconds_for(1)
    seconds = max(0, seconds_for(len(lines)) - start_up) / max(1, len(lines))
    write_record(out, {"seconds": seconds, "start": first})


@stage("timing.time_bert")
def time_bert(name: str | Path, reader: Segmenter, lines: Sequence[str], out: Path) -> None:
    """The time that a parser's BERT takes for one line."""
    keep_freed_memory()
    bert = FrozenBert(find_bert(name), best_device())
    sentences = [words for line in lines if (words := reader.split(line))]
    bert.word_states(sentences[:1])
    start = clock()
    bert.word_states(sentences)
    write_record(out, {"seconds": (clock() - start) / max(1, len(sentences))})


@stage("timing.time_encoder")
def time_encoder(name: str, lines: Sequence[str], out: Path) -> None:
    """The time for one line on the CPU."""
    keep_freed_memory()
    encoder, tokens = encoder_of_lines(name, lines)
    width = encoder(tokens[:1]).size(2)
    start = clock()
    encoder(tokens)
    write_record(out, {"seconds": (clock() - start) / len(lines), "width": width})


def encoder_of_lines(name: str, lines: Sequence[str]) -> tuple[FrozenEncoder, torch.Tensor]:
    """An encoder and its tokens (lines, 2). Each line is one subword, which changes nothing of the work."""
    dictionary = Dictionary()
    tokens = torch.tensor([[dictionary.add_symbol(line), dictionary.eos()] for line in lines])
    return FrozenEncoder(name, encoder_digest(load_layers(name), load_tokenizer(name)), dictionary), tokens
