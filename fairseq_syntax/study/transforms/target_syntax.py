"""`target_syntax`: the trees of the targets, whose classes the decoder learns beside the words."""

from dataclasses import replace
from pathlib import Path

from fairseq_syntax.data.tree_store import store_path
from fairseq_syntax.models.abilities import CONTROL_CLASSES
from fairseq_syntax.recipes.flags import FlagValues
from fairseq_syntax.recipes.transform import transform_keys
from fairseq_syntax.runner.steps import Step, call, stage
from fairseq_syntax.study.text_plan import SPLITS, steps_of
from fairseq_syntax.study.transform import Plan, Transform
from fairseq_syntax.text.lines import read_lines, zip_counted
from fairseq_syntax.text.subwords import load_subwords
from fairseq_syntax.trees.conll import read_trees
from fairseq_syntax.trees.layers import sentence_layers


class TargetSyntax(Transform, key="target_syntax"):
    """Its value names a parser of the target, and is the scheme of its trees in the data-bin."""

    rank = 2
    is_flag = takes_parts = True

    def __init__(self, value: object) -> None:
        super().__init__(value)
        self.role = "control" if value == CONTROL_CLASSES else "syntax"

    @classmethod
    def twin(cls, value: object) -> object:
        return CONTROL_CLASSES

    def obstacle(self, settings: FlagValues) -> str | None:
        if self.value == CONTROL_CLASSES:
            return None
        parser = self.recipe.parsers.get(str(self.value))
        if not parser or parser.side != "target" or self.recipe.has_phrases(parser.scheme):
            return "name a dependency parser among parsers that has side: target"
        if self.recipe.segmenters[1].is_raw:
            return "target_syntax works on words: give the target a segmenter"
        transforms = transform_keys(self.recipe, self.system)
        if others := [one.key for one in transforms if not (one.is_flag or one.is_for_all)]:
            return f"{others[0]} changes the pairs whose targets are parsed"
        return None

    def before_training(self, plan: Plan) -> list[Step]:
        if self.value == CONTROL_CLASSES:
            return []
        data, variant, name = plan.data, self.system.variant, str(self.value)
        trees, data_bin = plan.parsed_targets(variant, name), plan.data_bin(self.system)
        words, subwords = data.words(variant), data.subwords(variant)[1]
        stage = call(store_trees, trees.path, words.path, subwords.path, name, data.langs, data_bin.path)
        outputs = [store_path(data_bin.path, name, "auto", split) for split in SPLITS]
        title = f"add the target's trees to {data_bin.path}"
        needs = steps_of(trees, words, subwords, data_bin)
        return [data.add(Step(f"{data_bin.path}.{name}.target", title, stage, outputs, needs))]


@stage("target_syntax.store_trees")
def store_trees(
    trees: Path, words: Path, subwords: Path, scheme: str, langs: tuple[str, str], data_bin: Path
) -> None:
    """The parser saw the words without their joiners, so its trees take the corpus's words back."""
    from fairseq_syntax.data.binarize import binarize_trees  # It imports torch.

    model = load_subwords(subwords)
    for split in SPLITS:
        lines = map(str.split, read_lines(words / f"{split}.{langs[1]}"))
        parsed = zip_counted(lines, read_trees(trees / f"{split}.conllu"), "targets", "trees")
        sentences = ((replace(tree, words=line), model.split(line)) for line, tree in parsed)
        binarize_trees(data_bin, langs[::-1], scheme, "auto", split, sentence_layers(sentences))
