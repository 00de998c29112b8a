"""The steps that make what parsers learn from: gold trees, unlabelled text, word vectors and BERT."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from fairseq_syntax.recipes.flags import TUNING, FlagValues
from fairseq_syntax.recipes.schema import DEFAULT_PARSER
from fairseq_syntax.runner.steps import Call, Step, call, step_name
from fairseq_syntax.study.data_plan import DataPlan
from fairseq_syntax.study.stages import adaptation, pretrained, training, treebanks
from fairseq_syntax.study.text_plan import SPLITS, Artifact, steps_of

BERT_CACHE = Path("bert-features")


def parser_folder(name: str) -> Path:
    return Path(name) if name == DEFAULT_PARSER else Path("parsers") / name


class ParserInputs:
    """What two parsers have in common is made once, in the folder of the first. A `name` is a parser's."""

    def __init__(self, data: DataPlan) -> None:
        self.data = data
        self.settings = data.recipe.own_parsers
        self._shared: dict[str, Artifact] = {}

    def share(self, key: object, make: Callable[[], Artifact]) -> Artifact:
        text = json.dumps(key, sort_keys=True, default=str)
        if text not in self._shared:
            self._shared[text] = make()
        return self._shared[text]

    def make(self, title: str, stage: Call, needs: Sequence[Step] = (), cost: float = 0) -> Artifact:
        """A step that is named after its `out`, unless an earlier one differs in nothing else."""
        name = step_name(Path(str(stage.arguments["out"])).with_suffix(""))
        key = [stage.stage, stage.arguments | {"out": None}]
        return self.share(key, lambda: self.data.make(name, title, stage, needs, cost))

    def train(
        self, folder: Path, title: str, data: Artifact, flags: FlagValues, needs: Sequence[Step], cost: float
    ) -> Artifact:
        out = folder / "checkpoints"
        stage = call(training.train, data.path, flags, out)
        name = step_name(folder, "train")
        step = Step(
            name, title, stage, [out], [data.step, *needs], keep_outdated=True, resumable=True, cost=cost
        )
        return self.share(["train", data.path, flags], lambda: Artifact(out, step))

    def gold(self, name: str) -> Artifact:
        splits, needs = self.data.gold_files(self.settings[name].scheme)
        return self.make(
            "join the treebanks", call(treebanks.join, splits, parser_folder(name) / "data"), needs
        )

    def text(self, name: str) -> Artifact:
        """The unlabelled sentences, as trees without arcs."""
        settings = self.settings[name]
        held_out = [
            trees
            for scheme in sorted({bank.scheme for bank in self.data.recipe.treebanks.values()})
            for split in ("valid", "test")
            for trees in self.data.treebank_files(scheme, split).values()
        ]
        needs = steps_of(*held_out)
        if settings.text:
            files = settings.text
            raw = self.data.recipe.source_words, str(settings.encoding)
        else:
            words = self.data.words(None) / f"train.{self.data.langs[0]}"
            files = [words.path]
            raw = None
            needs.append(words.step)
        paths = [trees.path for trees in held_out]
        stage = call(
            adaptation.gather, files, raw, paths, settings.max_sentences, parser_folder(name) / "text"
        )
        return self.make("gather unlabelled text", stage, needs)

    def bert(self, name: str) -> Artifact | None:
        settings = self.settings[name]
        if not settings.bert:
            return None
        folder = parser_folder(name)
        given = self.make("fetch BERT", call(pretrained.fetch_bert, settings.bert, folder / "bert"))
        if settings.tune_bert is None:
            return given
        flags = TUNING | settings.tune_bert | {"bert": given.path}
        checkpoints = self.train(folder / "tuning", "tune BERT", self.text(name), flags, [given.step], cost=2)
        stage = call(pretrained.pack_tuned, checkpoints.path, given.path, folder / "tuned-bert")
        tuned = self.make("pack the tuned BERT", stage, steps_of(checkpoints, given))
        tuned.step.keep_outdated = True
        return tuned

    def features(self, name: str, files: Sequence[Artifact]) -> list[Step]:
        """Steps that fill the cache first, so that steps which run side by side do not each compute it."""
        if not (bert := self.bert(name)):
            return []
        steps = []
        for trees in files:
            label = step_name(trees.path.with_suffix(""))
            out = bert.path.with_name(f"{bert.path.name}-states") / f"{label}.json"
            stage = call(pretrained.store_features, bert.path, trees.path, BERT_CACHE, out)
            steps.append(
                self.make(f"run {bert.path.name} on {label}", stage, steps_of(bert, trees), 0.3).step
            )
        return steps

    def flags(self, name: str) -> tuple[FlagValues, list[Step]]:
        """The flags that name what is pretrained, and the steps that make it."""
        settings = self.settings[name]
        flags: FlagValues = {}
        gold = [
            trees for split in SPLITS for trees in self.data.treebank_files(settings.scheme, split).values()
        ]
        needs = self.features(name, gold)
        if bert := self.bert(name):
            flags |= {"bert": bert.path, "bert_cache": BERT_CACHE}
            needs.append(bert.step)
        if settings.vectors:
            out = parser_folder(name) / "vectors.txt"
            stage = call(
                pretrained.copy_vectors,
                settings.vectors,
                str(settings.encoding),
                self.data.recipe.words_of(settings.scheme),
                out,
            )
            vectors = self.make("read the word vectors", stage)
            flags["word_vectors"] = vectors.path
            needs.append(vectors.step)
        return flags, needs
