"""The preset `rule`: what it chose for a corpus, and what each system takes of that."""

from contextlib import suppress

from pydantic import BaseModel

from fairseq_syntax.models.abilities import abilities_of, model_class, names_size
from fairseq_syntax.modules.flags import FlagError
from fairseq_syntax.recipes import sizing
from fairseq_syntax.recipes.flags import PARSING, TRANSLATION, FlagValues, known_flags, parse_flags
from fairseq_syntax.recipes.schema import Recipe
from fairseq_syntax.recipes.sections import BACK_TRANSLATED, Language, Parser
from fairseq_syntax.recipes.sizing import CorpusStatistics, Size
from fairseq_syntax.text.segmenters import SegmenterName

_PARTS = "arch", "criterion", "optimizer", "lr_scheduler"  # Each brings flags of its own.
_CAUTIOUS_RATE = 0.001  # For a model whose width and placing of norms are not the rule's.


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
    # By the key that starts a fine-tuning, in place of the rule's rate. None is the rate of a new model.
    fine_tuning_rates: dict[str, float | None] = {}
    weights: dict[str, float] = {}  # Of the corpus's further parts.
    real_share: float = 1  # Of an epoch's subwords, those that are not back-translated.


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
        batch = sizing.batch_flags(corpus, size, 1, on_gpu, {"update_freq": gpu_batches})
    else:
        batch = sizing.batch_flags(corpus, size, recipe.processes, on_gpu, recipe.train)
    width = sizing.width_of(size, recipe.train)
    training = sizing.training_flags(width, updates)
    training["dropout"] = sizing.dropout(corpus, on_gpu, width, is_new=not recipe.start)
    training["copying"] = sizing.copying_share(corpus)
    if recipe.start:
        training |= sizing.ADAPTING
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


def with_mixture(
    choices: Choices, recipe: Recipe, corpus: CorpusStatistics, update_subwords: float, own_to_see: int
) -> Choices:
    """For the length that the `choices` have. `own_to_see` is as for `sizing.mixture`."""
    assert recipe.corpus
    if not corpus.parts:
        return choices
    mixture = sizing.mixture(corpus, int(str(choices.training["max_update"])) * update_subwords, own_to_see)
    given = recipe.corpus.given_weights
    in_epoch = {name: (given[name] or mixture.weights[name]) * size for name, size in corpus.parts.items()}
    synthetic_share = in_epoch.get(BACK_TRANSLATED, 0) / (corpus.own_subwords + sum(in_epoch.values()))
    return choices.model_copy(
        update={
            "weights": mixture.weights,
            "real_share": max(0.01, round(1 - synthetic_share, 2)),
            "training": choices.training | {"final_updates": round(mixture.final_subwords / update_subwords)},
        }
    )


def provisional(recipe: Recipe) -> Choices:
    """As for a large corpus, so that the recipe's flags can be checked before any is read."""
    corpus = CorpusStatistics(pairs=10**7, source_subwords=10**8, target_subwords=10**8, mean_length=10)
    return choose(recipe, corpus, sizing.SIZES[-1], on_gpu=True, updates=1000)


def with_choices(recipe: Recipe, choices: Choices) -> Recipe:
    """Fill in what the systems share: text settings, held-out splits, parsers and decoding."""
    assert recipe.corpus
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
    drawn = {
        split: size for split, size in choices.hold_out.items() if split not in recipe.corpus.held_out_files
    }
    return recipe.model_copy(
        update={
            "corpus": recipe.corpus.model_copy(
                update={"hold_out": drawn | dict(recipe.corpus.hold_out.items())}
            ),
            "source": source_side,
            "target": target_side,
            "parser": recipe.parser and _with_training(recipe, recipe.parser, choices),
            "parsers": {name: _with_training(recipe, one, choices) for name, one in recipe.parsers.items()},
            "decoding": recipe.decoding.model_copy(update=unset),
            "processes": 1 if choices.shares_gpus else recipe.processes,
        }
    )


def _may_take_rjieba(recipe: Recipe) -> bool:
    """It is far faster than jieba, but keeps `B-52` whole, so it must meet no file with jieba's words."""
    source, corpus = recipe.source, recipe.corpus
    assert corpus
    has_trees = corpus.has_trees or any(files.trees for files in corpus.held_out_files.values())
    has_own_files = has_trees or corpus.data_bin or source.subword_model or source.dictionary
    return not (source.segmenter or has_own_files or recipe.parser_segments) and source.text().tool == "jieba"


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


def chosen_flags(choices: Choices, own: FlagValues, fine_tunes: str | None) -> FlagValues:
    """Those that go with a system's `own`. `fine_tunes` is the key that gives it its first weights."""
    from fairseq_syntax.translation.checks import can_be_guided, can_start_from_lexicon, flags_that_fix_pairs

    if own.get("finetune_from_model"):
        fine_tunes = "checkpoint"
    flags = dict(choices.training)
    if fine_tunes == "checkpoint" or names_size(str(own["arch"])):
        flags["lr"] = _CAUTIOUS_RATE
    else:
        flags |= choices.shape
    if own.get("max_epoch") and not own.get("max_update"):
        # Its number of updates is not known in advance, so no schedule can end there.
        flags |= {"max_update": None, "lr_scheduler": "inverse_sqrt"}
    parts = {part: own.get(part) or flags.get(part) for part in _PARTS}
    # No flag of ours may be the reason to refuse a system. Checking the recipe names a fault of its own.
    with suppress(FlagError):
        known = known_flags(TRANSLATION | {part: value for part, value in parts.items() if value})
        flags = {flag: value for flag, value in flags.items() if flag in known}
        args = parse_flags(
            {flag: value for flag, value in (TRANSLATION | flags | own).items() if value is not None}
        )
        model = model_class(args.arch)
        if not can_be_guided(args, model) or args.criterion != TRANSLATION["criterion"]:
            flags["guided_alignment"] = None
        if not can_start_from_lexicon(args, model):
            flags["lexical_start"] = None
        if abilities_of(vars(args)).is_lstm:  # fairseq's LSTM takes no padding past the longest sentence.
            flags["required_seq_len_multiple"] = None
        if flags_that_fix_pairs(args):
            flags["copying"] = None
        if fine_tunes:
            rate = choices.fine_tuning_rates.get(fine_tunes, sizing.fine_tuning_rate(args.encoder_embed_dim))
            flags["lr"] = rate or flags["lr"]
    if parts["optimizer"] != choices.training["optimizer"]:
        flags["lr"] = float(str(flags["lr"])) / 3
    return flags
