"""A run's setup in words, as a paper must state it."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from fairseq_syntax.inference.folder import SIDES, ModelSettings, Side
from fairseq_syntax.recipes.resolved import Resolved
from fairseq_syntax.recipes.schema import DEFAULT_PARSER
from fairseq_syntax.report.tables import Entry, entries_of

_UNKNOWN = "not recorded"
_SHAPE = "encoder_layers", "decoder_layers", "encoder_embed_dim"


def describe_setup(
    recipe: Resolved, models: Sequence[Entry], parsers: Sequence[Entry], out: Path
) -> dict[str, str]:
    """`models` and `parsers` are those of `results.json`."""
    setup = {
        "Parser" if name == DEFAULT_PARSER else f"Parser {name}": _parser(recipe, name, parsers)
        for name, parser in recipe.all_parsers.items()
        if not (parser.is_outside and recipe.is_idle(name))
    }
    if recipe.corpus and recipe.corpus.has_trees:
        setup["Trees"] = "given with the corpus"
    if recipe.encoder:
        setup["Encoder"] = f"{recipe.encoder.name}, frozen, as a part of the input"
    if recipe.weights:
        setup["Further parts"] = ", ".join(
            f"{name} at weight {weight:g}" for name, weight in recipe.weights.items()
        )
    if recipe.start:
        setup["Start"] = "every system fine-tunes the model in the row `untouched`"
    for side in SIDES:
        setup[side.capitalize()] = _distinct(_text(out / model["model"], side) for model in models)
    for system in dict.fromkeys(model["system"] for model in models):
        own = entries_of(system, models)
        flags = recipe.systems[system].flags
        parts = [
            str(flags["arch"]),
            shape_in_words(flags),
            f"{_distinct(model['updates'] for model in own)} updates",
            f"beam {recipe.decoding.beam}",
            f"length penalty {_distinct(model['lenpen'] for model in own)}",
            "a second search without repeated trigrams for loops" if recipe.decoding.mend_loops else None,
        ]
        setup[f"System {system}"] = ", ".join(filter(None, parts))
    for key in ("versions", "hardware"):
        setup[key.capitalize()] = _distinct(model.get(key, _UNKNOWN) for model in models)
    setup["Command"] = "fairseq-syntax run DIR/recipe.yaml --out DIR"
    return {name: text for name, text in setup.items() if text}


def shape_in_words(flags: Mapping[str, object]) -> str | None:
    return "{} + {} layers, {} wide".format(*map(flags.get, _SHAPE)) if flags.keys() >= set(_SHAPE) else None


def _distinct(values: Iterable[object]) -> str:
    return "; ".join(dict.fromkeys(map(str, values)))


def _text(folder: Path, side: Side) -> str:
    settings = ModelSettings.load(folder)
    translation = settings.translation
    assert translation
    segmenter = settings.segmenter(side)
    by_parser = side == "source" and translation.outside and translation.outside.segments
    parts = [
        segmenter.lang,
        "words by the parser" if by_parser else f"segmenter {segmenter.tool}",
        "simplified" if segmenter.simplify else None,
        "lower case" if segmenter.lowercase else None,
        translation.source_subwords if side == "source" else translation.target_subwords,
        f"a dictionary of {len(settings.vocabulary(folder, side)):,}",
    ]
    return ", ".join(filter(None, parts))


def _parser(recipe: Resolved, name: str, parsers: Sequence[Entry]) -> str:
    parser = recipe.all_parsers[name]
    kind = (
        f"spaCy's {parser.spacy}" if parser.spacy else "an outside command" if parser.external else "our own"
    )
    scores = [
        f"{key.upper()} {found[key]:.1f} on {found['treebank']}"
        for entry in parsers
        if entry["parser"] == name
        for found in entry["parsing"]
        for key in ("uas", "las", "f1")
        if key in found
    ]
    return ", ".join([kind, f"scheme {parser.scheme}", *(scores or ["accuracy not measured"])])
