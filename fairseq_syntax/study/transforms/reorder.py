"""`reorder`: the source in the target's word order, or that order as what a parser head learns."""

from dataclasses import replace
from pathlib import Path

from fairseq_syntax.bitext.pairs import read_pairs
from fairseq_syntax.bitext.reordered_corpus import write_reordered
from fairseq_syntax.bitext.reordering import ORDER_SCHEME, ReorderingRules, learn_rules
from fairseq_syntax.inference.transforms.reordering import Reordering
from fairseq_syntax.recipes.flags import FlagValues
from fairseq_syntax.recipes.schema import DEFAULT_PARSER
from fairseq_syntax.runner.steps import call, stage
from fairseq_syntax.storage import staged
from fairseq_syntax.study.data_plan import DataPlan
from fairseq_syntax.study.stages.links import bitext_files
from fairseq_syntax.study.text_plan import TEXT, steps_of
from fairseq_syntax.study.transform import Text, Transform


class Reorder(Transform, key="reorder"):
    rank = 1
    needs_links = needs_trees = True

    def __init__(self, value: object) -> None:
        super().__init__(value)
        self.is_signal = value == "signal"
        self.role = "control" if value == "shuffled" else "syntax"
        self.scheme = ORDER_SCHEME if self.is_signal else None

    @classmethod
    def twin(cls, value: object) -> object:
        return None if value == "signal" else "shuffled"

    def obstacle(self, settings: FlagValues) -> str | None:
        recipe = self.recipe
        assert recipe.corpus
        abilities = self.system.abilities
        source = self.system.flags.get("tree_source", "auto")
        if self.value not in ("source", "signal", "shuffled"):
            return "reorder takes one of source, signal, shuffled"
        if recipe.corpus.has_trees and recipe.corpus.valid and not recipe.corpus.valid.trees:
            return "reorder needs the validation set's trees too"
        if self.is_signal:
            if not abilities.has_head or abilities.reads_trees or abilities.needs_parser or source != "auto":
                return "reorder: signal is learnt by a parser head: use a joint model, with automatic trees"
            return None
        parser = recipe.all_parsers.get(self.system.parsers[0])
        if parser is None:
            return "translating reorders with a parser, so trees with the corpus are not enough: give one"
        if recipe.parser_segments and self.system.parsers != [DEFAULT_PARSER]:
            return "the outside parser finds the words, so it must give the trees for reordering too"
        if abilities.needs_parser or source in ("gold", "both"):
            return (
                "treebanks and pretrained parsers know the source's own word order, so they take no reorder"
            )
        return None

    def text(self, data: DataPlan, text: Text) -> Text:
        words, trees, links = inputs = text.words, text.trees(), text.links()
        folders = words.path, data.langs, trees.path, links.path
        control = self.value == "shuffled"
        name = ("reordering-shuffled" if control else "reordering") + text.label
        stage = call(learn, *folders, control, TEXT / f"{name}.json")
        rules = data.make(name, f"learn {name}", stage, steps_of(*inputs))
        name = f"reorder-{self.value}{text.label}"
        stage = call(reorder, *folders, rules.path, self.is_signal, TEXT / name)
        new = data.make(name, f"reorder the corpus: {self.value}", stage, steps_of(*inputs, rules))
        text = replace(text, changes=f"{text.changes}+reorder-{self.value}", learnt_trees=new)
        if self.is_signal:
            return replace(text, tree_rules=rules)
        return replace(
            text, words=new, trees=lambda: new, links=lambda: new, carried={**text.carried, Reordering: rules}
        )


@stage("bitext.learn_reordering")
def learn(words: Path, langs: tuple[str, str], trees: Path, links: Path, control: bool, out: Path) -> None:
    learn_rules(read_pairs(bitext_files(words, langs, "train", trees, links)), control).save(out)


@stage("bitext.reorder")
def reorder(
    words: Path, langs: tuple[str, str], trees: Path, links: Path, rules: Path, signal: bool, out: Path
) -> None:
    """One folder with the words, trees and links."""
    loaded = ReorderingRules.load(rules)
    with staged(out) as draft:
        for split in ("train", "valid"):
            pairs = read_pairs(bitext_files(words, langs, split, trees, links))
            write_reordered(pairs, loaded, bitext_files(draft, langs, split, draft, draft), as_signal=signal)
