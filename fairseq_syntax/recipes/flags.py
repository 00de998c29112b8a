"""A recipe's flags as fairseq's command line, checked by fairseq's own parser before any work."""

import ast
from argparse import Action, ArgumentParser, Namespace
from collections.abc import Mapping
from functools import cache
from typing import NoReturn

from fairseq_syntax.errors import nearest
from fairseq_syntax.models.plugins import HOW_TO_SUPPLY, load_plugins
from fairseq_syntax.modules.flags import FlagError, option

FlagValues = dict[str, object]

TRANSLATION: FlagValues = {
    "task": "syntax_translation",
    "criterion": "syntax_translation_loss",
    "optimizer": "adam",
}
PARSING: FlagValues = {
    "task": "dependency_parsing",
    "arch": "biaffine_parser",
    "criterion": "dependency_parsing_loss",
    "optimizer": "adam",
    "best_checkpoint_metric": "las",
    "maximize_best_checkpoint_metric": True,
    "no_epoch_checkpoints": True,
}
PHRASE_PARSING: FlagValues = PARSING | {
    "task": "phrase_parsing",
    "arch": "phrase_parser",
    "criterion": "phrase_parsing_loss",
    "best_checkpoint_metric": "f1",
}
TUNING: FlagValues = {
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
    **dict.fromkeys(["encoder", "pretrained_encoder"], "use encoder, at the top of the recipe"),
    "word_vectors": "use parser.vectors",
    "bf16": "it means a TPU to fairseq; use precision: bf16",
    **dict.fromkeys(
        ["data", "task", "user_dir", "save_dir", "restore_file", "log_format", "no_save", "help"]
        + ["no_last_checkpoints", "no_save_optimizer_state", "checkpoint_suffix", "reset_optimizer"]
        + ["reset_dataloader", "reset_lr_scheduler", "reset_meters", "train_subset", "valid_subset"]
        + ["bert_cache", "encoder_cache"],
        "the runner decides it",
    ),
}


def register_all() -> None:
    """Our tasks and models, and those of the user's plugins. This imports torch."""
    import fairseq_syntax.plugin  # noqa: F401

    load_plugins()


def with_end_of_decay(flags: FlagValues) -> FlagValues:
    """fairseq's command line has no default for the update at which a polynomial decay ends."""
    if flags.get("lr_scheduler") != "polynomial_decay" or not flags.get("max_update"):
        return flags
    return flags | {"total_num_update": flags.get("total_num_update") or flags["max_update"]}


def command_line(flags: Mapping[str, object]) -> list[str]:
    """The arguments that give each flag its value. `null` leaves a flag out."""
    switches = {flag: value for flag, value in flags.items() if isinstance(value, bool)}
    arguments = [
        f"{option(flag)}={_as_text(value)}"
        for flag, value in flags.items()
        if value is not None and flag not in switches
    ]
    actions = _parse(["data-bin", *arguments], flags)[1] if switches else {}
    for flag, value in switches.items():
        action = actions.get(flag)
        if action is None or action.nargs != 0:
            arguments.append(f"{option(flag)}={value}")
        # Where a flag is on by default, passing it turns it off.
        elif value == (action.const is not False or action.dest != flag):
            arguments.append(option(flag))
    return arguments


def _as_text(value: object) -> str:
    return f"({','.join(map(str, value))},)" if isinstance(value, list) else str(value)


def check_flags(flags: Mapping[str, object], fixed: Mapping[str, object]) -> Namespace:
    """fairseq's reading of a user's `flags` and the `fixed` ones."""
    from fairseq_syntax.plugin import check_args

    for flag, value in flags.items():
        if flag in _RESERVED:
            raise FlagError(flag, f"a recipe cannot set this flag: {_RESERVED[flag]}")
        if isinstance(value, dict):
            raise FlagError(flag, "expected a single value or a list")
        if not _is_plain(_as_text(value)):
            raise FlagError(flag, "brackets may hold plain values only, as in (0.9, 0.98)")
    args = parse_flags({**fixed, **flags})
    if stuck := [
        flag for flag, value in flags.items() if value is False and getattr(args, flag, None) is True
    ]:
        raise FlagError(stuck[0], f"fairseq's command line cannot turn this off in {args.arch}")
    check_args(args)
    if not (args.max_epoch or args.max_update):
        raise FlagError("max_epoch", "training would never end: set max_epoch or max_update")
    if not (args.max_tokens or args.batch_size):
        raise FlagError("max_tokens", "set the batch size with max_tokens")
    return args


def _is_plain(text: str) -> bool:
    """fairseq passes several flags to `eval`, and users swap recipes."""
    if "${" in text:
        return False
    try:
        if "(" in text:
            ast.literal_eval(text)
    except (ValueError, SyntaxError, MemoryError, RecursionError):
        return False
    return True


def parse_flags(flags: Mapping[str, object], data: str = "data-bin") -> Namespace:
    args, actions = _parse([data, *command_line(flags)], flags)
    if unknown := [flag for flag in flags if flag not in actions]:
        raise FlagError(unknown[0], f"unknown key for {args.arch}{nearest(unknown[0], actions)}")
    return args


def known_flags(flags: Mapping[str, object]) -> frozenset[str]:
    """All that the task, model, criterion, optimizer and schedule named in `flags` take."""
    return _known_flags(tuple(command_line(flags)))


@cache
def _known_flags(arguments: tuple[str, ...]) -> frozenset[str]:
    return frozenset(_parse(["data-bin", *arguments], {})[1])


def _parse(arguments: list[str], flags: Mapping[str, object]) -> tuple[Namespace, dict[str, Action]]:
    """The parsed `arguments`, and each flag that their task, model and optimizer know."""
    from fairseq import options

    register_all()

    def refuse(message: str) -> NoReturn:
        named, _, cause = message.removeprefix("argument ").partition(": ")
        flag = next((flag for flag in flags if option(flag) in named.split("/")), None)
        if flag is None:
            raise FlagError("", message)
        if cause.startswith("invalid choice"):
            choices = parser._option_string_actions[option(flag)].choices or ()
            cause = f"there is no {flags[flag]}{nearest(flags[flag], map(str, choices))}"
            if flag == "arch":
                cause += f". {HOW_TO_SUPPLY}"
        raise FlagError(flag, cause)

    parser: ArgumentParser = options.get_training_parser()
    parser.error = refuse  # type: ignore[method-assign]
    args, _ = options.parse_args_and_arch(parser, arguments, parse_known=True)
    actions = parser._option_string_actions
    return args, {name[2:].replace("-", "_"): actions[name] for name in actions if name.startswith("--")}
