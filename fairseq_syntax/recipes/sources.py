"""Finding a recipe's files: in --data-dir, beside the recipe, or by a pinned download."""

import re
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.recipes import sample
from fairseq_syntax.recipes.documents import Document, Key
from fairseq_syntax.recipes.loading import CONFIGS
from fairseq_syntax.text.lines import read_lines

REGISTRY = CONFIGS / "public-data.tsv"
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)


def public_files() -> dict[str, list[str]]:
    """The address and SHA-256 of each file that a recipe may name without having it."""
    return {name: rest for name, *rest in (line.split("\t") for line in read_lines(REGISTRY))}


class Sources:
    def __init__(self, document: Document, data_dir: Path | None) -> None:
        if data_dir and not data_dir.is_dir():
            raise InputError(f"--data-dir {data_dir} is not a folder")
        self.document = document
        self.data_dir = data_dir

    def find(self, path: Path, key: Key) -> Path:
        """The absolute path of a user's file. The name of a public file or model stays as it is."""
        folders = [folder for folder in (self.data_dir, self.document.origin_of(key).folder) if folder]
        candidates = [(folder / path.expanduser()).absolute() for folder in folders]
        for candidate in candidates:
            for variant in (candidate, Path(f"{candidate}.gz")):
                # A pipe would be used up by the first of several readings.
                is_model = key[-1] in ("model", "bert")
                if (variant.is_dir() and (is_model or key[0] == "treebanks")) or (
                    variant.is_file() and not is_model
                ):
                    return variant
        if key[-1] == "bert" and _HUB_NAME.fullmatch(path.as_posix()):
            return path
        if path.as_posix() in sample.FILES or (not self.data_dir and path.as_posix() in public_files()):
            return path
        places = [str(place) for place in dict.fromkeys(candidates) if not place.is_relative_to(CONFIGS)]
        cause = f"there is no file {' or '.join(places)}" if places else f"--data-dir must hold {path}"
        raise self.document.error(key, cause)


def fetch(path: Path, out: Path) -> Path:
    """Download or make a file that `Sources.find` left as a name."""
    if path.is_absolute():
        return path
    if path.as_posix() in sample.FILES:
        return sample.write_file(path.as_posix(), out).absolute()
    import pooch

    url, digest = public_files()[path.as_posix()]
    folder = Path(pooch.os_cache("fairseq-syntax")) / path.parent
    try:
        return Path(pooch.retrieve(url, f"sha256:{digest}", path.name, folder))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot download {url}: {error}\nWithout a network, pass --data-dir") from None
