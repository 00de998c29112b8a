"""The steps that train, adapt and score a recipe's stand-alone parsers."""

from collections.abc import Sequence
from pathlib import Path

from fairseq_syntax.recipes.schema import DEFAULT_PARSER
from fairseq_syntax.recipes.system_checks import parser_flags
from fairseq_syntax.runner.scheduler import Run
from fairseq_syntax.runner.steps import Call, Step, call, log_path, step_name
from fairseq_syntax.study.data_plan import DataPlan
from fairseq_syntax.study.parser_inputs import BERT_CACHE, ParserInputs, parser_folder
from fairseq_syntax.study.records import MODEL, PARSER_SCORES, TRAINING, read_record
from fairseq_syntax.study.stages import adaptation, parsing
from fairseq_syntax.study.text_plan import Artifact, steps_of


def voters(method: str, number: int, member: int) -> list[tuple[int, int]]:
    """Each (round, member) whose trees teach `member` in round `number`. Member 0 is the main model."""
    if method == "self":
        return [(number - 1, 0)]
    if method == "i-tri":
        return [(number - 1, 0), (number - 2, 0) if number > 1 else (0, 1)]
    return [(number - 1, other) for other in range(3) if method == "v-tri" or other != member]


def last_round(scores: Sequence[float], rounds: int, patience: int) -> int:
    """The last round that the main model's validation `scores` so far, from round 0, call for."""
    best = max(range(len(scores)), key=scores.__getitem__, default=0)
    return min(rounds, best + patience)


