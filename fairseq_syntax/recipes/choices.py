"""Resolving a recipe: what was chosen for it, laid under all that it sets itself."""

from contextlib import suppress

from pydantic import BaseModel

from fairseq_syntax.models.abilities import model_class
from fairseq_syntax.modules.flags import FlagError
from fairseq_syntax.recipes import sizing
from fairseq_syntax.recipes.flags import PARSING, TRANSLATION, FlagValues, known_flags, parse_flags
from fairseq_syntax.recipes.schema import Recipe
from fairseq_syntax.recipes.sections import Language, Parser, System
from fairseq_syntax.recipes.sizing import CorpusStatistics, Size
from fairseq_syntax.text.segmenters import SegmenterName
from fairseq_syntax.trees.control_trees import CONTROLS

# The architectures that name no size of their own.
_UNSIZED = {"transformer", "transformer_syntax", "transformer_share_equal", "transformer_stack_hidden"}
_PARTS = "arch", "criterion", "optimizer", "lr_scheduler"  # Each brings flags of its own.
# For a model whose width and placing of norms are not the rule's, and for one that is trained already.
_CAUTIOUS_RATE, _FINE_TUNING_RATE = 0.001, 0.0003
_WEIGHT = "parser_loss_weight"
_LIGHTER = 10


class Choices(BaseModel):
    """All that the rule chose, whether or not the recipe overrides it."""

    hold_out: dict[str, int]
    target_is_tokenized: bool
    merges: int
    characters: tuple[int, int]
    shape: FlagValues
    training: FlagValues
    parser: FlagValues
    decoding: dict[str, object]
    # The flags are those of one process, and any number of GPUs that divides `update_freq` can share them.
    shares_gpus: bool = False


def choose(
    recipe: Recipe,
    corpus: CorpusStatistics,
    size: Size,
    on_gpu: bool,
    updates: int,
    gpu_batches: int | None = None,
) -> Choices:
    """`gpu_batches` is the number of batches in an update, where that follows from this machine's GPUs."""
    assert recipe.corpus
    if gpu_batches:
        batch = sizing.batch_flags(corpus, 1, on_gpu, {"update_freq": gpu_batches})
    else:
        batch = sizing.batch_flags(corpus, recipe.processes, on_gpu, recipe.train)
    training = sizing.training_flags(sizing.width_of(size, recipe.train), updates)
    training["dropout"] = sizing.dropout(corpus, on_gpu)
    return Choices(
        hold_out=sizing.held_out_pairs(corpus.pairs, bool(recipe.corpus.tests)),
        target_is_tokenized=corpus.is_tokenized,
        merges=sizing.merges(corpus, size),
        characters=corpus.characters,
        shape=sizing.shape_flags(size, recipe.train),
        training=training | batch,
        parser=sizing.parser_flags(corpus),
        decoding=sizing.DECODING,
        shares_gpus=bool(gpu_batches),
    )


def resolve(recipe: Recipe, choices: Choices) -> Recipe:
    """`recipe` with nothing left open. It reads no file and times nothing."""
    source, target = choices.characters
    if recipe.joined_dictionary:
        source = target = source + target
    target_side = _with_subword_size(recipe.target, choices.merges, target)
    if not target_side.segmenter:
        target_side = target_side.model_copy(update={"segmenter": _target_segmenter(recipe, choices)})
    source_side = _with_subword_size(recipe.source, choices.merges, source)
    if _may_take_rjieba(recipe):
        source_side = source_side.model_copy(update={"segmenter": "rjieba"})
    unset = {
        key: value for key, value in choices.decoding.items() if key not in recipe.decoding.model_fields_set
    }
    resolved = recipe.with_held_out(choices.hold_out).model_copy(
        update={
            "source": source_side,
            "target": target_side,
            "parser": recipe.parser and _with_training(recipe, recipe.parser, choices),
            "parsers": {name: _with_training(recipe, one, choices) for name, one in recipe.parsers.items()},
            "decoding": recipe.decoding.model_copy(update=unset),
            "processes": 1 if choices.shares_gpus else recipe.processes,
        }
    )
    resolved = resolved.with_chosen_flags(
        {name: _flags_for(recipe, name, choices) for name in recipe.systems}
    )
    resolved.systems = {name: _as_fair_control(resolved, name) for name in recipe.systems}
    return resolved


