"""What a run needs to know of the model folder that it starts from."""

from dataclasses import dataclass
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.folder import CHECKPOINT, SIDES, ModelSettings, TranslationSettings
from fairseq_syntax.inference.integrity import verify
from fairseq_syntax.inference.parts import parts_in
from fairseq_syntax.inference.spelling import Speller
from fairseq_syntax.text.segmenters import Segmenter


@dataclass(frozen=True)
class Start:
    folder: Path
    settings: ModelSettings
    translation: TranslationSettings
    shape: dict[str, object]  # The flags that give any of our Transformers its translator.
    flags: dict[str, object]  # All of its model's that a command line can give.
    needs_own_arch: bool  # It translates with a part that only its architecture has.
    simplifies: bool  # Translating converts its source to Simplified script.

    @property
    def arch(self) -> str:
        return self.settings.arch

    @property
    def checkpoint(self) -> Path:
        return self.folder / CHECKPOINT

    @property
    def segmenters(self) -> tuple[Segmenter, Segmenter]:
        return self.settings.source, self.translation.target


def read_start(folder: Path) -> Start:
    """Refuse a model that the baseline and the joint models could not go on from."""
    # These import torch, which a run without such a model may not need.
    from fairseq_syntax.data.checkpoint_files import model_flags, read_state
    from fairseq_syntax.inference.checkpoints import check_supplied
    from fairseq_syntax.models.abilities import abilities_of
    from fairseq_syntax.models.finetuning import shape_flags
    from fairseq_syntax.models.method import methods_in

    settings = ModelSettings.load(folder)
    translation = settings.translation
    if translation is None:
        raise InputError(f"{folder} holds a parser, not a translator")
    if translation.engine != "fairseq":
        raise InputError(f"{folder} is exported: start from the folder that it was made from")
    if any(settings.segmenter(side).truecased for side in SIDES):
        raise InputError(f"{folder} was trained on truecased text, and a run cannot truecase its corpus")
    verify(folder, settings)
    state = read_state(folder / CHECKPOINT)
    check_supplied(state, folder)
    flags = model_flags(state)
    added = [
        name for name, method in methods_in(flags.get("methods") or "").items() if not method.training_only
    ]
    if added := added + [part.name for part in parts_in(translation)]:
        raise InputError(f"{folder} translates with {added[0]}: start from a baseline or a joint model")
    return Start(
        folder,
        settings,
        translation,
        shape_flags(state),
        {flag: value for flag, value in flags.items() if value and isinstance(value, str | int | float)},
        bool(abilities_of({"arch": settings.arch}).export_obstacle),
        Speller(settings.source.lang, settings.vocabulary(folder, "source")).is_simplified,
    )
