"""The steps that parse the corpus's target, for a system whose decoder writes its tree."""

from pathlib import Path

from fairseq_syntax.recipes.flags import FlagValues
from fairseq_syntax.runner.steps import call
from fairseq_syntax.study.data_plan import SPLITS, TEXT, Artifact, steps_of
from fairseq_syntax.study.parser_plan import ParserPlan
from fairseq_syntax.study.stages import parsing, target_trees
from fairseq_syntax.text.segmenters import Segmenter

_MAX_POSITIONS = 1024  # fairseq's default.


def bracketed_data_bin(parsers: ParserPlan, system: str, settings: FlagValues, parser: str) -> Artifact:
    data = parsers.data
    variant = data.recipe.systems[system].variant
    words = data.words(variant)
    trees = _target_trees(parsers, variant, parser)
    plain = data.data_bin(system)
    source, target = data.subwords(variant)
    limit = int(str(data.recipe.flags_of(system, settings).get("max_target_positions", _MAX_POSITIONS)))
    out = plain.path.with_name(f"{plain.path.name}+target-{parser}-{limit}")
    stage = call(
        target_trees.add_brackets,
        words.path,
        trees.path,
        plain.path,
        data.segmenters,
        (source.path, target.path),
        limit,
        out,
    )
    return data.make(out.name, f"make {out}", stage, steps_of(words, trees, plain, source, target))


def _target_trees(parsers: ParserPlan, variant: str | None, name: str) -> Artifact:
    data = parsers.data
    words = data.words(variant)
    lang = data.langs[1]
    label = data.trees_label(variant, name)
    if data.segmenters[1].tool == "reversible":
        out = words.path.with_name(f"{words.path.name}-without-joiners")
        stage = call(target_trees.remove_joiners, words.path, lang, out)
        words = data.make(out.name, "take the joiners off the target's words", stage, [words.step])
    if data.recipe.all_parsers[name].is_outside:
        texts: dict[str, Path] = {split: words.path / f"{split}.{lang}" for split in SPLITS}
        return data.outside_trees(name, label, "the target", texts, Segmenter(lang, "spaces"), words.step)
    model, needs = parsers.model(name)
    stage = call(
        parsing.parse_corpus,
        model,
        words.path,
        lang,
        projective=True,
        out=TEXT / label,
        bert_cache=parsers.bert_cache(name),
    )
    return data.make(label, "parse the target", stage, [*needs, words.step])
