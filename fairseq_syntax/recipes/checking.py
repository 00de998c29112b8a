"""Refusing, before any work, what a run would refuse hours later or would not do as written."""

from argparse import Namespace
from collections.abc import Iterator, Mapping
from importlib.util import find_spec

from fairseq_syntax.errors import InputError, how_to_install, nearest
from fairseq_syntax.evaluation.compounds import COMPOUND_ERROR
from fairseq_syntax.modules.flags import FlagError
from fairseq_syntax.parsers.abilities import parser_abilities
from fairseq_syntax.recipes.documents import Document, Key
from fairseq_syntax.recipes.flags import PARSING, PHRASE_PARSING, TRANSLATION, TUNING, FlagValues, check_flags
from fairseq_syntax.recipes.schema import DEFAULT_PARSER, FORMAT_VERSION, Recipe
from fairseq_syntax.recipes.sections import Parser
from fairseq_syntax.recipes.transform import TransformKey
from fairseq_syntax.text.subwords import subword_tool

MAX_TRAININGS = 1000


def parser_flags(recipe: Recipe, parser: Parser) -> FlagValues:
    """What a parser's own flags are laid over."""
    return PHRASE_PARSING if recipe.has_phrases(parser.scheme) else PARSING


def check_recipe(recipe: Recipe, document: Document) -> None:
    """What no single section can tell."""
    if not (recipe.systems or recipe.own_parsers):
        raise document.error((), "there is nothing to train: give systems or a parser")
    if recipe.systems and not recipe.corpus:
        raise document.error(("corpus",), "this key is required to train systems")
    if not recipe.is_sized:
        _check_nothing_to_choose(recipe, document)
    if recipe.source.lang == recipe.target.lang:
        raise document.error(
            ("target", "lang"), "the codes name the files, so it must differ from the source's"
        )
    _check_text_settings(recipe, document)
    if len(set(recipe.seeds)) < len(recipe.seeds):
        raise document.error(("seeds",), "a seed is given twice")
    for name, bank in recipe.treebanks.items():
        if recipe.has_phrases(bank.scheme) and bank.format != "brackets":
            cause = f"scheme {bank.scheme} has brackets too: give each format a scheme of its own"
            raise document.error(("treebanks", name), cause)
    for name, parser in recipe.own_parsers.items():
        _check_parser_data(recipe, parser, _parser_key(name), document)
    for name in recipe.systems:
        _check_system_names(recipe, name, document)
    _check_target_parsers(recipe, document)
    for name in recipe.systems:
        _check_start(recipe, name, document)
        baseline = recipe.baseline_of(name)
        if baseline and recipe.trial_count(name) > recipe.trial_count(baseline):
            cause = f"{recipe.trial_count(name)} trials against {recipe.trial_count(baseline)} for {baseline}"
            raise document.error(("systems", name, "grid"), f"{cause}: give the baseline equal effort")
    for index in range(len(recipe.comparisons)):
        _check_comparison(recipe, index, document)
    if recipe.training_count > MAX_TRAININGS:
        raise document.error(("systems",), f"a recipe is limited to {MAX_TRAININGS} trainings")


def _check_nothing_to_choose(recipe: Recipe, document: Document) -> None:
    advice = f"or set format_version: {FORMAT_VERSION} to have that chosen"
    if recipe.hours:
        cause = f"the recipe sets its own batch and length: remove this, {advice}"
        raise document.error(("hours",), cause)
    if corpus := recipe.corpus:
        if not (corpus.valid or "valid" in corpus.hold_out):
            raise document.error(("corpus",), f"give either valid or hold_out.valid, {advice}")
        if not (corpus.tests or "test" in corpus.hold_out):
            raise document.error(("corpus",), f"give tests or hold_out.test, {advice}")


