"""A word's relation and tag, and a subword's place in it, as input features (Sennrich and Haddow, 2016)."""

from argparse import ArgumentParser, Namespace

import torch
from fairseq.data import Dictionary
from torch import Tensor, nn

from fairseq_syntax.models.method import Method, Source, within
from fairseq_syntax.modules.loss import IGNORED
from fairseq_syntax.modules.positions import word_spans

_PLACES = 4  # A subword begins its word, ends it, does both or does neither.


class LabelFeatures(Method, name="label-features"):
    """As in the paper the input keeps its width: the features take the embedding's last columns."""

    reads_trees = True

    def __init__(self, args: Namespace, dictionary: Dictionary) -> None:
        super().__init__(args, dictionary)
        width = args.label_features_dim or max(2, args.encoder_embed_dim // 32)
        (labels,) = args.parser_labels.values()
        sizes = len(labels) + 1, len(args.parser_tags) + 1, _PLACES
        self.tables = nn.ModuleList(nn.Embedding(size, width) for size in sizes)

    @staticmethod
    def add_args(parser: ArgumentParser) -> None:
        parser.add_argument(
            "--label-features-dim", type=int, default=0, help="columns for each feature (1/32 of the width)"
        )

    @staticmethod
    def check_args(args: Namespace) -> None:
        within(args, "label_features_dim", 0, (args.encoder_embed_dim - 1) // 3)

    def embed(self, embedded: Tensor, source: Source) -> Tensor:
        tree = source.tree
        first, last = word_spans(tree["words"], source.mask)
        position = torch.arange(first.size(1), device=first.device)
        place = torch.where(position == first, 2, 0) + torch.where(position == last, 1, 0)
        numbers = tree["labels"].gather(1, last) - IGNORED, tree["tags"] - IGNORED, place
        features = torch.cat([table(part) for table, part in zip(self.tables, numbers, strict=True)], dim=2)
        return torch.cat([embedded[:, :, : -features.size(2)], features.to(embedded.dtype)], dim=2)
