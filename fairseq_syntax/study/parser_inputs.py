"""The steps that make what parsers learn from: gold trees, unlabelled text, word vectors and BERT."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from fairseq_syntax.recipes.flags import TUNING
from fairseq_syntax.recipes.schema import DEFAULT_PARSER
from fairseq_syntax.runner.steps import Step, step_name
from fairseq_syntax.study.data_plan import SPLITS, DataPlan, Made

BERT_CACHE = Path("bert-features")

Shared = TypeVar("Shared")


def parser_folder(name: str) -> Path:
    return Path(name) if name == DEFAULT_PARSER else Path("parsers") / name


def training_step(
    folder: Path, title: str, data: Made, flags: dict[str, Any], needs: Sequence[Step], cost: float = 0.5
) -> Step:
    out = folder / "checkpoints"
    arguments = {"data": data.path, "flags": flags, "out": out}
    return Step(
        step_name(folder, "train"),
        title,
        "training.train",
        arguments,
        [out],
        [data.step, *needs],
        precious=True,
        resumable=True,
        cost=cost,
    )


class ParserInputs:
    """What two parsers have in common is made once, in the folder of the first. A `name` is a parser's."""

    def __init__(self, data: DataPlan) -> None:
        self.data, self.recipe, self.settings = data, data.recipe, data.recipe.all_parsers
        self._made: dict[str, Any] = {}

    def once(self, key: Any, make: Callable[[], Shared]) -> Shared:
        text = json.dumps(key, sort_keys=True, default=str)
        if text not in self._made:
            self._made[text] = make()
        return self._made[text]

    def make(self, title: str, stage: str, out: Path, needs: Sequence[Step], **arguments: Any) -> Made:
        return self.data.make(step_name(out.with_suffix("")), title, stage, out, needs, **arguments)

    def gold(self, name: str) -> Made:
        scheme, out = self.settings[name].scheme, parser_folder(name) / "data"
        splits, needs = self.data.gold_files(scheme)
        return self.once(
            ["gold", scheme],
            lambda: self.make("join the treebanks", "treebanks.join", out, needs, splits=splits),
        )

    def text(self, name: str) -> Made:
        """The unlabelled sentences, as trees without arcs."""
        settings, data = self.settings[name], self.data

        def make() -> Made:
            held_out = [
                made
                for scheme in sorted({bank.scheme for bank in self.recipe.treebanks.values()})
                for split in ("valid", "test")
                for made in data.treebank_files(scheme, split).values()
            ]
            needs, files, raw = (
                [made.step for made in held_out],
                settings.text,
                (data.segmenters[0], settings.encoding),
            )
            if not files:
                words = data.words(None)
                needs, files = [*needs, words.step], [words.path / f"train.{data.langs[0]}"]
            return self.make(
                "gather unlabelled text",
                "adaptation.gather",
                parser_folder(name) / "text",
                needs,
                files=files,
                raw=raw if settings.text else None,
                held_out=[made.path for made in held_out],
                limit=settings.max_sentences,
            )

        return self.once(["text", settings.text, settings.encoding, settings.max_sentences], make)

    def bert(self, name: str) -> Made | None:
        settings, folder = self.settings[name], parser_folder(name)
        if not settings.bert:
            return None
        given = self.once(
            ["bert", settings.bert],
            lambda: self.make("fetch BERT", "pretrained.fetch_bert", folder / "bert", [], bert=settings.bert),
        )
        if settings.tune_bert is None:
            return given
        text, flags = self.text(name), TUNING | settings.tune_bert | {"bert": given.path}

        def tune() -> Made:
            train = training_step(folder / "tuning", "tune BERT", text, flags, [given.step], cost=2)
            arguments = {"checkpoints": train.outputs[0], "bert": given.path}
            made = self.make(
                "pack the tuned BERT",
                "pretrained.pack_tuned",
                folder / "tuned-bert",
                [train, given.step],
                **arguments,
            )
            made.step.precious = True
            return made

        return self.once(["tuned", text.path, flags], tune)

    def features(self, name: str, files: Sequence[Made]) -> list[Step]:
        """Steps that fill the cache first, so that steps which run side by side do not each compute it."""
        if not (bert := self.bert(name)):
            return []
        steps = []
        for trees in files:
            label = step_name(trees.path.with_suffix(""))
            out = bert.path.with_name(f"{bert.path.name}-states") / f"{label}.json"
            arguments = {"bert": bert.path, "trees": trees.path, "cache": BERT_CACHE}
            made = self.make(
                f"run {bert.path.name} on {label}",
                "pretrained.store_features",
                out,
                [bert.step, trees.step],
                **arguments,
            )
            made.step.cost = 0.3
            steps.append(made.step)
        return steps

    def flags(self, name: str) -> tuple[dict[str, Any], list[Step]]:
        """The flags that name what is pretrained, and the steps that make it."""
        settings = self.settings[name]
        flags: dict[str, Any] = {}
        banks = [
            made for split in SPLITS for made in self.data.treebank_files(settings.scheme, split).values()
        ]
        needs = self.features(name, banks)
        if bert := self.bert(name):
            flags |= {"bert": bert.path, "bert_cache": BERT_CACHE}
            needs.append(bert.step)
        if settings.vectors:
            arguments = {
                "path": settings.vectors,
                "encoding": settings.encoding,
                "segmenter": self.data.segmenters[0],
            }
            out = parser_folder(name) / "vectors.txt"
            vectors = self.once(
                ["vectors", arguments],
                lambda: self.make("read the word vectors", "pretrained.copy_vectors", out, [], **arguments),
            )
            flags["word_vectors"] = vectors.path
            needs.append(vectors.step)
        return flags, needs
