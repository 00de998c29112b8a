"""What a parser of the target needs, and a system whose decoder writes its trees."""

from fairseq_syntax.recipes.documents import Document
from fairseq_syntax.recipes.flags import FlagValues
from fairseq_syntax.recipes.schema import Recipe


def check_target_parsers(recipe: Recipe, document: Document) -> None:
    if recipe.parser and recipe.parser.side == "target":
        raise document.error(("parser", "side"), "this one parses the source: put the target's in parsers")
    source_schemes = {parser.scheme for parser in recipe.all_parsers.values() if parser.side == "source"}
    for name, parser in recipe.parsers.items():
        if parser.side == "target" and parser.scheme in source_schemes:
            raise document.error(("parsers", name, "scheme"), "a parser of the source has it: choose another")


def target_tree_obstacle(recipe: Recipe, name: str, settings: FlagValues) -> str | None:
    system = recipe.systems[name]
    assert recipe.corpus
    start = recipe.systems[system.start_from] if system.start_from else system
    if start.target_tree != system.target_tree:
        return "start_from needs the same dictionaries, and so the same target_tree"
    if not system.target_tree:
        return None
    if recipe.corpus.data_bin or recipe.target.text().is_raw:
        return "target_tree works on words: give the corpus as text, with a segmenter for the target"
    if system.checkpoint or recipe.flags_of(name, settings).get("share_all_embeddings"):
        return (
            "target_tree extends the target's dictionary, so it takes no checkpoint or share_all_embeddings"
        )
    has_own_data = system.twin_of or system.distill_from or recipe.uses_links(name, settings)
    if has_own_data or recipe.abilities_of(name, settings).needs_trees:
        return "target_tree takes no trees of the source, recombine, reorder, twin_of or distill_from"
    return None
