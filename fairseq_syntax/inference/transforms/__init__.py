"""What the transforms of `study/transforms/` do in translating. Importing this registers their parts."""

from fairseq_syntax.inference.transforms import brackets, reordering  # noqa: F401
