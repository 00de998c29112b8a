"""The values that numeric flags may take, for translators and parsers alike. It imports no torch."""

import ast
import math
from argparse import Namespace
from typing import Any

from fairseq_syntax.errors import InputError

_RATES = """
    dropout attention_dropout activation_dropout encoder_layerdrop decoder_layerdrop encoder_dropout_in
    encoder_dropout_out decoder_dropout_in decoder_dropout_out adaptive_softmax_dropout quant_noise_pq
    quant_noise_scalar label_smoothing word_dropout parser_dropout subword_dropout muon_momentum
""".split()  # noqa: SIM905
_SIZES = """
    encoder_layers decoder_layers encoder_embed_dim decoder_embed_dim encoder_ffn_embed_dim
    decoder_ffn_embed_dim encoder_attention_heads decoder_attention_heads encoder_hidden_size
    decoder_hidden_size decoder_out_embed_dim max_source_positions max_target_positions max_tokens
    max_tokens_valid batch_size batch_size_valid required_batch_size_multiple update_freq save_interval
    validate_interval log_interval parser_arc_dim parser_label_dim parser_span_dim parser_lstm_dim
    parser_lstm_layers word_embed_dim char_embed_dim char_lstm_dim bert_dim tagger_dim word_feature_dim
    tag_feature_dim parser_hidden_dim phrase_span_dim
""".split()  # noqa: SIM905
_NOT_NEGATIVE = """
    lr clip_norm weight_decay adam_eps warmup_updates max_epoch max_update num_workers save_interval_updates
    validate_interval_updates parser_loss_weight parser_loss_decay min_count rdrop_weight guided_alignment
    guided_alignment_decay
""".split()  # noqa: SIM905
_SHARES = [
    "min_confidence",
    "recombine_share",
    "recombine_final_share",
    "concatenate",
    "copying",
    "decay_share",
]


class FlagError(InputError):
    """`flag` is the one to change, as `args` spells it. A recipe points at the line that sets it."""

    def __init__(self, flag: str, message: str) -> None:
        super().__init__(message)
        self.flag = flag

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return type(self), (self.flag, str(self))


def option(flag: str) -> str:
    return "--" + flag.replace("_", "-")


def within(args: Namespace, flag: str, lowest: float, highest: float = math.inf) -> Any:
    """The value of a `flag` that has a range, with the type that its parser gave it."""
    _check_range(flag, getattr(args, flag), lowest, highest)
    return getattr(args, flag)


def check_ranges(args: Namespace) -> None:
    """Check the flags that `args` has. It may be a whole command line, or one part's config."""
    for flag in _RATES:
        for value in _values(args, flag):
            _check_rate(flag, value)
    for flags, lowest in ((_SIZES, 1), (_NOT_NEGATIVE, 0)):
        for flag in flags:
            for value in _values(args, flag):
                _check_range(flag, value, lowest)
    for flag in _SHARES:
        for value in _values(args, flag):
            _check_range(flag, value, 0, 1)
    if not all(0 < value < math.inf for value in _values(args, "gold_ratio")):
        raise FlagError("gold_ratio", f"--gold-ratio must be above 0, not {args.gold_ratio}")
    if isinstance(getattr(args, "adam_betas", None), str):
        _check_betas(args.adam_betas)


def _values(args: Namespace, flag: str) -> list[float]:
    """Some flags, such as --lr, hold a list."""
    value = getattr(args, flag, None)
    return [part for part in (value if isinstance(value, list) else [value]) if isinstance(part, int | float)]


def _check_range(flag: str, value: float, lowest: float, highest: float = math.inf) -> None:
    if not (math.isfinite(value) and lowest <= value <= highest):
        span = f"at least {lowest}" if highest == math.inf else f"from {lowest} to {highest}"
        raise FlagError(flag, f"{option(flag)} must be {span}, not {value}")


def _check_rate(flag: str, value: float) -> None:
    if not 0 <= value < 1:
        raise FlagError(flag, f"{option(flag)} must be from 0 to below 1, not {value}")


def _check_betas(text: str) -> None:
    try:
        first, second = map(float, ast.literal_eval(text))
    except (ValueError, TypeError, SyntaxError):
        raise FlagError("adam_betas", f"--adam-betas takes two numbers, as (0.9, 0.98), not {text}") from None
    _check_rate("adam_betas", first)
    _check_rate("adam_betas", second)