def _as_fair_control(recipe: Recipe, name: str) -> System:
    """A loss on meaningless trees can harm, and a harmed control is easy to beat. So it may choose less."""
    system, flags = recipe.systems[name], recipe.flags_of(name)
    is_control = flags.get("tree_source") in CONTROLS and recipe.abilities_of(name).learns_trees
    is_set = _WEIGHT in (*recipe.own_flags_of(name), *system.grid, *recipe.grid)
    needs_earlier = system.start_from or any(one.earlier_system for one in recipe.transforms_of(name))
    if not is_control or is_set or needs_earlier or _WEIGHT not in flags:
        return system
    weight = float(str(flags[_WEIGHT]))
    return system.model_copy(update={"grid": system.grid | {_WEIGHT: [weight, weight / _LIGHTER]}})


def provisional(recipe: Recipe) -> Recipe:
    """Resolved as for a large corpus, so that its flags can be checked before any is read."""
    size = sizing.SIZES[-1]
    corpus = CorpusStatistics(pairs=10**7, source_subwords=10**8, target_subwords=10**8, mean_length=10)
    return resolve(recipe, choose(recipe, corpus, size, on_gpu=True, updates=1000))


def _may_take_rjieba(recipe: Recipe) -> bool:
    """It is far faster than jieba, but keeps `B-52` whole, so it must meet no file with jieba's words."""
    source, corpus = recipe.source, recipe.corpus
    assert corpus
    has_trees = corpus.has_trees or any(files.trees for files in corpus.held_out_files.values())
    has_own_files = has_trees or corpus.data_bin or source.subword_model or source.dictionary
    return not (source.segmenter or has_own_files) and recipe.source_text().tool == "jieba"


def _target_segmenter(recipe: Recipe, choices: Choices) -> SegmenterName | None:
    """One that gives the text back exactly, unless the user's own files were made with other words."""
    if choices.target_is_tokenized:
        return "spaces"
    target = recipe.target
    if target.subword_model or target.dictionary or target.subwords == "words":
        return None
    return "reversible"


def _with_subword_size(side: Language, merges: int, characters: int) -> Language:
    """SentencePiece's size counts the characters too, and whole words need a far longer list."""
    if "subword_size" in side.model_fields_set or side.subwords == "words":
        return side
    return side.model_copy(update={"subword_size": merges if side.subwords == "bpe" else merges + characters})


def _with_training(recipe: Recipe, parser: Parser, choices: Choices) -> Parser:
    is_biaffine = parser.train.get("arch", PARSING["arch"]) == PARSING["arch"]
    if parser.is_outside or parser.model or recipe.has_phrases(parser.scheme) or not is_biaffine:
        return parser
    flags = dict(choices.parser)
    if parser.train.get("max_epoch"):
        del flags["max_update"]
    return parser.model_copy(update={"train": flags | parser.train})


def _flags_for(recipe: Recipe, name: str, choices: Choices) -> FlagValues:
    """The chosen flags that go with the system's own."""
    own = recipe.own_flags_of(name, {flag: values[0] for flag, values in recipe.grid_of(name).items()})
    flags = dict(choices.training)
    if own.get("finetune_from_model") or _has_checkpoint(recipe, name):
        flags["lr"] = _FINE_TUNING_RATE
    elif own["arch"] in _UNSIZED:
        flags |= choices.shape
    else:
        flags["lr"] = _CAUTIOUS_RATE
    if own.get("optimizer", flags["optimizer"]) != flags["optimizer"]:
        flags["lr"] = float(str(flags["lr"])) / 3
    if own.get("max_epoch") and not own.get("max_update"):
        # Its number of updates is not known in advance, so no schedule can end there.
        flags |= {"max_update": None, "lr_scheduler": "inverse_sqrt"}
    parts = {part: own.get(part) or flags.get(part) for part in _PARTS}
    try:
        known = known_flags(TRANSLATION | {part: value for part, value in parts.items() if value})
    except FlagError:  # Checking the recipe names the part and its line.
        return flags
    return _without_unusable({flag: value for flag, value in flags.items() if flag in known}, own)


def _has_checkpoint(recipe: Recipe, name: str) -> bool:
    system = recipe.systems[name]
    return _has_checkpoint(recipe, system.start_from) if system.start_from else bool(system.checkpoint)


def _without_unusable(flags: FlagValues, own: FlagValues) -> FlagValues:
    """Less what the model cannot do, so that no flag of ours is the reason to refuse a system."""
    from fairseq_syntax.translation.checks import can_be_guided, can_start_from_lexicon

    with suppress(FlagError):
        args = parse_flags(
            {flag: value for flag, value in (TRANSLATION | flags | own).items() if value is not None}
        )
        model = model_class(args.arch)
        if not can_be_guided(args, model) or args.criterion != TRANSLATION["criterion"]:
            flags = flags | {"guided_alignment": None}
        if not can_start_from_lexicon(args, model):
            flags = flags | {"lexical_start": None}
    return flags
