"""A message's remedy, in the words of the command that prints it.

Readers name a setting by `errors.setting`, as a flag and as a key. A recipe's checks write `KEY: VALUE`.
"""

import re
from argparse import Namespace
from pathlib import Path

from fairseq_syntax.errors import reword_settings

_CORPUS_VALUES = {
    "format": "FORMAT",
    "columns": "[N,N]",
    "keys": "[KEY,KEY]",
    "skip_rows": "N",
    "quoted": "true|false",
    "delimiter": "CHAR",
}
# After a colon a key is the place of a fault, and what follows is its cause.
_KEY_AND_VALUE = re.compile(
    r"(?:\b[Ss]et )?(?<![\w./-])(?<!: )("
    r"(?:source|target)\.(?:segmenter|simplify|subwords)|scoring\.[a-z]+|treebanks\.[\w-]+\.format"
    r"|keep_test_sentences|joined_dictionary|corpus\.check"
    r"): ([a-z-]+)"
)
_SKIPPING_TREES = re.compile(r"\n(A treebank can do without them:) .*")


def for_command(name: str, message: str, args: Namespace) -> str:
    if name == "train":
        message = reword_settings(message, lambda flags, key: _for_train(flags, key, message, args))
        message = _SKIPPING_TREES.sub(r"\n\1 --set treebanks.treebank.skip_bad_trees=true", message)
        message = message.replace(
            "give these files the key detokenize: ", f"--set {_part_at_fault(message, args)}.detokenize="
        )
        message = message.replace("See source.lang and target.lang", "See -s and -t")
        message = message.replace("See source.lang", "See -s").replace("See target.lang", "See -t")
        return _KEY_AND_VALUE.sub(r"--set \1=\2", message)
    if name in ("run", "demo"):
        message = _SKIPPING_TREES.sub(r"\n\1 give it the key skip_bad_trees: true", message)
        return reword_settings(message, _for_recipe)
    if "skip_bad_trees" not in args:
        message = _SKIPPING_TREES.sub("", message)
    return reword_settings(message, lambda flags, key: _own_flags(flags, key, args))


def _for_recipe(_: str, key: str) -> str:
    return f"the recipe's {'source.lang and target.lang' if key == 'lang' else key}"


def _for_train(flags: str, key: str, message: str, args: Namespace) -> str:
    if key in _CORPUS_VALUES:
        return f"--set '{_part_at_fault(message, args)}.{key}={_CORPUS_VALUES[key]}'"
    if key == "references_per_segment":
        sets = {f"tests.{name}": files for name, files in named_test_sets(args).items()}
        sets["valid"] = args.valid or []
        at_fault = (name for name, files in sets.items() for file in files if f"{file.name}, line" in message)
        return f"--set corpus.{next(at_fault, 'tests.test')}.{key}=N"
    return "the first file of --valid or --test" if key == "source" else flags


def _part_at_fault(message: str, args: Namespace) -> str:
    """The recipe's key for the pairs whose file the message names."""
    for number, files in enumerate(args.extra, 1):
        if any(str(file.absolute()) in message for file in files):
            return f"corpus.extra.{numbered('extra', number)}"
    return "corpus.train"


def named_test_sets(args: Namespace) -> dict[str, list[Path]]:
    """The files of each `--test` of `train`, by its name in the recipe."""
    return {numbered("test", number): files for number, files in enumerate(args.test or [], 1)}


def numbered(name: str, number: int) -> str:
    return f"{name}{number}" if number > 1 else name


def _own_flags(flags: str, key: str, args: Namespace) -> str | None:
    if key == "encoding" and "hyp_encoding" in args:
        return "--encoding, or --hyp-encoding for a system's output"
    if key == "segmenter" and "source_segmenter" in args:
        return "--source-segmenter or --target-segmenter"
    destinations = {"lang": "source_lang", "references_per_segment": "refs_per_segment", "source": "ref"}
    return flags if destinations.get(key, key) in args else None