def _check_comparison(recipe: Recipe, index: int, document: Document) -> None:
    found = recipe.comparisons[index]
    tests = recipe.corpus.tests if recipe.corpus else {}
    test_names = (
        [*tests, "test"] if not tests or (recipe.corpus and "test" in recipe.corpus.hold_out) else [*tests]
    )
    for key, known in (("system", recipe.systems), ("against", recipe.systems), ("test_set", test_names)):
        if (value := getattr(found, key)) and value not in known:
            raise document.error(("comparisons", index, key), f"there is no {value}{nearest(value, known)}")
    if (found.against or recipe.baseline_of(found.system)) in (None, found.system):
        raise document.error(("comparisons", index), "name another system with against")
    test = tests.get(found.test_set or "")
    if found.metric == COMPOUND_ERROR and not (test and test.compounds):
        raise document.error(("comparisons", index, "metric"), "this needs a test_set that has compounds")


def _check_text_settings(recipe: Recipe, document: Document) -> None:
    data_bin = recipe.corpus and recipe.corpus.data_bin
    for key, side, text in (
        ("source", recipe.source, recipe.source_text),
        ("target", recipe.target, recipe.target.text),
    ):
        try:
            is_raw = text().is_raw
        except InputError:
            cause = (
                f"{side.lang} is written without spaces, and no segmenter for it is built in. For segmented "
                f"text set {key}.segmenter: spaces. For raw text set {key}.segmenter: none and "
                f"{key}.subwords: sentencepiece"
            )
            raise document.error((key,), cause) from None
        tool = subword_tool(side.subword_model) if side.subword_model else side.subwords
        if is_raw and tool != "sentencepiece":
            raise document.error(
                (key, "segmenter"), f"none needs {key}.subwords: sentencepiece, or such a subword_model"
            )
        if (data_bin or side.dictionary) and not side.subword_model:
            raise document.error((key,), "give the subword_model that the dictionary was made with")
        if data_bin and side.dictionary:
            raise document.error((key, "dictionary"), "the data_bin has its own")
    if bool(recipe.source.dictionary) != bool(recipe.target.dictionary):
        raise document.error(("target", "dictionary"), "give a dictionary for both sides, or for neither")
    for name, variant in recipe.variants.items():
        if (variant.source_subwords or variant.source_subword_size) and recipe.source.subword_model:
            raise document.error(
                ("variants", name), "source.subword_model is given, so no subwords are learnt"
            )
    if recipe.joined_dictionary and not (recipe.source.subword_model or recipe.target.subword_model):
        for key in ("subwords", "subword_size"):
            if key in recipe.target.model_fields_set and getattr(recipe.target, key) != getattr(
                recipe.source, key
            ):
                cause = "with joined_dictionary one subword model serves both sides: give them the same value"
                raise document.error(("target", key), cause)


def _parser_key(name: str) -> Key:
    return (name,) if name == DEFAULT_PARSER else ("parsers", name)


def _flag_sections(system: str) -> list[Key]:
    return [("systems", system, "grid"), ("systems", system), ("grid",), ("train",)]


def _check_parser_data(recipe: Recipe, parser: Parser, key: Key, document: Document) -> None:
    for_dependencies = [name for name in ("adapt", "calibrate", "confidence") if getattr(parser, name)]
    if for_dependencies and recipe.has_phrases(parser.scheme):
        raise document.error((*key, for_dependencies[0]), "this is for dependency parsers alone")
    banks = [bank for bank in recipe.treebanks.values() if bank.scheme == parser.scheme]
    can_train = all(any(bank.has(split) for bank in banks) for split in ("train", "valid"))
    if not (parser.model or can_train):
        cause = f"treebanks of scheme {parser.scheme} must give train, and valid or hold_out.valid"
        raise document.error(key, cause)
    if (parser.adapt or parser.tune_bert is not None) and not (parser.text or recipe.corpus):
        raise document.error(key, "adapt and tune_bert need unlabelled text: give text or a corpus")


