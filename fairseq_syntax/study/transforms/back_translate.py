"""Back-translation with a tag (Sennrich et al., 2016; Caswell et al., 2019), for every system of a run.

The run trains one reverse model on its real pairs. That translates the monolingual text of the target.
"""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from fairseq_syntax.inference.translator import Options
from fairseq_syntax.recipes.choices import Choices
from fairseq_syntax.recipes.flags import TRANSLATION, FlagValues, known_flags
from fairseq_syntax.recipes.resolved import ResolvedSystem
from fairseq_syntax.recipes.resolving import FAIR_BASELINE, parts_flag
from fairseq_syntax.recipes.schema import Recipe
from fairseq_syntax.recipes.sections import BACK_TRANSLATED
from fairseq_syntax.recipes.sizing import CorpusStatistics
from fairseq_syntax.recipes.transform import Work
from fairseq_syntax.runner.steps import Step, call, stage, step_name
from fairseq_syntax.storage import staged
from fairseq_syntax.study.records import MODEL
from fairseq_syntax.study.stages.bulk import fastest_translator
from fairseq_syntax.study.stages.corpus import clean_words, split_files
from fairseq_syntax.study.stages.outside import SHARD_LINES
from fairseq_syntax.study.text_plan import TEXT, Artifact, Part, steps_of
from fairseq_syntax.study.transform import Plan, Transform
from fairseq_syntax.text.lines import read_lines, write_lines
from fairseq_syntax.text.parallel import chunked
from fairseq_syntax.text.segmenters import Segmenter

_FOLDER = "reverse"
_BEAM, _LENPEN = 2, 1.5
_PARTS_OF_FAIRSEQ = "criterion", "optimizer", "lr_scheduler"
# The flags that start so serve syntax, or the systems' own use of the text.
_NOT_FOR_REVERSE = (
    "tree_source",
    "schemes",
    "methods",
    "recombine",
    "soft_heads",
    "copying",
    "tagged_parts",
    "target_syntax",
    "pretrained_encoder",
)


class BackTranslate(Transform, key="back_translate"):
    """Its value is the reverse model's length of training, as a share of a system's."""

    rank = 4
    role = "plain"
    takes_parts = is_for_all = True

    @classmethod
    def value_for_all(cls, recipe: Recipe, choices: Choices | None) -> object:
        if not (recipe.corpus and recipe.corpus.monolingual.target):
            return None
        return choices.real_share if choices else 1.0

    def obstacle(self, settings: FlagValues) -> str | None:
        if self.recipe.start or self.system.checkpoint:
            return (
                "a run that starts from a model trains no reverse model: translate the monolingual text with "
                "one of your own, and give those pairs as extra"
            )
        return None

    def work(self, corpus: CorpusStatistics, subwords: float) -> Work:
        return Work(trained=float(str(self.value)) * subwords, translated=corpus.parts[BACK_TRANSLATED])

    def parts(self, plan: Plan) -> dict[str, Part]:
        data, variant = plan.data, self.system.variant
        folder = Path(f"{_FOLDER}-{variant}" if variant else _FOLDER)
        model, text = self._reverse_model(plan, folder), data.monolingual("target")
        shards = folder / "translations"
        translating = call(translate, model.path, text.path / f"train.{data.langs[1]}", shards)
        title = "back-translate the monolingual text"
        translated = data.add(
            Step(step_name(shards), title, translating, [shards], steps_of(model, text), resumable=True)
        )
        label = f".{BACK_TRANSLATED}" + (f".{variant}" if variant else "")
        stage = call(
            make_pairs, shards, text.path, data.segmenters, data.corpus.max_words, TEXT / f"words{label}"
        )
        pairs = data.make(f"words{label}", "make the back-translated pairs", stage, [translated, text.step])
        return {BACK_TRANSLATED: Part(pairs, label, "the back-translated text")}

    def _reverse_model(self, plan: Plan, folder: Path) -> Artifact:
        data, variant = plan.data, self.system.variant
        peers = [system for system in self.recipe.systems.values() if system.variant == variant]
        system = next((system for system in peers if system.role == "plain"), peers[0]).trials[0]
        data_bin = data.data_bin(system)
        needs = [data.add_part(data_bin, variant, *named) for named in data.extra_parts.items()]
        flags = self._reverse_flags(system)
        training = plan.trainings.step(folder, "the reverse model", data_bin, flags, 1, needs)
        training.group = str(folder)
        subwords = data.subwords(variant)[::-1]
        paths = subwords[0].path, subwords[1].path
        stage = call(pack, training.outputs[0], data_bin.path, data.segmenters[::-1], paths, folder / MODEL)
        needs = [data.add(training), *steps_of(data_bin, *subwords)]
        return data.make(step_name(folder, "pack"), "pack the reverse model", stage, needs)

    def _reverse_flags(self, system: ResolvedSystem) -> FlagValues:
        flags = {flag: value for flag, value in system.flags.items() if not flag.startswith(_NOT_FOR_REVERSE)}
        if system.role != "plain":
            chosen = {part: flags[part] for part in _PARTS_OF_FAIRSEQ if part in flags}
            known = known_flags(TRANSLATION | chosen | {"arch": FAIR_BASELINE})
            flags = {flag: value for flag, value in flags.items() if flag in known} | {"arch": FAIR_BASELINE}
        flags["target_lang"], flags["source_lang"] = self.recipe.langs
        real = {name: weight for name, weight in self.recipe.weights.items() if name != BACK_TRANSLATED}
        flags["parts"] = parts_flag(real)
        # The guidance keeps the first length, so training the systems further leaves their data as it is.
        if flags.get("max_update") and flags.get("guided_alignment_decay"):
            flags["max_update"] = flags["guided_alignment_decay"]
        for flag in ("max_update", "guided_alignment_decay", "warmup_updates", "total_num_update"):
            if flags.get(flag):
                flags[flag] = max(1, round(float(str(self.value)) * int(str(flags[flag]))))
        return {
            flag: value for flag, value in flags.items() if real or flag not in ("parts", "final_updates")
        }


