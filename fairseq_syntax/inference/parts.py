"""The parts that a model folder has: ours, and those of the user's plugins."""

import fairseq_syntax.inference.transforms  # noqa: F401  (registers ours)
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.folder import TranslationSettings
from fairseq_syntax.inference.folder_part import PARTS, FolderPart, Training
from fairseq_syntax.models.plugins import HOW_TO_SUPPLY, has_plugins, load_plugins

__all__ = ["FolderPart", "Training", "all_parts", "files_in", "parts_in"]


def all_parts() -> dict[str, type[FolderPart]]:
    if has_plugins():
        import fairseq_syntax.plugin  # noqa: F401  (a plugin may build on any of our models)

        load_plugins()
    return PARTS


def parts_in(settings: TranslationSettings) -> list[type[FolderPart]]:
    names = [name for name, is_there in (settings.model_extra or {}).items() if is_there is True]
    if unknown := [name for name in names if name not in all_parts()]:
        raise InputError(f"this model needs the transform part {unknown[0]}. {HOW_TO_SUPPLY}")
    return [PARTS[name] for name in names]


def files_in(settings: TranslationSettings) -> list[str]:
    return [part.file for part in parts_in(settings) if part.file]
