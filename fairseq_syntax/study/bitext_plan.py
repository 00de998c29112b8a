"""The steps that align a system's corpus, reorder it, and index it for recombination."""

from collections.abc import Callable

from fairseq_syntax.bitext.reordering import ORDER_SCHEME
from fairseq_syntax.data.span_store import span_store_path
from fairseq_syntax.recipes.schema import DEFAULT_PARSER
from fairseq_syntax.runner.steps import Step, call
from fairseq_syntax.study.data_plan import TEXT, Artifact, DataPlan, steps_of
from fairseq_syntax.study.stages import bitext


class BitextPlan:
    """`corpus_trees` gives the folder of a variant's trees by a parser."""

    def __init__(self, data: DataPlan, corpus_trees: Callable[[str | None, str], Artifact]) -> None:
        self.data = data
        self.recipe = data.recipe
        self.corpus_trees = corpus_trees

    def data_bin(self, system: str) -> Artifact:
        reordered = self.reordered(system) if self.recipe.systems[system].reorders_source else None
        return self.data.data_bin(system, reordered)

    def rules(self, system: str) -> Artifact:
        words, trees, links = inputs = self._corpus(system)
        control = self.recipe.systems[system].reorder == "shuffled"
        name = self._label(system, "reordering-shuffled" if control else "reordering")
        out = TEXT / f"{name}.json"
        stage = call(
            bitext.learn_reordering, words.path, self.data.langs, trees.path, links.path, control, out
        )
        return self.data.make(name, f"learn {name}", stage, steps_of(*inputs))

    def reordered(self, system: str) -> Artifact:
        """The folder of the system's words, trees and links."""
        words, trees, links, rules = inputs = (*self._corpus(system), self.rules(system))
        kind = self.recipe.systems[system].reorder
        name = self._label(system, f"reorder-{kind}")
        stage = call(
            bitext.reorder,
            words.path,
            self.data.langs,
            trees.path,
            links.path,
            rules.path,
            kind == "signal",
            TEXT / name,
        )
        return self.data.make(name, f"reorder the corpus: {kind}", stage, steps_of(*inputs))

    def index(self, system: str, name: str) -> Step:
        settings = self.recipe.systems[system]
        words, trees, links = (
            (self.reordered(system),) * 3 if settings.reorders_source else self._corpus(system)
        )
        data_bin = self.data_bin(system)
        source, target = self.data.subwords(settings.variant)
        needs = [words, trees, links, data_bin, source, target]
        scheme = self.recipe.parser_settings(self.recipe.parsers_of(system)[0]).scheme
        order_rules = None
        if settings.reorder == "signal":
            needs.append(rules := self.rules(system))
            order_rules = rules.path
            scheme = ORDER_SCHEME
        stage = call(
            bitext.index_spans,
            words.path,
            self.data.langs,
            trees.path,
            links.path,
            (source.path, target.path),
            scheme,
            span_store_path(data_bin.path, name),
            order_rules,
        )
        title = f"index {data_bin.path} for {name} recombination"
        return self.data.make(f"{data_bin.path}.recombination.{name}", title, stage, steps_of(*needs)).step

    def _corpus(self, system: str) -> tuple[Artifact, Artifact, Artifact]:
        """The folders of its words, trees and links, in the source's own order."""
        variant = self.recipe.systems[system].variant
        trees = self.corpus_trees(variant, self.recipe.parsers_of(system)[0])
        return self.data.words(variant), trees, self._links(variant)

    def _links(self, variant: str | None) -> Artifact:
        words = self.data.words(variant)
        name = self.data.trees_label(variant, DEFAULT_PARSER).replace("trees", "links")
        parts = self.data.corpus.train
        if parts[0].links:
            stage = call(bitext.take_links, parts, self.data.segmenters, words.path, TEXT / name)
            return self.data.make(name, "read the word links", stage, [words.step])
        stage = call(bitext.align, words.path, self.data.langs, TEXT / name)
        return self.data.make(name, "align the corpus", stage, [words.step])

    def _label(self, system: str, stem: str) -> str:
        label = self.data.trees_label(self.recipe.systems[system].variant, self.recipe.parsers_of(system)[0])
        return label.replace("trees", stem, 1)
