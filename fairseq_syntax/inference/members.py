"""The engine for one model folder, or for several that translate together."""

from collections.abc import Sequence
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.ctranslate2_engine import CTranslate2Engine
from fairseq_syntax.inference.engine import Engine, RescoringEnsemble, Resources
from fairseq_syntax.inference.folder import CHECKPOINT, PARSER_FOLDER, SIDES, ModelSettings
from fairseq_syntax.inference.integrity import verify
from fairseq_syntax.inference.parts import parts_in
from fairseq_syntax.storage import file_digest

Member = tuple[Path, ModelSettings]


def load_members(folders: Sequence[Path]) -> list[Member]:
    members = [(folder, ModelSettings.load(folder)) for folder in folders]
    for folder, settings in members:
        if settings.translation is None:
            raise InputError(f"{folder} holds a parser, which cannot translate")
        verify(folder, settings)
    if len(members) == 1:
        return members
    first_with: dict[str, tuple[Path, object]] = {}
    for folder, settings in members:
        for name, value in _shared_parts(folder, settings).items():
            other, expected = first_with.setdefault(name, (folder, value))
            if value != expected:
                raise InputError(f"{other} and {folder} cannot form an ensemble: they differ in {name}")
    return members


def _shared_parts(folder: Path, settings: ModelSettings) -> dict[str, object]:
    """What all members that have it must agree on."""
    translation = settings.translation
    assert translation
    segmenting = translation.outside if translation.outside and translation.outside.segments else None
    parts: dict[str, object] = {
        "their text settings": (settings.source, translation.target, segmenting),
        "their subword models": [file_digest(folder / translation.subword_file(side)) for side in SIDES],
        "their transforms": {
            part: part.file and file_digest(folder / part.file) for part in parts_in(translation)
        },
    }
    if translation.engine == "fairseq":
        parts["their dictionaries"] = [settings.vocabulary(folder, side) for side in SIDES]
    if translation.needs_trees:
        own = translation.carries_parser and file_digest(folder / PARSER_FOLDER / CHECKPOINT)
        parts["their parsers"] = own, translation.outside, translation.projective
    return parts


def load_engine(members: Sequence[Member], resources: Resources) -> Engine:
    if all(settings.translation and settings.translation.engine == "fairseq" for _, settings in members):
        from fairseq_syntax.inference.fairseq_engine import FairseqEngine

        return FairseqEngine(members, resources)
    if len(members) > 1:
        return RescoringEnsemble([load_engine([member], resources) for member in members])
    ((folder, settings),) = members
    assert settings.translation
    return CTranslate2Engine(folder, resources, settings.translation.shortlist, settings.translation.tags)
