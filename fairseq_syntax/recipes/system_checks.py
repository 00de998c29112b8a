"""Refusing, before any work, a resolved system that would fail hours later or would not do as written."""

from argparse import Namespace
from collections.abc import Collection, Mapping
from importlib.util import find_spec
from itertools import takewhile

from fairseq_syntax.errors import how_to_install, nearest
from fairseq_syntax.evaluation.compounds import COMPOUND_ERROR
from fairseq_syntax.modules.flags import FlagError
from fairseq_syntax.parsers.abilities import parser_abilities
from fairseq_syntax.recipes.checking import MAX_TRAININGS, TOO_MANY, flag_key, flag_sections, parser_key
from fairseq_syntax.recipes.documents import Document, Key
from fairseq_syntax.recipes.flags import (
    PARSING,
    PHRASE_PARSING,
    TUNING,
    FlagValues,
    check_flags,
    register_all,
)
from fairseq_syntax.recipes.resolved import Resolved, ResolvedSystem
from fairseq_syntax.recipes.resolving import named_schemes
from fairseq_syntax.recipes.schema import DEFAULT_PARSER
from fairseq_syntax.recipes.sections import Parser
from fairseq_syntax.recipes.transform import TransformKey, all_transforms, transform_keys

_NOT_FOR_AN_LSTM = {"encoder": "pretrained_encoder", "target_syntax": "target_syntax"}  # Flags, by key.


def parser_flags(recipe: Resolved, parser: Parser) -> FlagValues:
    """What a parser's own flags are laid over."""
    return PHRASE_PARSING if recipe.has_phrases(parser.scheme) else PARSING


def check_comparisons(recipe: Resolved, document: Document, scorers: Collection[str] = ()) -> None:
    """The systems can be trained in their order, and compared fairly. `scorers` are the user's metrics."""
    for name, system in recipe.systems.items():
        _check_earlier_systems(recipe, system, document)
        if system.baseline and len(system.trials) > (allowed := len(recipe.systems[system.baseline].trials)):
            cause = f"{len(system.trials)} trials against {allowed} for {system.baseline}"
            raise document.error(("systems", name, "grid"), f"{cause}: give the baseline equal effort")
    for index, named in enumerate(recipe.comparisons):
        _check_comparison(recipe, index, document)
        if named.metric not in ("bleu", COMPOUND_ERROR, *scorers):
            cause = f"this takes bleu, {COMPOUND_ERROR} or a name that --segment-scorer gives"
            raise document.error(("comparisons", index, "metric"), cause)
    if recipe.training_count > MAX_TRAININGS:
        raise document.error(("systems",), TOO_MANY)


def _check_earlier_systems(recipe: Resolved, system: ResolvedSystem, document: Document) -> None:
    before = list(takewhile(system.name.__ne__, recipe.systems))
    for key, earlier in system.earlier_systems.items():
        place = "systems", system.name, key
        if earlier not in before:
            raise document.error(place, f"there is no other {earlier}{nearest(earlier, before)}")
        if recipe.systems[earlier].variant != system.variant:
            raise document.error(
                place, "both systems must have the same variant, and so the same dictionaries"
            )
        if system.is_tuned:
            raise document.error(
                place, "such a system is not tuned: set its own values, or grid_for: baseline"
            )
    if system.start_from:
        own, start = (
            {(one.key, one.value) for one in transform_keys(recipe, other) if one.extends_dictionary}
            for other in (system, recipe.systems[system.start_from])
        )
        if own != start:
            cause = f"this needs the same dictionaries, and so the same {min(own ^ start)[0]}"
            raise document.error(("systems", system.name, "start_from"), cause)