@stage("back_translation.pack")
def pack(
    checkpoints: Path,
    data_bin: Path,
    segmenters: tuple[Segmenter, Segmenter],
    subwords: tuple[Path, Path],
    out: Path,
) -> None:
    # These import torch, which a run that only makes its data does without.
    from fairseq_syntax.inference.pack import pack_translator
    from fairseq_syntax.study.checkpoints import saved_checkpoints

    pack_translator(
        [saved_checkpoints(checkpoints).popitem()[1]], data_bin, segmenters, subwords, out, _BEAM, _LENPEN
    )


@stage("back_translation.translate")
def translate(model: Path, words: Path, out: Path) -> None:
    """Into shards of words, going on after any that an earlier try left."""
    done = len(list(out.glob("*.txt")))
    lines = islice(enumerate(read_lines(words), 1), done * SHARD_LINES, None)
    with fastest_translator(model) as translator:

        def translations(shard: list[tuple[int, str]]) -> Iterator[str]:
            prepared = translator.reader.prepare(shard, segmented=True)
            for parts in translator.search_lines(prepared, Options(), mend_loops=True):
                subwords = [subword for beam in parts for subword in beam[0].subwords]
                yield " ".join(translator.target_subwords.decode(subwords))

        for number, shard in enumerate(chunked(lines, SHARD_LINES), done):
            write_lines(out / f"{number:06}.txt", translations(shard))


@stage("back_translation.make_pairs")
def make_pairs(
    shards: Path, text: Path, segmenters: tuple[Segmenter, Segmenter], max_words: int, out: Path
) -> None:
    langs = segmenters[0].lang, segmenters[1].lang
    with staged(out) as draft:
        sources = draft.with_name("sources")
        write_lines(sources, chain.from_iterable(map(read_lines, sorted(shards.glob("*.txt")))))
        files = split_files(text, "train", langs)._replace(source=sources)
        clean_words(
            files, draft, "train", langs, max_words, any(side.is_raw for side in segmenters), BACK_TRANSLATED
        )
