"""The place of each word in its tree, as input features: tag, relation, depth and distance to the head."""

from argparse import Namespace

import torch
from fairseq.data import Dictionary
from torch import Tensor, nn

from fairseq_syntax.models.method import Method, Source
from fairseq_syntax.modules.loss import IGNORED
from fairseq_syntax.modules.positions import root_positions, word_spans
from fairseq_syntax.modules.subtrees import ancestors

_DEPTHS = 10  # Deeper words share the last row.
_DISTANCE_CLASSES = 6  # A direction has 1, 2 to 3, 4 to 7 and so on. Longer arcs share the last.
_SHARE = 0.25  # A feature's size at the start, against the embedding's.


class TreeFeatures(Method, name="tree-features"):
    """They are added to the embedding of each of the word's subwords."""

    reads_trees = True

    def __init__(self, args: Namespace, dictionary: Dictionary) -> None:
        super().__init__(args, dictionary)
        width = args.encoder_embed_dim
        (labels,) = args.parser_labels.values()
        sizes = len(args.parser_tags) + 1, len(labels) + 1, _DEPTHS, 2 * _DISTANCE_CLASSES + 1
        self.tables = nn.ModuleList(nn.Embedding(size, width) for size in sizes)
        # Small weights and a factor, as the embedding has, so that both learn at a like pace.
        self.scale = _SHARE * width**0.5
        for weight in self.tables.parameters():
            nn.init.normal_(weight, std=width**-0.5)

    def start_neutral(self) -> None:
        for weight in self.tables.parameters():
            nn.init.zeros_(weight)

    def embed(self, embedded: Tensor, source: Source) -> Tensor:
        rows = zip(self.tables, self.features(source), strict=True)
        return embedded + self.scale * torch.stack([table(row) for table, row in rows]).sum(dim=0)

    @staticmethod
    def features(source: Source) -> list[Tensor]:
        """The rows of the four tables, each (batch, length). Depth and distance count words."""
        heads, words = source.tree["heads"], source.tree["words"]
        depths = (ancestors(heads) & words[:, None]).sum(dim=2) - 1
        numbers = words.cumsum(dim=1)
        has_head = (heads != IGNORED) & (heads != root_positions(source.mask))
        offsets = torch.where(has_head, numbers.gather(1, heads.clamp(min=0)) - numbers, 0)
        bounds = 2 ** torch.arange(_DISTANCE_CLASSES, device=heads.device)
        classes = offsets.sign() * torch.bucketize(offsets.abs(), bounds, right=True)
        _, last = word_spans(words, source.mask)
        of_words = source.tree["labels"] - IGNORED, depths.clamp(0, _DEPTHS - 1), classes + _DISTANCE_CLASSES
        return [source.tree["tags"] - IGNORED, *(feature.gather(1, last) for feature in of_words)]