def _check_system_names(recipe: Recipe, name: str, document: Document) -> None:
    system = recipe.systems[name]

    def require(key: str, value: str | None, known: list[str]) -> None:
        if value and value not in known:
            raise document.error(("systems", name, key), f"there is no other {value}{nearest(value, known)}")

    require("variant", system.variant, list(recipe.variants))
    require("match_parameters", system.match_parameters, [other for other in recipe.systems if other != name])
    require("twin_of", system.twin_of, [other for other in recipe.systems if other != name])
    of_target = [other for other, parser in recipe.parsers.items() if parser.side == "target"]
    for parser in system.parser or ():
        require("parser", parser, [other for other in recipe.all_parsers if other not in of_target])
    schemes = [recipe.all_parsers[parser].scheme for parser in system.parser or ()]
    if len(set(schemes)) < len(schemes):
        raise document.error(("systems", name, "parser"), "a system's parsers must differ in scheme")
    if any("arch" not in recipe.flags_of(name, settings) for settings in _grid_values(recipe, name)):
        key = _key_of("arch", _flag_sections(name), document)
        raise document.error(key, "name an architecture, such as transformer, or leave the key out")
    for own_key, earlier in _earlier_systems(recipe, name).items():
        require(own_key, earlier, recipe.systems_before(name))


def _check_target_parsers(recipe: Recipe, document: Document) -> None:
    if recipe.parser and recipe.parser.side == "target":
        raise document.error(("parser", "side"), "this one parses the source: put the target's in parsers")
    source_schemes = {parser.scheme for parser in recipe.all_parsers.values() if parser.side == "source"}
    for name, parser in recipe.parsers.items():
        if parser.side == "target" and parser.scheme in source_schemes:
            raise document.error(("parsers", name, "scheme"), "a parser of the source has it: choose another")


def _earlier_systems(recipe: Recipe, name: str) -> dict[str, str | None]:
    """Those whose models it needs, by the key that names them."""
    found = {one.key: one.earlier_system for one in recipe.transforms_of(name)}
    return found | {"start_from": recipe.systems[name].start_from}


def _check_start(recipe: Recipe, name: str, document: Document) -> None:
    system = recipe.systems[name]
    assert recipe.corpus
    if system.checkpoint and not (recipe.corpus.data_bin or recipe.source.dictionary):
        cause = "its embeddings fit only its own dictionaries: give its data_bin, or each side's dictionary"
        raise document.error(("systems", name, "checkpoint"), cause)
    if system.start_from and system.checkpoint:
        raise document.error(("systems", name, "start_from"), "give this or checkpoint, not both")
    for key, earlier in _earlier_systems(recipe, name).items():
        if earlier and recipe.systems[earlier].variant != system.variant:
            cause = "both systems must have the same variant, and so the same dictionaries"
            raise document.error(("systems", name, key), cause)
        if earlier and recipe.trial_count(name) > 1:
            cause = "such a system is not tuned: set its own values, or grid_for: baseline"
            raise document.error(("systems", name, key), cause)
    if system.start_from:
        own, start = (
            {(one.key, one.value) for one in recipe.transforms_of(other) if one.extends_dictionary}
            for other in (name, system.start_from)
        )
        if own != start:
            cause = f"this needs the same dictionaries, and so the same {min(own ^ start)[0]}"
            raise document.error(("systems", name, "start_from"), cause)


def check_flags_of(recipe: Recipe, document: Document) -> None:
    """This imports fairseq, whose own parser reads the flags."""
    if recipe.tensorboard and not (find_spec("tensorboard") or find_spec("tensorboardX")):
        raise document.error(("tensorboard",), f"this needs TensorBoard: {how_to_install('tensorboard')}")
    for name, parser in recipe.own_parsers.items():
        _check_parser_flags(recipe, parser, _parser_key(name), document)
    for name, system in recipe.systems.items():
        for settings in _grid_values(recipe, name):
            flags = recipe.flags_of(name, settings)
            args = _parse(flags, TRANSLATION, _flag_sections(name), document)
            _check_checkpoints_kept(recipe, name, args, document)
            if getattr(args, "share_all_embeddings", False) and not _has_one_dictionary(recipe):
                key = _key_of("share_all_embeddings", _flag_sections(name), document)
                raise document.error(
                    key, "this needs one dictionary for both sides: set joined_dictionary: true"
                )
            if system.match_parameters and not recipe.abilities_of(name, settings).can_widen:
                cause = f"this widens a Transformer's feed-forward layers, and {args.arch} has none"
                raise document.error(("systems", name, "match_parameters"), cause)


