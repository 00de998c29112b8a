"""Ways to change the corpus. Each file has one, and `study/transform.py` has their hooks."""

from fairseq_syntax.study.transforms import back_translate, distil, recombine, reorder, target_tree  # noqa: F401
