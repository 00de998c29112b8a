"""The rule that sizes a training from its corpus. `docs/training.md` states it, and what it rests on."""

import math
from typing import NamedTuple

from pydantic import BaseModel

from fairseq_syntax.recipes.flags import FlagValues


class CorpusStatistics(BaseModel):
    pairs: int  # With text on both sides, before any is held out.
    source_subwords: int  # Estimated, in the share of the corpus that is trained on.
    target_subwords: int
    mean_length: float  # Of a target, in subwords.
    characters: tuple[int, int] = (0, 0)  # Distinct ones, in the source and the target.
    is_tokenized: bool = False  # The target, and every reference.
    held_out: dict[str, int] = {}  # The segments of each validation or test set that has files of its own.
    treebank_words: int = 0
    # The counts of subwords above include the further parts. These are each part's, of the target.
    parts: dict[str, int] = {}
    further_pairs: int = 0
    monolingual_source_subwords: int = 0

    @property
    def own_subwords(self) -> int:
        return self.target_subwords - sum(self.parts.values())

    @property
    def training_pairs(self) -> int:
        return max(1, round(self.target_subwords / self.mean_length))


class Size(NamedTuple):
    from_subwords: int  # Of the target, in the corpus.
    least_seen: int  # If a budget lets it see fewer subwords, the next smaller size is taken.
    merges: int
    width: int
    encoder_layers: int
    decoder_layers: int


SIZES = [
    Size(0, 0, 3000, 128, 3, 2),
    Size(1_000_000, 8_000_000, 3000, 256, 3, 3),
    Size(4_000_000, 20_000_000, 8000, 256, 4, 3),
    Size(20_000_000, 100_000_000, 16000, 512, 6, 3),
    Size(80_000_000, 400_000_000, 32000, 512, 6, 6),
]
MAX_EXTENSION = 4  # A training may become this many times as long as its schedule was made for.
_WIDEST = {True: 512, False: 256}  # Of a new model, on a GPU and on a CPU.
MIN_BATCH_TOKENS = 400
_MAX_TOKENS = {True: 8192, False: 2048}  # In one batch, on a GPU that cannot be tried and on a CPU.
# A large GPU computes a smaller batch faster than its host issues the operations, so dividing gains nothing.
_MIN_TOKENS_A_GPU = 4096


def sizes_for(corpus: CorpusStatistics, on_gpu: bool) -> list[Size]:
    """Those that the corpus and the hardware allow, the largest first."""
    return [
        size
        for size in reversed(SIZES)
        if size.from_subwords <= corpus.target_subwords and size.width <= _WIDEST[on_gpu]
    ]


