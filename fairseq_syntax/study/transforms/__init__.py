"""Ways to change the corpus. Each file has one, and `study/transform.py` has their hooks."""

from fairseq_syntax.study.transforms import (  # noqa: F401
    back_translate,
    distil,
    recombine,
    reorder,
    target_syntax,
    target_tree,
)
