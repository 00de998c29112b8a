"""The steps that train, adapt and score a recipe's parsers, and put their trees in a data-bin."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from fairseq_syntax.inference.folder import ModelSettings
from fairseq_syntax.recipes.flags import PARSING, PHRASE_PARSING
from fairseq_syntax.recipes.schema import DEFAULT_PARSER, Parser
from fairseq_syntax.runner.steps import Step, log_path, step_name
from fairseq_syntax.study.data_plan import SPLITS, DataPlan, Made
from fairseq_syntax.study.parser_inputs import BERT_CACHE, ParserInputs, parser_folder, training_step
from fairseq_syntax.study.records import read_record
from fairseq_syntax.study.rounds import last_round, voters
from fairseq_syntax.trees.files import BRACKETS, CONLLU

MODEL, TRAINING, SCORES = "model", "training.json", "scores.json"


class ParserPlan:
    def __init__(self, data: DataPlan) -> None:
        self.data, self.recipe, self.settings = data, data.recipe, data.recipe.all_parsers
        self.inputs = ParserInputs(data)
        self.last_rounds = {
            name: last_round([], parser.adapt.rounds, parser.adapt.patience)
            for name, parser in self.settings.items()
            if parser.adapt
        }

    def settle_rounds(self, run: Callable[[Sequence[Step]], None], out: Path) -> None:
        """Train each adapting parser until it stops. Rounds that are sure to be needed run side by side."""
        adapting = {name: adapt for name, parser in self.settings.items() if (adapt := parser.adapt)}
        for name in self.settings:
            # In the recipe's order, whatever the scores, so that shared steps keep their folders.
            if name in adapting:
                self._rounds(name)
            else:
                self.model(name)
        while adapting := {
            name: adapt for name, adapt in adapting.items() if self.last_rounds[name] < adapt.rounds
        }:
            run([made.step for name in adapting for made in self._rounds(name)])
            for name, adapt in list(adapting.items()):
                scores = [read_record(out / made.path / TRAINING)["valid_las"] for made in self._rounds(name)]
                if (last := last_round(scores, adapt.rounds, adapt.patience)) == self.last_rounds[name]:
                    del adapting[name]
                self.last_rounds[name] = last

    def model(self, name: str) -> tuple[Path, list[Step]]:
        """Its model folder, and the steps that make it if it is not the user's."""
        settings, folder = self.settings[name], parser_folder(name)
        if settings.model:
            return settings.model, []
        if not settings.adapt:
            return folder / MODEL, [
                self._trained(name, folder, self.inputs.gold(name), {}, _title(name)).step
            ]
        rounds, outputs = self._rounds(name), [folder / MODEL, folder / TRAINING]
        arguments = {"rounds": [made.path for made in rounds], "out": outputs[0], "record": outputs[1]}
        title, needs = f"keep the best round of {_title(name)}", [made.step for made in rounds]
        step = Step(
            step_name(folder, "pack"), title, "adaptation.keep_best", arguments, outputs, needs, precious=True
        )
        return folder / MODEL, [self.data.add(step)]

    def _trained(self, name: str, folder: Path, data: Made, seed: dict[str, int], label: str) -> Made:
        """`folder` comes to hold a model and its training's record."""
        settings, (inputs, needs) = self.settings[name], self.inputs.flags(name)
        flags = (
            (PHRASE_PARSING if self.recipe.has_phrases(settings.scheme) else PARSING)
            | settings.train
            | inputs
            | seed
        )
        train = self.inputs.once(
            ["train", data.path, flags], lambda: training_step(folder, f"train {label}", data, flags, needs)
        )
        arguments = {
            "checkpoints": train.outputs[0],
            "log": log_path(train.name),
            "segmenter": self.data.segmenters[0],
        }
        needs = [train]
        if settings.calibrate or settings.adapt:
            arguments |= {
                "data": data.path,
                "projective": settings.projective,
                "calibrated": settings.calibrate,
            }
            needs.append(data.step)
        if settings.bert:
            # A round's model is one of many, and only the best gets a copy of BERT.
            arguments |= {"bert_cache": BERT_CACHE, "link": bool(settings.adapt)}
            needs.append(self.inputs.bert(name).step)  # type: ignore[union-attr]
        outputs = [folder / MODEL, folder / TRAINING]
        own = arguments | {"out": outputs[0], "record": outputs[1]}
        step = Step(
            step_name(folder, "pack"), f"pack {label}", "parsing.pack", own, outputs, needs, precious=True
        )
        if not settings.adapt:
            return Made(folder, self.data.add(step))
        return self.inputs.once(["pack", arguments], lambda: Made(folder, self.data.add(step)))

    def _rounds(self, name: str) -> list[Made]:
        return [self._member(name, number, 0) for number in range(self.last_rounds[name] + 1)]

    def _member(self, name: str, number: int, member: int) -> Made:
        return self.inputs.once(
            ["member", name, number, member], lambda: self._new_member(name, number, member)
        )

    def _new_member(self, name: str, number: int, member: int) -> Made:
        """Each is trained afresh, on the gold trees and those that the round before agreed on."""
        adapt, folder = self.settings[name].adapt, parser_folder(name) / f"round{number}" / f"member{member}"
        assert adapt
        label, data = (
            f"{_title(name)}, round {number}" + f", helper {member}" * bool(member),
            self.inputs.gold(name),
        )
        if number:
            gold, parses = (
                data,
                [self._labelled(name, *voter) for voter in voters(adapt.method, number, member)],
            )
            arguments = {"gold": gold.path, "parses": [made.path for made in parses]}
            arguments["share"] = adapt.share if adapt.method == "self" else None
            needs = [gold.step, *(made.step for made in parses)]
            data = self.inputs.once(
                ["select", arguments],
                lambda: self.inputs.make(
                    f"select trees for {label}", "adaptation.select", folder / "data", needs, **arguments
                ),
            )
        # i-tri's voters are each other's successors, so only their seeds can make them differ.
        seed = 2 + number if adapt.method == "i-tri" and number else 1 + member
        return self._trained(name, folder, data, {"seed": seed} if seed > 1 else {}, label)

    def _labelled(self, name: str, number: int, member: int) -> Made:
        settings, model, text = (
            self.settings[name],
            self._member(name, number, member),
            self.inputs.text(name),
        )
        trees = text._replace(path=text.path / "text.conllu")
        arguments = {"model": model.path / MODEL, "trees": trees.path, **_parsing(settings)}
        out = parser_folder(name) / f"round{number}" / f"member{member}" / "parsed.conllu"
        needs = [model.step, text.step, *self.inputs.features(name, [trees])]
        title = f"parse the text with {_title(name)}, round {number}" + f", helper {member}" * bool(member)
        return self.inputs.once(
            ["label", arguments], lambda: self.inputs.make(title, "adaptation.label", out, needs, **arguments)
        )

    def scores(self, name: str) -> Made:
        settings, (model, needs), data = self.settings[name], self.model(name), self.data
        tests = data.treebank_files(settings.scheme, "test")
        needs = [
            *needs,
            *(test.step for test in tests.values()),
            *self.inputs.features(name, list(tests.values())),
        ]
        made = data.make(
            step_name(parser_folder(name), "test"),
            f"score {_title(name)}",
            "parsing.evaluate",
            parser_folder(name) / SCORES,
            needs,
            model=model,
            treebanks={bank: test.path for bank, test in tests.items()},
            scheme=settings.scheme,
            **_parsing(settings),
        )
        if not settings.model:
            # The key covers these files already, through the model.
            made.step.options["training"] = self.inputs.gold(name).path / "train.conllu"
        return made

    def auto_trees(self, variant: str | None, parsers: str | None, name: str) -> Step:
        """Put the trees of `name` in the data-bin of `parsers`. The corpus's own stand for `parser`'s."""
        data, settings, named = self.data, self.settings.get(name, Parser()), name != DEFAULT_PARSER
        trees, splits, suffix = data.words(variant), list(SPLITS), CONLLU
        if data.corpus.train[0].trees and not named:
            splits = splits[:1] if data.corpus.valid else splits
        else:
            model, needs = self.model(name)
            label = trees.path.name.replace("words", "trees") + f"+{name}" * named
            arguments = {"model": model, "words": trees.path, "lang": data.langs[0], **_parsing(settings)}
            title = "parse the corpus" + f" with {name}" * named
            trees = data.make(
                label, title, "parsing.parse_corpus", Path("text") / label, [*needs, trees.step], **arguments
            )
            given = settings.model and ModelSettings.load(settings.model).parses_phrases(None)
            suffix = BRACKETS if given else CONLLU if settings.model else data.suffix(settings.scheme)
        files = {split: [trees.path / f"{split}{suffix}"] for split in splits}
        return data.store_trees(variant, parsers, settings.scheme, "auto", files, [trees.step])

    def test_trees(self, variant: str | None, name: str | None) -> None:
        """Add the test sets' trees to the data-bin."""
        data, settings = self.data, self.settings[name or DEFAULT_PARSER]
        (model, needs), data_bin = self.model(name or DEFAULT_PARSER), data.data_bin(variant, name).path
        subwords = data.subwords(variant)[0]
        for split, (title, test_set) in zip(data.test_splits, data.test_sets.items(), strict=True):
            arguments = {"model": model, "test_set": test_set.path, "split": split, "scheme": settings.scheme}
            arguments |= {"segmenters": data.segmenters, "subwords": subwords.path, "data_bin": data_bin}
            step = Step(
                f"{data_bin}.{settings.scheme}.auto.{split}",
                f"add the trees of {title} to {data_bin}",
                "parsing.add_test_trees",
                arguments | _parsing(settings),
                [data_bin / "trees" / settings.scheme / f"auto.{split}"],
                [*needs, test_set.step, subwords.step, data.steps[f"{data_bin}.{split}"]],
            )
            data.add(step)


def _title(name: str) -> str:
    return "the parser" if name == DEFAULT_PARSER else f"parser {name}"


def _parsing(settings: Parser) -> dict[str, Any]:
    """What is at its default is left out, so that it does not change a step's key."""
    options = {"confidence": settings.confidence, "bert_cache": settings.bert and BERT_CACHE}
    return {"projective": settings.projective} | {key: value for key, value in options.items() if value}
