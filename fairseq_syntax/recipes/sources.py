"""Finding a recipe's files: in --data-dir, beside the recipe, or by a pinned download."""

import re
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel

from fairseq_syntax.errors import InputError
from fairseq_syntax.recipes import chinese_treebanks, sample
from fairseq_syntax.recipes.documents import Document, Key
from fairseq_syntax.recipes.loading import CONFIGS
from fairseq_syntax.recipes.schema import Recipe
from fairseq_syntax.recipes.sections import Files
from fairseq_syntax.text.lines import COMPRESSIONS, read_lines

_COPIED = ("subword_model", "dictionary", "checkpoint")
_ON_HUB = ("bert", "encoder", "from")
_COMPRESSED = ("", *(f".{suffix}" for suffix in COMPRESSIONS))
REGISTRY = CONFIGS / "public-data.tsv"
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)


def public_files() -> dict[str, list[str]]:
    """The address and SHA-256 of each file that a recipe may name without having it."""
    return {name: rest for name, *rest in (line.split("\t") for line in read_lines(REGISTRY))}


def resolve_files(recipe: Recipe, locate: Callable[[Path, Key], Path]) -> Recipe:
    """A copy in which each path is what `locate` makes of it, and each group of files has its encoding."""

    def visit(value: object, key: Key) -> object:
        if isinstance(value, Path):
            return locate(value, key)
        if isinstance(value, list):
            return [visit(item, (*key, index)) for index, item in enumerate(value)]
        if isinstance(value, dict):
            return {name: visit(item, (*key, name)) for name, item in value.items()}
        if not isinstance(value, BaseModel):
            return value
        fields = {
            name: visit(getattr(value, name), (*key, field.alias or name))
            for name, field in type(value).model_fields.items()
            if name in value.model_fields_set
        }
        if isinstance(value, Files):
            fields["encoding"] = value.encoding or recipe.encoding
        return value.model_copy(update=fields)

    resolved = visit(recipe, ())
    assert isinstance(resolved, Recipe)
    return resolved


class Sources:
    def __init__(self, document: Document, data_dir: Path | None) -> None:
        if data_dir and not data_dir.is_dir():
            raise InputError(f"--data-dir {data_dir} is not a folder")
        self.document = document
        self.data_dir = data_dir
        self.found = list(document.files)  # Every file and folder of the user's that the run reads.

    def find(self, path: Path, key: Key) -> Path:
        """The absolute path of a user's file. The name of a public file or model stays as it is."""
        folders = [folder for folder in (self.data_dir, self.document.origin_of(key).folder) if folder]
        candidates = [(folder / path.expanduser()).absolute() for folder in folders]
        is_folder = key[-1] in ("model", "data_bin", *_ON_HUB)
        suffixes = [""] if key[-1] in _COPIED else _COMPRESSED
        for found in (Path(f"{candidate}{suffix}") for candidate in candidates for suffix in suffixes):
            # Not a pipe, which the first of several readings would use up.
            is_file = found.is_file() and not is_folder
            if is_file or (found.is_dir() and (is_folder or key[0] == "treebanks")):
                self.found.append(found)
                return found
        if key[-1] in _ON_HUB and _HUB_NAME.fullmatch(path.as_posix()):
            return path
        is_generated = path.as_posix() in (*sample.FILES, *chinese_treebanks.FILES.values())
        if is_generated or (not self.data_dir and path.as_posix() in public_files()):
            return path
        places = [str(place) for place in dict.fromkeys(candidates) if not place.is_relative_to(CONFIGS)]
        kind = "folder" if is_folder else "file"
        cause = f"there is no {kind} {' or '.join(places)}" if places else f"--data-dir must hold {path}"
        raise self.document.error(key, cause)


def fetch(path: Path, key: Key) -> Path:
    """Download a file that `Sources.find` left as a name."""
    if path.is_absolute() or key[-1] in _ON_HUB:
        return path
    import pooch

    url, digest = public_files()[path.as_posix()]
    folder = Path(pooch.os_cache("fairseq-syntax")) / path.parent
    try:
        return Path(pooch.retrieve(url, f"sha256:{digest}", path.name, folder))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot download {url}: {error}\nWithout a network, pass --data-dir") from None
