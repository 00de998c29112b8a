"""Exported share-equal models: their speed against fairseq's commands, and how close their output stays."""

import re
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import fairseq_syntax
from benchmarks.decoding import trained_model
from benchmarks.material import Material, run_quietly
from benchmarks.rounds import Contender, Ratio, Work, in_turn, ratio
from fairseq_syntax.data.text_store import binarize_split
from fairseq_syntax.doctor.speed import base_flags
from fairseq_syntax.evaluation.bleu import Scorer
from fairseq_syntax.inference.export import Quantization
from fairseq_syntax.inference.model import Model
from fairseq_syntax.inference.pack import pack_translator
from fairseq_syntax.inference.source_reader import SourceReader
from fairseq_syntax.study.stages.training import train
from fairseq_syntax.text.lines import write_lines
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.test_sets import load_test_set

_NEWS_LINES = 200
_NEWS_LENGTH = 28  # Untrained weights never end a sentence, so outputs get a news sentence's length.
_EXPORTS: dict[str, tuple[Quantization, bool]] = {
    "float32": ("float32", False),
    "int8": ("int8", False),
    "int8 with a shortlist": ("int8", True),
}
_FASTEST = "int8 with a shortlist"


class Setting(NamedTuple):
    name: str
    model: Model
    words: Path  # The folder of its training text.
    source: Path
    length: int | None  # Of every output, if that is fixed.


def generate(folder: Path, flags: list[object]) -> Work:
    """The command's own timer, which covers the search alone, as ours does."""

    def work() -> float:
        log = run_quietly("fairseq-generate", folder, "--path", folder / "model.pt", "--beam", 5, *flags)
        ((count, speed),) = re.findall(r"Translated ([\d,]+) sentences .*?\(([\d.]+) sentences/s", log)
        return int(count.replace(",", "")) / float(speed)

    return work


def whole_command(*command: object) -> Work:
    def work() -> None:
        run_quietly(*command)

    return work


def measure(material: Material) -> Iterator[Ratio | str]:
    test_set = material.run / "text/words/held-out/test"
    trained = fairseq_syntax.load(material.model("share-equal"))
    small = Setting("tatoeba", trained, _training_words(material.run), test_set / "source", None)
    yield from _fidelity(material, small, test_set)
    yield from _speeds(material, small)
    base = _news_setting(material, "base", {})
    yield from _speeds(material, base)
    deep = _news_setting(material, "12+1", {"encoder_layers": 12, "decoder_layers": 1})
    times = in_turn({one.name: _search(material, one, _FASTEST) for one in (base, deep)}, material.rounds)
    yield ratio(
        "12 encoder layers and 1 decoder layer, sentences a second", "6 and 6", times["base"], times["12+1"]
    )


def _training_words(run: Path) -> Path:
    """The folder that the run trained on has the fewest pairs."""
    return min((run / "text").glob("words*/train.zh"), key=lambda path: path.stat().st_size).parent


def _news_setting(material: Material, name: str, flags: dict[str, object]) -> Setting:
    data_bin = material.news_data_bin()
    folder = material.work / f"news-{name}"
    if not (folder / "model").exists():
        flags = (
            base_flags("share-equal")
            | flags
            | {"max_update": 1, "disable_validation": True, "num_workers": 0}
        )
        train(data_bin, flags | {"no_epoch_checkpoints": True}, folder / "checkpoints")
        subwords = data_bin.with_name("text") / "subwords"
        segmenters = Segmenter("zh", "jieba"), Segmenter("en", "moses")
        codes = subwords / "zh.codes", subwords / "en.codes"
        pack_translator(
            [folder / "checkpoints/checkpoint_last.pt"], data_bin, segmenters, codes, folder / "model"
        )
        shutil.rmtree(folder / "checkpoints")
        write_lines(folder / "source", (source for source, _ in material.news()[-_NEWS_LINES:]))
    model = fairseq_syntax.load(folder / "model")
    return Setting(name, model, _training_words(data_bin.parent), folder / "source", _NEWS_LENGTH)


def _exported(material: Material, setting: Setting, kind: str) -> Path:
    out = material.work / f"exported-{setting.name}-{kind.replace(' ', '-')}"
    if not out.exists():
        quantization, has_shortlist = _EXPORTS[kind]
        shortlist = _aligned(material, setting.words) if has_shortlist else []
        setting.model.export("ctranslate2", out, quantization, shortlist)
    return out


def _aligned(material: Material, words: Path) -> list[Path]:
    text = [words / "train.zh", words / "train.en"]
    prefix = material.work / f"links-{words.parents[1].name}"
    links = [Path(f"{prefix}.fwd"), Path(f"{prefix}.rev")]
    if not links[1].exists():
        run_quietly("fairseq-syntax", "align", *text, "--out", prefix)
    return [*text, *links]


def _stock(material: Material, setting: Setting) -> Path:
    """A model folder for plain fairseq, which is also a data-bin with the source as its test split."""
    out = material.work / f"stock-{setting.name}"
    if not out.exists():
        stock = setting.model.export("fairseq", out)
        lines = list(enumerate(setting.source.read_text(encoding="utf-8").splitlines(), 1))
        write_lines(
            out / "test", map(" ".join, SourceReader(out, stock.settings, None, None).prepare(lines).sources)
        )
        binarize_split(out, ("zh", "en"), "test", (out / "test", out / "test"))
    return out


def _search(material: Material, setting: Setting, kind: str) -> Contender:
    return partial(trained_model, _exported(material, setting, kind), setting.source, setting.length)


def _fidelity(material: Material, setting: Setting, test_set: Path) -> Iterator[str]:
    sources, references = load_test_set(test_set)
    models = {kind: fairseq_syntax.load(_exported(material, setting, kind)) for kind in _EXPORTS}
    outputs = {
        kind: model.translate(sources, keep_segments=True)
        for kind, model in ({"before export": setting.model} | models).items()
    }
    for kind, lines in outputs.items():
        same = sum(map(str.__eq__, lines, outputs["before export"])) / len(sources)
        yield f"{kind}: BLEU {Scorer(references).score(lines).bleu:.2f}; the same on {same:.1%} of lines"


def _speeds(material: Material, setting: Setting) -> Iterator[Ratio]:
    stock = _stock(material, setting)
    theirs: list[object] = []
    ours: list[object] = []
    if setting.length:
        theirs = ["--min-len", setting.length, "--max-len-b", setting.length, "--batch-size", 64]
        ours = ["--min-length", setting.length, "--max-length", setting.length]
    translate = (
        "fairseq-syntax",
        "translate",
        _exported(material, setting, _FASTEST),
        "--input",
        setting.source,
    )
    contenders: dict[str, Contender] = {kind: _search(material, setting, kind) for kind in _EXPORTS}
    contenders["generate"] = partial(generate, stock, theirs)
    contenders["tools"] = partial(
        whole_command, Path(__file__).with_name("translating.sh"), stock, setting.source, *theirs
    )
    contenders["command"] = partial(whole_command, *translate, "--keep-segments", "--lenpen", 1, *ours)
    times = in_turn(contenders, material.rounds)
    for kind in _EXPORTS:
        yield ratio(
            f"{kind}, sentences a second, {setting.name} size",
            "fairseq-generate",
            times["generate"],
            times[kind],
        )
    yield ratio(
        f"raw file to raw file, {setting.name} size", "the usual tools", times["tools"], times["command"]
    )