class ParserPlan:
    def __init__(self, data: DataPlan) -> None:
        self.data = data
        self.settings = data.recipe.own_parsers
        self.inputs = ParserInputs(data)
        self.adapting = {name: parser.adapt for name, parser in self.settings.items() if parser.adapt}
        self.last_rounds = {
            name: last_round([], adapt.rounds, adapt.patience) for name, adapt in self.adapting.items()
        }

    def settle_rounds(self, run: Run, out: Path) -> None:
        """Train each adapting parser until it stops. Rounds that are sure to be needed run side by side."""
        # In the recipe's order, whatever the scores, so that shared steps keep their folders.
        for name in self.settings:
            if name in self.adapting:
                self._rounds(name)
            else:
                self.model(name)
        unsettled = list(self.adapting)
        while unsettled := [
            name for name in unsettled if self.last_rounds[name] < self.adapting[name].rounds
        ]:
            if not run([model.step for name in unsettled for model in self._rounds(name)]):
                return
            before = dict(self.last_rounds)
            for name in unsettled:
                scores = [
                    read_record(out / model.path / TRAINING)["valid_las"] for model in self._rounds(name)
                ]
                self.last_rounds[name] = last_round(
                    scores, self.adapting[name].rounds, self.adapting[name].patience
                )
            unsettled = [name for name in unsettled if self.last_rounds[name] != before[name]]

    def model(self, name: str) -> tuple[Path, list[Step]]:
        """Its model folder, and the steps that make it if it is not the user's."""
        settings = self.settings[name]
        folder = parser_folder(name)
        if settings.model:
            return settings.model, []
        if not settings.adapt:
            return folder / MODEL, [self._trained(name, folder, self.inputs.gold(name), 1, _title(name)).step]
        rounds = self._rounds(name)
        stage = call(
            adaptation.keep_best, [model.path for model in rounds], folder / MODEL, folder / TRAINING
        )
        step = model_step(
            folder, "pack", f"keep the best round of {_title(name)}", stage, TRAINING, steps_of(*rounds)
        )
        return folder / MODEL, [self.data.add(step)]

    def bert_cache(self, name: str) -> Path | None:
        return BERT_CACHE if self.settings[name].bert else None

    def _trained(self, name: str, folder: Path, data: Artifact, seed: int, title: str) -> Artifact:
        """`folder` comes to hold a model and its training's record."""
        settings = self.settings[name]
        pretrained, needs = self.inputs.flags(name)
        flags = parser_flags(self.data.recipe, settings) | settings.train | pretrained
        if seed > 1:
            flags["seed"] = seed
        checkpoints = self.inputs.train(folder, f"train {title}", data, flags, needs, cost=0.5)
        is_validated = bool(settings.calibrate or settings.adapt)
        bert = self.inputs.bert(name)
        stage = call(
            parsing.pack,
            checkpoints.path,
            log_path(checkpoints.step.name),
            self.data.recipe.words_of(settings.scheme),
            out=folder / MODEL,
            record=folder / TRAINING,
            data=data.path if is_validated else None,
            projective=settings.projective if is_validated else None,
            calibrated=settings.calibrate if is_validated else None,
            bert_cache=self.bert_cache(name),
            # A round's model is one of many, and only the best gets a copy of BERT.
            link=bool(settings.adapt) if bert else None,
        )
        needs = [checkpoints.step]
        if is_validated:
            needs.append(data.step)
        if bert:
            needs.append(bert.step)
        step = model_step(folder, "pack", f"pack {title}", stage, TRAINING, needs)
        if not settings.adapt:
            return Artifact(folder, self.data.add(step))
        key = stage.arguments | {"out": None, "record": None}
        return self.inputs.share(key, lambda: Artifact(folder, self.data.add(step)))

    def _rounds(self, name: str) -> list[Artifact]:
        return [self._member(name, number, 0) for number in range(self.last_rounds[name] + 1)]

    def _member(self, name: str, number: int, member: int) -> Artifact:
        return self.inputs.share(
            ["member", name, number, member], lambda: self._new_member(name, number, member)
        )

    def _new_member(self, name: str, number: int, member: int) -> Artifact:
        """Each is trained afresh, on the gold trees and those that the round before agreed on."""
        adapt = self.adapting[name]
        folder = _member_folder(name, number, member)
        title = _member_title(name, number, member)
        data = self.inputs.gold(name)
        if number:
            parses = [self._parsed_text(name, *voter) for voter in voters(adapt.method, number, member)]
            share = adapt.share if adapt.method == "self" else None
            stage = call(
                adaptation.select, data.path, [trees.path for trees in parses], share, folder / "data"
            )
            data = self.inputs.make(f"select trees for {title}", stage, steps_of(data, *parses))
        # i-tri's voters are each other's successors, so only their seeds can make them differ.
        seed = 2 + number if adapt.method == "i-tri" and number else 1 + member
        return self._trained(name, folder, data, seed, title)

    def _parsed_text(self, name: str, number: int, member: int) -> Artifact:
        settings = self.settings[name]
        model = self._member(name, number, member) / MODEL
        text = self.inputs.text(name) / "text.conllu"
        out = _member_folder(name, number, member) / "parsed.conllu"
        stage = call(
            adaptation.label,
            model.path,
            text.path,
            settings.projective,
            out,
            settings.confidence,
            self.bert_cache(name),
        )
        needs = [model.step, text.step, *self.inputs.features(name, [text])]
        return self.inputs.make(f"parse the text with {_member_title(name, number, member)}", stage, needs)

    def scores(self, name: str) -> None:
        settings = self.settings[name]
        model, needs = self.model(name)
        tests = self.data.treebank_files(settings.scheme, "test")
        needs = [*needs, *steps_of(*tests.values()), *self.inputs.features(name, list(tests.values()))]
        out = parser_folder(name) / PARSER_SCORES
        stage = call(
            parsing.evaluate,
            model,
            {bank: test.path for bank, test in tests.items()},
            settings.scheme,
            settings.projective,
            out,
            settings.confidence,
            self.bert_cache(name),
            training=None if settings.model else self.inputs.gold(name).path / "train.conllu",
        )
        # The key covers the training trees already, through the model.
        step = Step(step_name(out.parent, "test"), f"score {_title(name)}", stage, [out], needs, ["training"])
        self.data.add(step)


def model_step(
    folder: Path, action: str, title: str, stage: Call, record: str, needs: Sequence[Step]
) -> Step:
    """A step that writes a model folder and a `record` beside it. `calibrate` may change its settings."""
    outputs = [folder / MODEL, folder / record]
    editable = [folder / MODEL / "model.json"]
    return Step(
        step_name(folder, action), title, stage, outputs, needs, keep_outdated=True, editable=editable
    )


def _title(name: str) -> str:
    return "the parser" if name == DEFAULT_PARSER else f"parser {name}"


def _member_title(name: str, number: int, member: int) -> str:
    title = f"{_title(name)}, round {number}"
    return f"{title}, helper {member}" if member else title


def _member_folder(name: str, number: int, member: int) -> Path:
    return parser_folder(name) / f"round{number}" / f"member{member}"