def _check_comparison(recipe: Resolved, index: int, document: Document) -> None:
    found = recipe.comparisons[index]
    tests = recipe.corpus.tests if recipe.corpus else {}
    test_names = (
        [*tests, "test"] if not tests or (recipe.corpus and "test" in recipe.corpus.hold_out) else [*tests]
    )
    for key, known in (("system", recipe.systems), ("against", recipe.systems), ("test_set", test_names)):
        if (value := getattr(found, key)) and value not in known:
            raise document.error(("comparisons", index, key), f"there is no {value}{nearest(value, known)}")
    if (found.against or recipe.systems[found.system].baseline) in (None, found.system):
        raise document.error(("comparisons", index), "name another system with against")
    test = tests.get(found.test_set or "")
    if found.metric == COMPOUND_ERROR and not (test and test.compounds):
        raise document.error(("comparisons", index, "metric"), "this needs a test_set that has compounds")


def check_flags_of(recipe: Resolved, document: Document) -> None:
    """This imports fairseq, whose own parser reads the flags."""
    register_all()
    if recipe.tensorboard and not (find_spec("tensorboard") or find_spec("tensorboardX")):
        raise document.error(("tensorboard",), f"this needs TensorBoard: {how_to_install('tensorboard')}")
    if recipe.encoder and not find_spec("transformers"):
        raise document.error(
            ("encoder",), f"this needs the transformers extra: {how_to_install('transformers')}"
        )
    for name, parser in recipe.own_parsers.items():
        _check_parser_flags(recipe, parser, parser_key(name), document)
    for name, system in recipe.systems.items():
        for setting, flag in _NOT_FOR_AN_LSTM.items():
            if system.abilities.is_lstm and system.flags.get(flag):
                raise document.error(("systems", name), f"{setting} needs a Transformer, and this is an LSTM")
        for point in _with_each_value(system):
            args = _parse(point.own_flags, point.flags, flag_sections(name), document)
            _check_checkpoints_kept(recipe, name, args, document)
            if getattr(args, "share_all_embeddings", False) and not _has_one_dictionary(recipe):
                key = flag_key("share_all_embeddings", flag_sections(name), document)
                cause = "this needs one dictionary for both sides: set joined_dictionary: true"
                raise document.error(key, cause)
            if system.match_parameters and not point.abilities.can_widen:
                cause = f"this widens a Transformer's feed-forward layers, and {args.arch} has none"
                raise document.error(("systems", name, "match_parameters"), cause)


def _has_one_dictionary(recipe: Resolved) -> bool:
    assert recipe.corpus
    files = [recipe.source.dictionary, recipe.target.dictionary]
    if data_bin := recipe.corpus.data_bin:
        files = [data_bin / f"dict.{lang}.txt" for lang in recipe.langs]
    source, target = files
    return source.read_bytes() == target.read_bytes() if source and target else recipe.joined_dictionary


def _check_parser_flags(recipe: Resolved, parser: Parser, key: Key, document: Document) -> None:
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


def _check_checkpoints_kept(recipe: Resolved, name: str, args: Namespace, document: Document) -> None:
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
        raise document.error(flag_key(too_few[0], flag_sections(name), document), cause)


def _with_each_value(system: ResolvedSystem) -> list[ResolvedSystem]:
    """The points of its grid that have each value once, not in every combination."""
    first = system.points[0].settings
    return [one for one in system.points if sum(one.settings[flag] != first[flag] for flag in first) <= 1]


def _parse(
    flags: Mapping[str, object], fixed: Mapping[str, object], sections: list[Key], document: Document
) -> Namespace:
    try:
        return check_flags(flags, fixed)
    except FlagError as error:
        raise document.error(flag_key(error.flag, sections, document), str(error)) from None


