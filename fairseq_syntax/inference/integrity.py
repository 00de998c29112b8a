"""Whether a model folder's files are whole and belong together. Nothing here imports torch."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.folder import (
    CHECKPOINT,
    CTRANSLATE2_FOLDER,
    ENCODER_FOLDER,
    PARSER_FOLDER,
    SHORTLIST,
    SIDES,
    ModelSettings,
    Side,
    part_of,
    reading_parts,
)
from fairseq_syntax.inference.parts import files_in
from fairseq_syntax.storage import file_digest
from fairseq_syntax.text.escapes import BPE_MARK, WORD_MARK
from fairseq_syntax.text.subwords import Bpe, HuggingFaceTokenizer, SentencePiece, SubwordModel, Words

# A dictionary may hold a few symbols from elsewhere, such as a glossary's.
_FOREIGN_SHARE = 0.02
# SentencePiece makes a symbol of any run of unknown characters. Its own loader refuses a cut-off model.
_FOREIGN_SHARE_SENTENCEPIECE = 0.5


def seal(folder: Path, settings: ModelSettings) -> None:
    """Write `model.json`, with the digest of each file that the folder now has."""
    settings.digests = {name: file_digest(folder / name) for name in _parts(folder, settings)}
    settings.save(folder)


def verify(folder: Path, settings: ModelSettings) -> None:
    """A folder that was made without digests is held to what its files say of each other."""
    files = {name: part_of(folder, name) for name in _parts(folder, settings)}
    with reading_parts(folder):
        if settings.digests:
            changed = [
                name for name, path in files.items() if file_digest(path) != settings.digests.get(name)
            ]
            if changed:
                raise InputError(f"{changed[0]} is cut off, changed or from another model")
            if missing := settings.digests.keys() - files.keys():
                raise InputError(f"{min(missing)} is missing")
            return
        if CHECKPOINT in files:
            _check_archive(files[CHECKPOINT])
        if settings.translation and (side := mismatched_side(folder, settings)):
            name = settings.translation.subword_file(side)
            raise InputError(
                f"{name} and the {side} vocabulary do not match: one is cut off or another model's"
            )


def mismatched_side(folder: Path, settings: ModelSettings) -> Side | None:
    """The side, if any, whose vocabulary has subwords that its subword model cannot make."""
    models = {side: settings.subwords(folder, side) for side in SIDES}
    symbols = {side: _vocabulary(folder, settings, side) for side in SIDES}
    foreign = {side: _foreign(models[side], symbols[side]) for side in SIDES}
    if symbols["source"] == symbols["target"]:  # A joined dictionary has the subwords of both sides.
        foreign = dict.fromkeys(SIDES, foreign["source"] & foreign["target"])
    for side in SIDES:
        allowed = _FOREIGN_SHARE_SENTENCEPIECE if isinstance(models[side], SentencePiece) else _FOREIGN_SHARE
        if len(foreign[side]) > allowed * len(symbols[side]):
            return side
    return None


def _parts(folder: Path, settings: ModelSettings) -> list[str]:
    translation = settings.translation
    if translation is None:
        return [CHECKPOINT]
    names = [translation.subword_file(side) for side in SIDES]
    if translation.carries_parser:
        part_of(folder, PARSER_FOLDER)
        names.append(f"{PARSER_FOLDER}/{CHECKPOINT}")
    if translation.carries_encoder:
        files = (path.name for path in sorted(part_of(folder, ENCODER_FOLDER).glob("[!.]*")))
        names += (f"{ENCODER_FOLDER}/{name}" for name in files)
    if translation.shortlist:
        names.append(SHORTLIST)
    names += files_in(translation)
    if translation.engine == "ctranslate2":
        vocabularies = sorted(path.name for path in (folder / CTRANSLATE2_FOLDER).glob("*_vocabulary.json"))
        return names + [
            f"{CTRANSLATE2_FOLDER}/{name}" for name in ("model.bin", "config.json", *vocabularies)
        ]
    return [*names, CHECKPOINT, *(settings.dictionary_file(side) for side in SIDES)]


def _check_archive(path: Path) -> None:
    """torch writes a checksum for each tensor, and never reads it."""
    try:
        with zipfile.ZipFile(path) as archive:
            whole = archive.testzip() is None
    except zipfile.BadZipFile:
        whole = False
    if not whole:
        raise InputError(f"{path.name} is cut off or changed")


def _vocabulary(folder: Path, settings: ModelSettings, side: Side) -> list[str]:
    """The symbols that only a subword model can make: no single character, control symbol or filler."""
    return [
        symbol
        for symbol in settings.vocabulary(folder, side)
        if len(symbol.removesuffix(BPE_MARK).removeprefix(WORD_MARK)) > 1
        and not symbol.startswith(("<", "madeupword"))
    ]


def _foreign(model: SubwordModel, symbols: Sequence[str]) -> set[str]:
    if isinstance(model, Bpe):
        merged = {"".join(pair).removesuffix("</w>") for pair in model.ranks}
        return {symbol for symbol in symbols if symbol.removesuffix(BPE_MARK) not in merged}
    if isinstance(model, HuggingFaceTokenizer):
        return set(symbols) - set(model.processor.header.symbols)
    if isinstance(model, SentencePiece):
        unknown = model.processor.unk_id()
        return {symbol for symbol in symbols if model.processor.piece_to_id(symbol) == unknown}
    assert isinstance(model, Words)
    return {symbol for symbol in symbols if symbol not in model.known}
