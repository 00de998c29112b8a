"""What stack-hidden's BiLSTM adds to the time for a translation."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import torch
from fairseq.models import BaseFairseqModel
from fairseq.sequence_generator import SequenceGenerator
from fairseq.tasks import FairseqTask

from benchmarks.material import Material
from benchmarks.rounds import Ratio, Work, in_turn, ratio
from fairseq_syntax.data.batches import to_device
from fairseq_syntax.doctor.speed import base_flags
from fairseq_syntax.doctor.systems import build, configure
from fairseq_syntax.inference.translator import Options, Translator
from fairseq_syntax.text.lines import read_lines

_PAIR = ("stack-hidden", "baseline")


def held_search(task: FairseqTask, model: BaseFairseqModel, groups: Iterable[Iterable[int]]) -> Work:
    """Beam 5 on batches of validation pairs. With untrained weights, outputs keep to the source's length."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    model.to(device).eval().make_generation_fast_(need_attn=False)
    pairs = task.dataset("valid")
    batches = [to_device(pairs.collater([pairs[index] for index in group]), device) for group in groups]

    def work() -> None:
        for batch in batches:
            length = int(batch["net_input"]["src_lengths"].max())
            generator = SequenceGenerator(
                [model], task.target_dictionary, 5, max_len_b=length, min_len=length
            )
            generator.generate([model], batch)

    return work


def fresh_model(data_bin: Path, system: str) -> Work:
    task, model = build(configure(data_bin, base_flags(system)))
    task.load_dataset("valid")
    sizes = task.dataset("valid").src_sizes
    return held_search(task, model, [sizes.argsort()[len(sizes) // 2 :][:32]])


def trained_model(folder: Path, source: Path, length: int | None = None) -> Work:
    """With `length`, every output has that many subwords."""
    translator = Translator(folder)
    sources = translator.reader.prepare(list(enumerate(read_lines(source), 1))).sources

    def work() -> None:
        translator.search(sources, Options(beam=5, lenpen=1, min_length=length or 1, max_length=length))

    return work


def measure(material: Material) -> Iterator[Ratio]:
    data_bin, source = material.news_data_bin(), material.run / "text/words/held-out/test/source"
    sizes = {
        "base": {system: partial(fresh_model, data_bin, system) for system in _PAIR},
        "tatoeba": {system: partial(trained_model, material.model(system), source) for system in _PAIR},
    }
    for size, contenders in sizes.items():
        times = in_turn(contenders, material.rounds)
        yield ratio(f"stack-hidden, decoding time, {size} size", "baseline", *map(times.__getitem__, _PAIR))
