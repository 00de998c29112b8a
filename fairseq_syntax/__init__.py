"""Train a fairseq Transformer together with a dependency parser of its source language.

Importing this package is cheap: torch and fairseq load with `fairseq_syntax.plugin`.
"""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fairseq_syntax.inference.model import Model


def load(
    folder: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    device: str | None = None,
    parser_command: str | None = None,
    threads: int | None = None,
    batch_size: int | None = None,
) -> "Model":
    """Open a model folder, to `translate` and `parse` with it, or a list of them as an ensemble."""
    from fairseq_syntax.inference.engine import Resources
    from fairseq_syntax.inference.model import Model

    folders = [folder] if isinstance(folder, str | os.PathLike) else folder
    return Model(folders, Resources(device, threads, batch_size), parser_command)