def _has_one_dictionary(recipe: Recipe) -> bool:
    assert recipe.corpus
    files = [recipe.source.dictionary, recipe.target.dictionary]
    if data_bin := recipe.corpus.data_bin:
        files = [data_bin / f"dict.{side.lang}.txt" for side in (recipe.source, recipe.target)]
    source, target = files
    return source.read_bytes() == target.read_bytes() if source and target else recipe.joined_dictionary


def _check_parser_flags(recipe: Recipe, parser: Parser, key: Key, document: Document) -> None:
    if not parser.model:
        fixed = parser_flags(recipe, parser)
        arch = str(parser.train.get("arch", fixed["arch"]))
        abilities = parser_abilities(arch)
        if abilities and abilities.task != fixed["task"]:
            cause = f"{arch} cannot learn from the format of the treebanks of scheme {parser.scheme}"
            raise document.error((*key, "train", "arch"), cause)
        _parse(parser.train, fixed, [(*key, "train")], document)
        if abilities and parser.confidence == "marginal" and not abilities.marginals:
            raise document.error((*key, "confidence"), f"{arch} has no marginal confidence")
    if parser.tune_bert is not None:
        _parse(parser.tune_bert, TUNING, [(*key, "tune_bert")], document)
    if parser.bert and not find_spec("transformers"):
        raise document.error(
            (*key, "bert"), f"this needs the transformers extra: {how_to_install('transformers')}"
        )


def _check_checkpoints_kept(recipe: Recipe, name: str, args: Namespace, document: Document) -> None:
    """Unless the recipe asks for a number, whatever checkpoints there are get averaged."""
    needed = recipe.decoding.checkpoints_needed
    if not recipe.decoding.model_fields_set & {"average", "stops"}:
        return
    too_few = [
        flag for flag in ("keep_last_epochs", "keep_interval_updates") if 0 < getattr(args, flag) < needed
    ]
    if args.no_epoch_checkpoints and not args.save_interval_updates and needed > 1:
        too_few.append("no_epoch_checkpoints")
    if too_few:
        cause = (
            f"decoding.average and decoding.stops need the last {needed} checkpoints, and this keeps fewer"
        )
        raise document.error(_key_of(too_few[0], _flag_sections(name), document), cause)


def _grid_values(recipe: Recipe, name: str) -> Iterator[FlagValues]:
    """Each value that a grid may give the system once, not in every combination."""
    system = recipe.systems[name]
    grid = {flag: values for flag, values in recipe.grid.items() if flag not in system.flags} | system.grid
    first = {flag: values[0] for flag, values in grid.items()}
    yield first
    yield from (first | {flag: value} for flag, values in grid.items() for value in values[1:])


def _parse(
    flags: Mapping[str, object], fixed: Mapping[str, object], sections: list[Key], document: Document
) -> Namespace:
    try:
        return check_flags(flags, fixed)
    except FlagError as error:
        raise document.error(_key_of(error.flag, sections, document), str(error)) from None


def _key_of(flag: str, sections: list[Key], document: Document) -> Key:
    """Where `flag` was written, in the first of `sections` that has it."""
    for section in sections:
        for name in document.at(section):
            if name.lstrip("-").replace("-", "_") == flag:
                return (*section, name)
    return sections[-1]


