"""A recipe's flags as fairseq's command line, checked by fairseq's own parser before any work."""

import ast
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from typing import Any, NoReturn

from fairseq_syntax.recipes.loading import nearest

TRANSLATION = {"task": "syntax_translation", "criterion": "syntax_translation_loss", "optimizer": "adam"}
PARSING = {
    "task": "dependency_parsing",
    "arch": "biaffine_parser",
    "criterion": "dependency_parsing_loss",
    "optimizer": "adam",
    "best_checkpoint_metric": "las",
    "maximize_best_checkpoint_metric": True,
    "no_epoch_checkpoints": True,
}
PHRASE_PARSING = PARSING | {
    "task": "phrase_parsing",
    "arch": "phrase_parser",
    "criterion": "phrase_parsing_loss",
    "best_checkpoint_metric": "f1",
}
TUNING = {
    "task": "bert_tuning",
    "arch": "masked_bert",
    "criterion": "masked_word_loss",
    "optimizer": "adam",
    "lr": 5e-5,
    "clip_norm": 1,
    "max_tokens": 2000,
    "no_epoch_checkpoints": True,
}

# What the runner decides, and what would break resuming, with the way to get the effect if there is one.
_RESERVED = {
    "seed": "use seeds",
    "distributed_world_size": "use processes",
    "source_lang": "use source.lang",
    "target_lang": "use target.lang",
    "bert": "use parser.bert",
    "pretrained_parser": "use parser",
    "word_vectors": "use parser.vectors",
    "bf16": "it means a TPU to fairseq; use precision: bf16",
    **dict.fromkeys(
        ["data", "task", "user_dir", "save_dir", "restore_file", "log_format", "no_save", "help"]
        + ["no_last_checkpoints", "no_save_optimizer_state", "checkpoint_suffix", "reset_optimizer"]
        + ["reset_dataloader", "reset_lr_scheduler", "reset_meters", "train_subset", "valid_subset"]
        + ["bert_cache"],
        "the runner decides it",
    ),
}


class FlagError(ValueError):
    def __init__(self, flag: str | None, cause: str) -> None:
        super().__init__(cause)
        self.flag = flag


def option(flag: str) -> str:
    return "--" + flag.replace("_", "-")


def command_line(flags: Mapping[str, Any]) -> list[str]:
    """`true` is a switch, and `false` or `null` leaves the flag out."""
    return [
        option(flag) if value is True else f"{option(flag)}={_as_text(value)}"
        for flag, value in flags.items()
        if value is not None and value is not False
    ]


def _as_text(value: Any) -> str:
    return f"({','.join(map(str, value))},)" if isinstance(value, list) else str(value)


def check_flags(flags: Mapping[str, Any], fixed: Mapping[str, Any]) -> Namespace:
    """fairseq's reading of a user's `flags` over the `fixed` defaults."""
    for flag, value in flags.items():
        if flag in _RESERVED:
            raise FlagError(flag, f"a recipe cannot set this flag: {_RESERVED[flag]}")
        if isinstance(value, dict):
            raise FlagError(flag, "expected a single value or a list")
        # fairseq passes several flags to `eval`, and users swap recipes.
        if "(" in (text := _as_text(value)) or "${" in text:
            try:
                ast.literal_eval(text if "${" not in text else "?")
            except (ValueError, SyntaxError, MemoryError, RecursionError):
                raise FlagError(flag, "brackets may hold plain values only, as in (0.9, 0.98)") from None
    args = parse_flags({**fixed, **flags})
    for flag in (
        flag for flag, value in flags.items() if value is False and getattr(args, flag, None) is True
    ):
        raise FlagError(flag, "fairseq's command line cannot turn this off")
    if not (args.max_epoch > 0 or args.max_update > 0):
        raise FlagError(None, "training would never end: set max_epoch or max_update")
    if not ((args.max_tokens or 0) > 0 or (args.batch_size or 0) > 0):
        raise FlagError(None, "set the batch size with max_tokens")
    return args


def parse_flags(flags: Mapping[str, Any], data: str = "data-bin") -> Namespace:
    from fairseq import options

    import fairseq_syntax.plugin  # noqa: F401

    def refuse(message: str) -> NoReturn:
        named, _, cause = message.removeprefix("argument ").partition(": ")
        flag = next((flag for flag in flags if option(flag) in named.split("/")), None)
        if flag and cause.startswith("invalid choice"):
            choices = parser._option_string_actions[option(flag)].choices or ()
            cause = f"there is no {flags[flag]}{nearest(flags[flag], map(str, choices))}"
        raise FlagError(flag, cause if flag else message)

    parser: ArgumentParser = options.get_training_parser()
    parser.error = refuse  # type: ignore[method-assign]
    args, _ = options.parse_args_and_arch(parser, [data, *command_line(flags)], parse_known=True)
    known = [name[2:].replace("-", "_") for name in parser._option_string_actions if name.startswith("--")]
    for flag in flags:
        if flag not in known:
            raise FlagError(flag, f"unknown key for {args.arch}{nearest(flag, known)}")
    return args