def held_out_pairs(pairs: int, has_tests: bool) -> dict[str, int]:
    valid = {"valid": _within(pairs // 25, 1, 1000)}
    return valid if has_tests else valid | {"test": _within(pairs // 20, 1, 2000)}


def merges(corpus: CorpusStatistics, size: Size) -> int:
    """A subword must be seen often enough to be learnt."""
    return _within(corpus.target_subwords // 7000 * 100, 500, size.merges)


def shape_flags(size: Size, own: FlagValues) -> FlagValues:
    """A Transformer's. The recipe's `own` widths decide the heads and the feed-forward layers."""
    flags: FlagValues = {"encoder_layers": size.encoder_layers, "decoder_layers": size.decoder_layers}
    for side in ("encoder", "decoder"):
        width = width_of(size, own, side)
        heads = next(count for count in (8, 4, 2, 1) if width % (2 * count) == 0 or count == 1)
        flags |= {
            f"{side}_embed_dim": width,
            f"{side}_ffn_embed_dim": 4 * width,
            f"{side}_attention_heads": heads if width >= 512 else min(heads, 4),
            f"{side}_normalize_before": True,
        }
    return flags | {"share_decoder_input_output_embed": True, "rotary_positions": True}


def width_of(size: Size, own: FlagValues, side: str = "encoder") -> int:
    given = own.get(f"{side}_embed_dim") or own.get("encoder_embed_dim")
    return given if isinstance(given, int) else size.width


def batch_tokens(corpus: CorpusStatistics) -> int:
    """Those of one update, over all its batches and devices. They must suit the own corpus alone too."""
    subwords = math.sqrt(corpus.target_subwords * corpus.own_subwords)
    return _within(round(1.8 * math.sqrt(subwords), -2), MIN_BATCH_TOKENS, 32000)


def has_own_batch(own: FlagValues) -> bool:
    return any(own.get(flag) for flag in ("max_tokens", "batch_size", "update_freq"))


def gpus_that_pay(corpus: CorpusStatistics, available: int) -> int:
    """For one training, whose update keeps its size however many share it."""
    return _within(batch_tokens(corpus) // _MIN_TOKENS_A_GPU, 1, available)


def batch_flags(
    corpus: CorpusStatistics, size: Size, processes: int, on_gpu: bool, own: FlagValues
) -> FlagValues:
    """A batch size of the recipe's `own` is a whole update's, as it is in fairseq."""
    flags: FlagValues = {"mix_lengths": True, "required_seq_len_multiple": 2}
    if own.get("max_tokens") or own.get("batch_size"):
        return flags
    tokens = batch_tokens(corpus) / processes
    given = own.get("update_freq")
    fitting = _MAX_TOKENS[on_gpu] * min(1, _WIDEST[on_gpu] / size.width)
    steps = given if isinstance(given, int) and given > 0 else math.ceil(tokens / fitting)
    return flags | {"max_tokens": max(MIN_BATCH_TOKENS, math.ceil(tokens / steps)), "update_freq": steps}


def learning_rate(width: int) -> float:
    return round(0.012 * math.sqrt(128 / width), 4)


def fine_tuning_rate(width: int) -> float:
    """A wider model knows more, and so has more to lose."""
    return float(f"{0.004 * min(1, 128 / width) ** 2:.2g}")


def subwords_to_see(corpus: CorpusStatistics, on_gpu: bool, start_width: int | None) -> int:
    """Of the target, where no budget cuts the training short. A GPU can afford the last, slow gains."""
    epochs = 10 * math.sqrt(min(1, 30_000_000 / corpus.target_subwords))
    if start_width:
        epochs *= math.sqrt(min(1, 128 / start_width))
    elif on_gpu:
        epochs *= 2
    return round(epochs * corpus.target_subwords)


class Mixture(NamedTuple):
    weights: dict[str, float]  # By part. The own corpus has 1.
    final_subwords: float  # Training ends with these, from the own corpus alone.


def mixture(corpus: CorpusStatistics, to_see: float, own_to_see: float) -> Mixture:
    """For a training that sees `to_see` subwords, where one on the own corpus alone would see `own_to_see`.

    The own corpus keeps most of its epochs. The other parts share the rest equally, and none is seen more
    often than the own corpus.
    """
    own = corpus.own_subwords
    final = min(0.4 * to_see, 0.3 * own_to_see)
    mixed_epochs = 0.5 * own_to_see / own
    room = max((to_see - final) / mixed_epochs - own, own / 2)  # In one epoch.
    weights: dict[str, float] = {}
    for name, subwords in sorted(corpus.parts.items(), key=lambda part: part[1]):
        taken = min(subwords, room / (len(corpus.parts) - len(weights)))
        weights[name] = float(f"{taken / subwords:.2g}")
        room -= taken
    return Mixture(weights, final)


def subwords_for_a_verdict(to_see: int) -> int:
    """With fewer, a training ends while its validation loss still falls steeply."""
    return min(round(0.4 * to_see), 4_000_000)


def dropout(corpus: CorpusStatistics, on_gpu: bool, width: int, is_new: bool) -> float:
    """More for a corpus that is small for its model, or for the length of its training."""
    if on_gpu:
        large_from = 20_000_000
    elif is_new and width >= 256:
        large_from = 4_000_000
    else:
        large_from = 120_000
    return 0.2 if corpus.target_subwords < large_from else 0.1


def copying_share(corpus: CorpusStatistics) -> float:
    """A large corpus gives enough examples with a smaller share, and each must be aligned for its epoch."""
    return min(0.1, max(0.02, round(20_000 / corpus.training_pairs, 2)))


def training_flags(width: int, updates: int) -> FlagValues:
    """Each stays when the training is made longer, but for `max_update`."""
    return {
        "optimizer": "muon",
        "lr": learning_rate(width),
        "muon_momentum": 0.9,
        "weight_decay": 0.05,
        "clip_norm": 1.0,
        "lr_scheduler": "late_decay",
        "warmup_updates": _within(updates // 30, 1, 2000),
        "max_update": updates,
        "label_smoothing": 0.1,
        "lexical_start": True,
        "guided_alignment": 0.6,
        "guided_alignment_decay": updates,
        "parser_loss_weight": 0.1,
    }


def fits_schedule(training: FlagValues, updates: int) -> bool:
    """Whether the warm-up and guidance of `training_flags` still suit this other length."""
    warmup, guidance = (int(str(training[flag])) for flag in ("warmup_updates", "guided_alignment_decay"))
    return 2 * warmup <= updates <= MAX_EXTENSION * guidance


# For a run that starts from a model, whose attention has learnt its alignment already.
ADAPTING: FlagValues = {"guided_alignment": None, "lexical_start": None}
DECODING = {"beam": 4, "average": [1], "lenpen": [1.0, 1.5, 2.0], "mend_loops": True}


def parser_flags(corpus: CorpusStatistics) -> FlagValues:
    """For the biaffine parser. A large treebank gets its default widths."""
    is_small = corpus.treebank_words < 200_000
    batch = 500 if is_small else 3000
    updates = _within(30 * corpus.treebank_words // batch, 100, 30_000)
    widths = {"parser_lstm_dim": 128, "parser_arc_dim": 128, "parser_label_dim": 48} if is_small else {}
    return {
        **widths,
        "adam_betas": [0.9, 0.9],
        "lr": 0.003 if is_small else 0.002,
        "lr_scheduler": "inverse_sqrt",
        "warmup_updates": updates // 10,
        "clip_norm": 5,
        "max_tokens": batch,
        "max_update": updates,
    }


def _within(value: float, lowest: int, highest: int) -> int:
    return int(min(max(value, lowest), highest))
