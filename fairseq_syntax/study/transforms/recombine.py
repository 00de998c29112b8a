"""`recombine`: an index of the corpus's spans, from which training draws synthetic pairs in each epoch."""

from pathlib import Path

from fairseq_syntax.bitext.pairs import read_pairs
from fairseq_syntax.bitext.recombination import CONTROL_SUFFIX, INDEX_NAMES, parse_index_name
from fairseq_syntax.data.span_store import span_store_path, write_span_store
from fairseq_syntax.recipes.flags import FlagValues
from fairseq_syntax.runner.steps import Step, call, stage
from fairseq_syntax.study.stages.links import bitext_files
from fairseq_syntax.study.text_plan import steps_of
from fairseq_syntax.study.transform import Plan, Transform


class Recombine(Transform, key="recombine"):
    rank = 2
    is_flag = takes_parts = needs_links = needs_trees = True

    def __init__(self, value: object) -> None:
        super().__init__(value)
        self.role = "control" if str(value).endswith(CONTROL_SUFFIX) else "syntax"

    @classmethod
    def twin(cls, value: object) -> object:
        return str(value).removesuffix(CONTROL_SUFFIX) + CONTROL_SUFFIX

    def obstacle(self, settings: FlagValues) -> str | None:
        return None if self.value in INDEX_NAMES else f"recombine takes one of {', '.join(INDEX_NAMES)}"

    def before_training(self, plan: Plan) -> list[Step]:
        text, data_bin = plan.text(self.system), plan.data_bin(self.system)
        words, trees, links, rules = text.words, text.trees(), text.links(), text.tree_rules
        source, target = plan.data.subwords(self.system.variant)
        stage = call(
            index_spans,
            words.path,
            plan.data.langs,
            trees.path,
            links.path,
            (source.path, target.path),
            self.system.auto_schemes[0],
            span_store_path(data_bin.path, str(self.value)),
            rules and rules.path,
        )
        needs = steps_of(*filter(None, (words, trees, links, data_bin, source, target, rules)))
        title = f"index {data_bin.path} for {self.value} recombination"
        return [plan.data.make(f"{data_bin.path}.recombination.{self.value}", title, stage, needs).step]


@stage("bitext.index_spans")
def index_spans(
    words: Path,
    langs: tuple[str, str],
    trees: Path,
    links: Path,
    subwords: tuple[Path, Path],
    scheme: str,
    out: Path,
    order_rules: Path | None = None,
) -> None:
    pairs = read_pairs(bitext_files(words, langs, "train", trees, links))
    write_span_store(pairs, out, *parse_index_name(out.name), subwords, scheme, order_rules)
