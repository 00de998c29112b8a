"""An import hook that lets fairseq 0.12.2 run on today's Python and torch.

`fairseq-train` imports fairseq before it reads `--user-dir`, so the plugin comes too late to repair it.
A `.pth` file calls `install` in every Python process of the environment. This module therefore imports
nothing, and the repairs load only once fairseq or one of its helpers is imported.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class RepairFinder:
    """Hands the few modules that need a repair to a repairing loader."""

    @staticmethod
    def find_spec(
        name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name == "omegaconf":
            # hydra imports this before anything that needs a repair. pytest, for which hydra is a plugin,
            # has by then put a finder of its own in front, which would take hydra's modules.
            install()
        if not name.startswith(("fairseq.", "hydra.", "antlr4.")):
            return None
        from fairseq_syntax_compat.repairs import repaired_spec

        return repaired_spec(name, path)


def install() -> None:
    sys.meta_path[:] = [RepairFinder, *(finder for finder in sys.meta_path if finder is not RepairFinder)]
