"""The annotation schemes of a translation model, with their labels."""

from argparse import Namespace
from collections.abc import Mapping
from dataclasses import dataclass, field

from fairseq_syntax.data.batches import Names
from fairseq_syntax.storage import check_version

CHECKPOINT_VERSION = 1

Labels = Mapping[str, list[str]]  # Each scheme's, in the order of their numbers.


@dataclass(frozen=True)
class Schemes:
    """Read once from the training trees. A checkpoint keeps it, and so generates with no trees at hand."""

    dependency: Labels = field(default_factory=dict)
    constituency: Labels = field(default_factory=dict)
    input_tags: list[str] | None = None  # Only for a model that reads trees.

    @property
    def labels(self) -> Labels:
        """Every scheme's, in the order of the model's heads."""
        return {**self.dependency, **self.constituency}

    @property
    def input_names(self) -> Names | None:
        """The labels and tags of the trees in the model's input, if it reads any."""
        if self.input_tags is None:
            return None
        (labels,) = self.dependency.values()
        return {"labels": labels, "tags": self.input_tags}

    def store_in(self, args: Namespace) -> None:
        """fairseq saves `args` in each checkpoint, and methods read their labels there."""
        args.syntax_format_version = CHECKPOINT_VERSION
        args.parser_labels = dict(self.dependency)
        args.phrase_labels = dict(self.constituency)
        if self.input_tags is not None:
            args.parser_tags = self.input_tags

    @classmethod
    def stored_in(cls, args: Namespace) -> "Schemes | None":
        stored = vars(args)
        if "parser_labels" not in stored:
            return None
        check_version("the checkpoint", args.syntax_format_version, CHECKPOINT_VERSION)
        return cls(args.parser_labels, stored.get("phrase_labels", {}), stored.get("parser_tags"))
