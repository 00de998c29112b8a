"""The text and the models that the benchmarks work on. Each is made once, in the work folder."""

import json
import random
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import fairseq_syntax.study.transforms  # noqa: F401  (registers them)
from fairseq_syntax.recipes.loading import load_recipe
from fairseq_syntax.recipes.resolved import Resolved
from fairseq_syntax.recipes.resolving import resolve
from fairseq_syntax.text.corpus import Pair, read_corpus
from fairseq_syntax.text.lines import write_lines
from fairseq_syntax.text.records import read_jsonl

TATOEBA = "parallel/tatoeba-manythings/cmn.simplified.txt.gz"
NEWS = "parallel/news-commentary-10k"


def resolved(recipe: str, assignments: Sequence[str] = ()) -> Resolved:
    return resolve(load_recipe(recipe, assignments)[0])


def run_quietly(*command: object) -> str:
    """All that the command printed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout + done.stderr


@dataclass(frozen=True)
class Material:
    data: Path  # Laid out as for `run --data-dir`.
    run: Path  # A finished run of `tatoeba-study` or `tatoeba`, which share one model size.
    work: Path
    rounds: int
    parsers: Path | None = None  # A finished run of `gsd-parsers`.
    methods: Path | None = None  # A run of `tatoeba-methods`, with its data and parsers.
    phrases: Path | None = None  # A finished run of `gum-parsers`.

    def model(self, system: str) -> Path:
        return self.run / "systems" / system / "seed1" / "model"

    def tatoeba(self) -> list[Pair]:
        return list(read_corpus([self.data / TATOEBA], ("zh", "en"), columns=(2, 1)))

    def news(self) -> list[Pair]:
        paths = sorted((self.data / NEWS).glob("*.jsonl*"))
        return [pair for path in paths for pair in read_jsonl(path, "zh", "en")]

    def corpus(self, name: str, pairs: list[Pair], size: int | None = None) -> Path:
        """A folder with `train` and `valid` as raw text: `pairs`, or `size` pairs recombined from them."""
        folder = self.work / name
        for side, lang in enumerate(("zh", "en")):
            if not (folder / f"valid.{lang}").exists():
                lines = [pair[side] for pair in pairs]
                write_lines(folder / f"train.{lang}", _recombined(lines, size, lang) if size else lines)
                write_lines(folder / f"valid.{lang}", lines[-500:])
        return folder

    def data_command(self, corpus: Path, out: Path, merges: int, trees: bool) -> list[str]:
        """Raw text to `out/data-bin`, with trees from the run's parser if asked."""
        held_out = {"source": "valid.zh", "references": "valid.en"}
        files = {"train": {"source": "train.zh", "target": "train.en"}, "valid": held_out}
        recipe = {
            "source": {"subword_size": merges},
            "target": {"subword_size": merges},
            "corpus": files | {"tests": {"test": held_out}},
            "train": {"max_epoch": 1, "max_tokens": 1000},
            "systems": {"system": {"arch": "transformer_share_equal" if trees else "transformer"}},
            "parser": {"model": str(self.run / "parser" / "model")} if trees else None,
        }
        write_lines(path := corpus / "recipe.yaml", [json.dumps(recipe, ensure_ascii=False)])
        return ["fairseq-syntax", "run", str(path), "--out", str(out), "--data-only"]

    def news_data_bin(self) -> Path:
        out = self.work / "news-run"
        run_quietly(*self.data_command(self.corpus("news", self.news()), out, 32000, trees=True))
        return out / "data-bin"


def _recombined(lines: list[str], size: int, lang: str) -> list[str]:
    """The first half of one line with the second half of another. Both languages draw the same two."""
    rng, space = random.Random(1), "" if lang == "zh" else " "
    units = [line.split(" ") if space else list(line) for line in lines]
    firsts = [space.join(row[: len(row) // 2]) for row in units]
    seconds = [space.join(row[len(row) // 2 :]) for row in units]
    return [rng.choice(firsts) + space + rng.choice(seconds) for _ in range(size)]
