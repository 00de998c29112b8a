"""Plugins that last for one test."""

import os
import re
import sys

from fairseq_syntax.models import method, plugins
from fairseq_syntax.recipes import transform
from fairseq_syntax.study import transforms  # noqa: F401  (they must be in the registry that is copied)
from tests.support import ROOT


def manuals_example(folder):
    """The user's folder, as docs/extending.md has it."""
    page = (ROOT / "docs/extending.md").read_text()
    example, _ = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    file = folder / re.search(r"Save this as `(.*?)`", page)[1]
    file.parent.mkdir()
    file.write_text(example)
    return folder / re.search(rf"export {plugins.VARIABLE}=(.*)", page)[1]


def supply(monkeypatch, *paths):
    monkeypatch.setattr(method, "_METHODS", dict(method.all_methods()))
    monkeypatch.setattr(transform, "_TRANSFORMS", transform.all_transforms())
    monkeypatch.setattr(plugins, "_outcomes", {})
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv(plugins.VARIABLE, os.pathsep.join(map(str, paths)))
