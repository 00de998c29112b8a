"""Loading with transformers. No code that comes with a model is run."""

import importlib
import re
from pathlib import Path
from types import ModuleType
from typing import Any

from fairseq_syntax.errors import InputError, how_to_install

SUPPORTED = "only Marian (OPUS-MT), M2M100, NLLB and mBART-50 can be used"
# A config may name an attention kernel, which transformers would download and run.
SAFE_MODEL = {"attn_implementation": "eager", "dtype": "float32"}


def is_huggingface(model: str) -> bool:
    """Whether `model` is a folder that transformers saved, or no path at all and could be a hub's name."""
    path = Path(model)
    if path.exists():
        return (path / "config.json").is_file()
    return path.suffix != ".pt" and bool(re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", model))


def require(package: str) -> ModuleType:
    """One of the extra `transformers`."""
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError:
        raise InputError(f"a Hugging Face translator needs {package}: {how_to_install(package)}") from None


def quiet_transformers() -> ModuleType:
    transformers = require("transformers")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def load(kind: str, model: str, **options: object) -> Any:
    """`transformers.KIND.from_pretrained`."""
    loader = getattr(quiet_transformers(), kind)
    try:
        return loader.from_pretrained(model, trust_remote_code=False, **options)
    except Exception as error:  # Its loaders share no narrower class.
        cause = str(error).strip().partition("\n")[0]
        if cause.startswith("Weights only load failed"):  # torch's own message advises loading it unsafely.
            cause = "its checkpoint holds more than weights"
        what = "cannot be loaded" if Path(model).is_dir() else "is no folder, and the hub did not give it"
        raise InputError(f"{model} {what}: {cause}") from None


def load_weights(model: str) -> Any:
    translator, found = load(
        "AutoModelForSeq2SeqLM",
        model,
        weights_only=True,
        use_kernels=False,
        output_loading_info=True,
        **SAFE_MODEL,
    )
    if missing := found["missing_keys"]:  # transformers would leave them random.
        raise InputError(f"{model} is not whole: it has no {min(missing)}")
    return translator
