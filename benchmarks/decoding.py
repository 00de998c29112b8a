"""What stack-hidden's BiLSTM adds to the time for a translation."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.material import Material
from benchmarks.rounds import Ratio, Work, in_turn, ratio
from benchmarks.training import BASE, SYSTEMS, build
from fairseq_syntax.inference.translator import Translator
from fairseq_syntax.text.lines import read_lines

_PAIR = ("stack-hidden", "baseline")


def fresh_model(data_bin: Path, system: str) -> Work:
    """Untrained weights, so each output is held to its source's length."""
    from fairseq.sequence_generator import SequenceGenerator

    _, task, model = build(data_bin, BASE | SYSTEMS[system])
    model.eval().make_generation_fast_(need_attn=False)
    task.load_dataset("valid")
    pairs = task.dataset("valid")
    middle = pairs.src_sizes.argsort()[len(pairs) // 2 :][:32]
    batch = pairs.collater([pairs[index] for index in middle])
    length = int(batch["net_input"]["src_lengths"].max())
    generator = SequenceGenerator([model], task.target_dictionary, 5, max_len_b=length, min_len=length)

    def work() -> None:
        generator.generate([model], batch)

    return work


def trained_model(folder: Path, source: Path) -> Work:
    translator = Translator(folder)
    sources = [translator.encode(line) for line in read_lines(source)]

    def work() -> None:
        translator.search(sources, beam=5, lenpen=1)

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