def check_trees_of(recipe: Resolved, document: Document) -> None:
    """Each system has the trees and the parser that it needs."""
    transforms = [one for system in recipe.systems.values() for one in transform_keys(recipe, system)]
    if (
        recipe.corpus
        and recipe.corpus.monolingual.source
        and not any(one.reads_source_text for one in transforms)
    ):
        keys = [key for key, kind in all_transforms().items() if kind.reads_source_text]
        remedy = f"add a system with {' or '.join(keys)}"
        raise document.error(("corpus", "monolingual", "source"), f"this text is for a student: {remedy}")
    for name, system in recipe.systems.items():
        if system.twin_of and recipe.systems[system.twin_of].role != "syntax":
            raise document.error(("systems", name, "twin_of"), f"{system.twin_of} uses no syntax")
        if system.twin_of and system.abilities.needs_parser:
            remedy = "use match_parameters, or tree_source: chain"
            raise document.error(("systems", name, "twin_of"), f"sawr and soft_heads have no twin: {remedy}")
        for point in _with_each_value(system):
            for one in transform_keys(recipe, point):
                if cause := _missing_for(one) or one.obstacle(point.settings):
                    sections = [*flag_sections(name), ("systems", name)]
                    raise document.error(flag_key(one.key, sections, document), cause)
            if system.role == "syntax":
                if cause := _missing_parser(recipe, point):
                    raise document.error(("systems", name), cause)
                _check_trees(recipe, point, document)


def _missing_for(transform: TransformKey) -> str | None:
    recipe, key = transform.recipe, transform.key
    corpus = recipe.corpus
    assert corpus
    is_raw = any(side.is_raw for side in recipe.segmenters)
    if corpus.data_bin or (is_raw and (transform.needs_links or transform.needs_trees)):
        return f"{key} works on words: give the corpus as text, with a segmenter for each side"
    if recipe.weights and not transform.takes_parts:
        return f"{key} would change only the own corpus, so it takes no extra part or monolingual target text"
    parser, *others = transform.system.parsers
    if transform.needs_trees and parser not in recipe.all_parsers and not corpus.has_trees:
        return f"{key} needs a parser, or trees with the corpus"
    if transform.system.parses_corpus and (
        others or recipe.has_phrases(recipe.parser_settings(parser).scheme)
    ):
        return f"{key} takes one parser, which must be a dependency parser"
    if transform.needs_links and not (corpus.train[0].links or find_spec("thot")):
        return f"aligning needs {how_to_install('sil-thot')}. Or give links with the corpus"
    return None


def _missing_parser(recipe: Resolved, system: ResolvedSystem) -> str | None:
    abilities = system.abilities
    if not (abilities.reads_trees or abilities.needs_parser):
        return None
    parser, *others = map(recipe.all_parsers.get, system.parsers)
    if parser is None:
        return "this system runs a parser, so trees with the corpus are not enough: give one"
    if others or recipe.has_phrases(parser.scheme):
        return "this system runs one parser, which must be a dependency parser"
    if recipe.segmenters[0].is_raw:
        return "this system reads words in translating, so source.segmenter cannot be none"
    if abilities.reads_trees and recipe.parser_segments and system.parsers != [DEFAULT_PARSER]:
        return "the outside parser finds the words, so it must give the trees that this system reads too"
    if abilities.needs_parser:
        register_all()
        offered = parser_abilities(str(parser.train.get("arch", PARSING["arch"])))
        if parser.bert or parser.is_outside or not (offered and offered.serves_translator):
            return (
                "sawr and soft_heads take a biaffine_parser without BERT: choose one of parsers with parser"
            )
    return None


def _check_trees(recipe: Resolved, system: ResolvedSystem, document: Document) -> None:
    if not system.abilities.needs_trees:
        return
    assert recipe.corpus
    key = ("systems", system.name)
    source = system.flags.get("tree_source", "auto")
    kinds = [kind for kind in ("auto", "gold") if source in (kind, "both")]
    if "auto" in kinds and not (system.parsers[0] in recipe.all_parsers or recipe.corpus.has_trees):
        raise document.error(key, "automatic trees need a parser, or trees with the corpus")
    if unknown := sorted(set(named_schemes(system.own_flags)) - {trees.scheme for trees in system.trees}):
        known = {*system.auto_schemes, *(bank.scheme for bank in recipe.treebanks.values())} - {unknown[0]}
        cause = f"there are no {source} trees of {unknown[0]}{nearest(unknown[0], known)}"
        raise document.error((*key, "schemes"), cause)
    if missing := sorted(set(kinds) - {trees.kind for trees in system.trees}):
        raise document.error(key, f"no {missing[0]} trees are left: see treebanks and this system's schemes")