def check_trees_of(recipe: Recipe, document: Document) -> None:
    """Each system has the trees and the parser that it needs."""
    for name, system in recipe.systems.items():
        if system.twin_of and recipe.role_of(system.twin_of) != "syntax":
            raise document.error(("systems", name, "twin_of"), f"{system.twin_of} uses no syntax")
        if system.twin_of and recipe.abilities_of(name).needs_parser:
            remedy = "use match_parameters, or tree_source: chain"
            raise document.error(("systems", name, "twin_of"), f"sawr and soft_heads have no twin: {remedy}")
        for settings in _grid_values(recipe, name):
            for one in recipe.transforms_of(name, settings):
                if cause := _missing_for(one) or one.obstacle(settings):
                    raise document.error(
                        _key_of(one.key, [*_flag_sections(name), ("systems", name)], document), cause
                    )
            if recipe.role_of(name) == "syntax":
                if cause := _missing_parser(recipe, name, settings):
                    raise document.error(("systems", name), cause)
                _check_trees(recipe, name, settings, document)


def _missing_for(transform: TransformKey) -> str | None:
    recipe, key = transform.recipe, transform.key
    corpus = recipe.corpus
    assert corpus
    is_raw = recipe.source_text().is_raw or recipe.target.text().is_raw
    if corpus.data_bin or (is_raw and (transform.needs_links or transform.needs_trees)):
        return f"{key} works on words: give the corpus as text, with a segmenter for each side"
    parser, *others = recipe.parsers_of(transform.system)
    if transform.needs_trees and parser not in recipe.all_parsers and not corpus.has_trees:
        return f"{key} needs a parser, or trees with the corpus"
    if recipe.parses_corpus(transform.system) and (
        others or recipe.has_phrases(recipe.parser_settings(parser).scheme)
    ):
        return f"{key} takes one parser, which must be a dependency parser"
    if transform.needs_links and not (corpus.train[0].links or find_spec("thot")):
        return f"aligning needs {how_to_install('sil-thot')}. Or give links with the corpus"
    return None


def _missing_parser(recipe: Recipe, name: str, settings: FlagValues) -> str | None:
    abilities = recipe.abilities_of(name, settings)
    if not (abilities.reads_trees or abilities.needs_parser):
        return None
    parser, *others = map(recipe.all_parsers.get, recipe.parsers_of(name))
    if parser is None:
        return "this system runs a parser, so trees with the corpus are not enough: give one"
    if others or recipe.has_phrases(parser.scheme):
        return "this system runs one parser, which must be a dependency parser"
    if recipe.source_text().is_raw:
        return "this system reads words in translating, so source.segmenter cannot be none"
    if abilities.reads_trees and recipe.parser_segments and parser is not recipe.parser:
        return "the outside parser finds the words, so it must give the trees that this system reads too"
    if abilities.needs_parser:
        offered = parser_abilities(str(parser.train.get("arch", PARSING["arch"])))
        if parser.bert or parser.is_outside or not (offered and offered.serves_translator):
            return (
                "sawr and soft_heads take a biaffine_parser without BERT: choose one of parsers with parser"
            )
    return None


def _check_trees(recipe: Recipe, name: str, settings: FlagValues, document: Document) -> None:
    if not recipe.abilities_of(name, settings).needs_trees:
        return
    assert recipe.corpus
    key = ("systems", name)
    source = recipe.flags_of(name, settings).get("tree_source", "auto")
    kinds = [kind for kind in ("auto", "gold") if source in (kind, "both")]
    has_parser = recipe.parsers_of(name)[0] in recipe.all_parsers
    if "auto" in kinds and not (has_parser or recipe.corpus.has_trees):
        raise document.error(key, "automatic trees need a parser, or trees with the corpus")
    known = {trees.scheme for trees in recipe.trees_of(name, settings | {"schemes": None})}
    if unknown := sorted(set(recipe.schemes_of(name, settings)) - known):
        cause = f"there are no {source} trees of {unknown[0]}{nearest(unknown[0], known)}"
        raise document.error((*key, "schemes"), cause)
    if missing := sorted(set(kinds) - {trees.kind for trees in recipe.trees_of(name, settings)}):
        raise document.error(key, f"no {missing[0]} trees are left: see treebanks and this system's schemes")
