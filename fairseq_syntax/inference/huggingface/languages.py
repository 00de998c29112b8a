"""From the user's language codes to a model's own: `zh-TW` is NLLB's `zho_Hant`, and `de` mBART's `de_DE`."""

from collections.abc import Collection
from typing import Any

from fairseq_syntax.errors import InputError, nearest
from fairseq_syntax.inference.huggingface.library import require
from fairseq_syntax.text.languages import base_language


def code_for(lang: str, codes: Collection[str]) -> str:
    """The one of a model's `codes` for `lang`. A code that names no script serves every script."""
    for code in codes:
        if code.lower() == lang.lower().replace("-", "_"):
            return code
    wanted = _parsed(lang)
    same = {code: own for code in codes if (own := _parsed(code)).language == wanted.language}
    if not (same and wanted.language):
        raise InputError(f"it has no language {lang}{nearest(lang, codes)}")
    script = wanted.maximize().script
    fitting = [code for code, own in same.items() if own.script == script]
    fitting = fitting or [code for code, own in same.items() if not own.script]
    if not (fitting or wanted.script or wanted.territory):
        fitting = list(same)  # Korean's usual script is Kore, and NLLB's is Hang.
    # Dari is Persian with a territory.
    fitting = [code for code in fitting if same[code].territory == wanted.territory] or fitting
    if len(fitting) != 1:
        raise InputError(f"it has {' and '.join(fitting or same)}, not {lang}: give the code that you mean")
    return fitting[0]


def check_direction(langs: tuple[str, str], stated: tuple[str | None, str | None]) -> None:
    """A Marian tokenizer states each side as `zho`, as `en+fr`, as a group such as `ROMANCE`, or not."""
    for lang, own, opposite in zip(langs, stated, stated[::-1], strict=True):
        if own and not is_among(lang, own) and (_is_definite(own) or is_among(lang, opposite)):
            raise InputError(f"it translates {stated[0]} to {stated[1]}, not {langs[0]} to {langs[1]}")


def is_among(lang: str, stated: str | None) -> bool:
    """Egyptian Arabic is among `ara`, and Cantonese among `zho`."""
    names = {base_language(lang), *_parsed(lang).broader_tags()} - {"und"}
    return any(_parsed(code).language in names for code in (stated or "").split("+"))


def _is_definite(stated: str) -> bool:
    """A group's code has three letters or more, and no short form."""
    return all(len(_parsed(code).language or "") == 2 for code in stated.split("+"))


def _parsed(code: str) -> Any:
    """A `langcodes.Language`, in which `cmn` and `zho` are both `zh`. It is empty for what is no code."""
    language = require("langcodes").Language
    try:
        return language.get(code).prefer_macrolanguage()
    except ValueError:
        return language.make()
