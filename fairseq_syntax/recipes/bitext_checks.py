"""What a system needs in order to be recombined or reordered."""

from importlib.util import find_spec

from fairseq_syntax.bitext.recombination import INDEX_NAMES
from fairseq_syntax.recipes.flags import FlagValues
from fairseq_syntax.recipes.schema import Recipe


def bitext_obstacle(recipe: Recipe, name: str, settings: FlagValues) -> str | None:
    corpus = recipe.corpus
    assert corpus
    recombine = recipe.flags_of(name, settings).get("recombine")
    if recombine and recombine not in INDEX_NAMES:
        return f"recombine takes one of {', '.join(INDEX_NAMES)}"
    if corpus.data_bin or recipe.source_text().is_raw or recipe.target.text().is_raw:
        return "recombine and reorder work on words: give the corpus as text, with a segmenter for each side"
    parser, *others = recipe.parsers_of(name)
    if parser not in recipe.all_parsers and not corpus.has_trees:
        return "recombine and reorder need a parser, or trees with the corpus"
    if others or recipe.has_phrases(recipe.parser_settings(parser).scheme):
        return "recombine and reorder take one parser, which must be a dependency parser"
    if not (corpus.train[0].links or find_spec("thot")):
        return "aligning needs the extra `align`: pip install sil-thot. Or give links with the corpus"
    return _reordering_obstacle(recipe, name, settings) if recipe.systems[name].reorder else None


def _reordering_obstacle(recipe: Recipe, name: str, settings: FlagValues) -> str | None:
    corpus = recipe.corpus
    assert corpus
    abilities = recipe.abilities_of(name, settings)
    source = recipe.flags_of(name, settings).get("tree_source", "auto")
    if corpus.has_trees and corpus.valid and not corpus.valid.trees:
        return "reorder needs the validation set's trees too"
    if recipe.systems[name].reorder == "signal":
        if not abilities.has_head or abilities.reads_trees or abilities.needs_parser or source != "auto":
            return "reorder: signal is learnt by a parser head: use a joint model, with automatic trees"
        return None
    parser = recipe.all_parsers.get(recipe.parsers_of(name)[0])
    if parser is None:
        return "translating reorders with a parser, so trees with the corpus are not enough: give one"
    if recipe.parser_segments and parser is not recipe.parser:
        return "the outside parser finds the words, so it must give the trees for reordering too"
    if abilities.needs_parser or source in ("gold", "both"):
        return "treebanks and pretrained parsers know the source's own word order, so they take no reorder"
    return None
