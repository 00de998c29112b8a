"""One attention head learns to point at each token's parent (Strubell et al., 2018; Pham et al., 2019)."""

from argparse import ArgumentParser, Namespace

from fairseq.data import Dictionary
from torch import Tensor

from fairseq_syntax.models.joint import JointModel
from fairseq_syntax.models.method import Method, Source, within
from fairseq_syntax.modules.loss import Loss, TreeBatch, classification_loss


class Lisa(Method, name="lisa"):
    """As in Pham et al., the head stays an ordinary one, and is never handed the true parents."""

    learns_trees = training_only = True

    def __init__(self, args: Namespace, dictionary: Dictionary) -> None:
        super().__init__(args, dictionary)
        self.attends_in = [args.lisa_layer]
        self.schemes = list(args.parser_labels)
        within(args, "encoder_attention_heads", len(self.schemes))  # Each scheme takes one.

    @staticmethod
    def add_args(parser: ArgumentParser) -> None:
        parser.add_argument("--lisa-layer", type=int, default=1, help="the encoder layer of that head (1)")

    @staticmethod
    def check_args(args: Namespace) -> None:
        within(args, "lisa_layer", 1, args.encoder_layers)

    def attend(self, scores: Tensor, source: Source) -> Tensor:
        source.kept["lisa"] = scores
        return scores

    def loss(self, model: JointModel, source: Source, trees: TreeBatch) -> Loss:
        scores = source.kept["lisa"][:, self.schemes.index(trees["scheme"])].float()
        scores = scores.masked_fill(~source.mask[:, None, :], -1e9)
        return classification_loss(self.name, scores, trees["arcs"]["heads"])
