"""Attention heads over constituents of several sizes (Hao et al., 2019). It adds no weight."""

from argparse import ArgumentParser, Namespace

import torch
from fairseq.data import Dictionary
from torch import Tensor

from fairseq_syntax.models.method import Method, Source, within
from fairseq_syntax.modules.positions import word_spans
from fairseq_syntax.modules.subtrees import ancestors


class PhraseHeads(Method, name="phrase-heads"):
    """A constituent's key and value are the means of its tokens'.

    So its score is their mean score, and they share its weight equally.
    """

    reads_trees = True

    def __init__(self, args: Namespace, dictionary: Dictionary) -> None:
        super().__init__(args, dictionary)
        self.attends_in = [args.phrase_heads_layer]
        heads = args.encoder_attention_heads
        self.depths = args.phrase_heads_depths or min(3, heads - 1)
        self.heads_each = heads // (self.depths + 1)

    @staticmethod
    def add_args(parser: ArgumentParser) -> None:
        parser.add_argument("--phrase-heads-layer", type=int, default=1, help="the encoder layer (1)")
        parser.add_argument(
            "--phrase-heads-depths",
            type=int,
            default=0,
            help="sizes of constituent (3, if there are 4 heads)",
        )

    @staticmethod
    def check_args(args: Namespace) -> None:
        within(args, "encoder_attention_heads", 2)
        within(args, "phrase_heads_layer", 1, args.encoder_layers)
        within(args, "phrase_heads_depths", 0, args.encoder_attention_heads - 1)

    def attend(self, scores: Tensor, source: Source) -> Tensor:
        count = self.depths * self.heads_each
        # The last heads, since lisa takes the first.
        plain, pooled = scores.split([scores.size(1) - count, count], dim=1)
        together = self.constituents(source).repeat_interleave(self.heads_each, dim=1).to(scores.dtype)
        sizes = together.sum(dim=2, keepdim=True)
        return torch.cat([plain, pooled @ (together / sizes) - sizes.log()], dim=1)

    def constituents(self, source: Source) -> Tensor:
        """(batch, depths, token, other): whether both are in one subtree of a word at that depth.

        The root's dependents have the first depth. A word above a depth stands alone there.
        """
        _, last = word_spans(source.tree["words"], source.mask)
        above = ancestors(source.tree["heads"]).take_along_dim(last[:, :, None], dim=1)
        # ROOT and the root word count too.
        depths = above.sum(dim=2) - 2
        wanted = torch.arange(1, self.depths + 1, device=last.device)[:, None]
        is_top = (depths[:, None] == wanted)[:, :, None] & above[:, None]
        tops = torch.where(is_top.any(dim=3), is_top.int().argmax(dim=3), last[:, None])
        return tops[:, :, :, None] == tops[:, :, None, :]
