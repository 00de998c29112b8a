"""Train a fairseq Transformer together with a dependency parser of its source language.

Importing this package is cheap: torch and fairseq load with `fairseq_syntax.plugin`.
"""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fairseq_syntax.inference.model import Model


def load(
    folder: str | os.PathLike[str], device: str | None = None, parser_command: str | None = None
) -> "Model":
    """Open a model folder, to `translate` and `parse` with it."""
    from fairseq_syntax.inference.model import Model

    return Model(folder, device, parser_command)
