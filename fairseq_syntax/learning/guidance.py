"""Guided alignment (Chen et al., 2016): attention heads of the decoder learn an aligner's links.

One head of the last layer learns which source subword the next target subword comes from. One head of the
layer below learns where the previous target subword came from. Without guidance few trainings develop that
second head, and a model that lacks it loses its place in the source.

The aligner learns from the data-bin as training starts, and links each batch as it is collated. So nothing
is stored, and recombined, concatenated and resplit pairs get links too.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import numpy as np
import torch
from fairseq.data import LanguagePairDataset
from fairseq.models import FairseqDecoder
from fairseq.models.lstm import LSTMDecoder
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from fairseq_syntax.bitext.subword_aligner import Batch, SubwordAligner
from fairseq_syntax.data.batches import pad_rows
from fairseq_syntax.text.parallel import batch_slices

# The most pairs of a source and a target subword to learn from. This bounds the aligner's time on any corpus.
MAX_SAMPLE_CELLS = 200_000_000
_BATCH_TOKENS = 2500


def learn_aligner(pairs: LanguagePairDataset) -> SubwordAligner:
    """Train an aligner on all `pairs`, or on an even sample if the corpus is large."""
    # The aligner's products are small, and numpy's idle threads would spin on the cores that train.
    threadpool_limits({"libscipy_openblas": 1})
    source_sizes, target_sizes = pairs.src_sizes.astype(np.int64), pairs.tgt_sizes.astype(np.int64)
    share = min(1, MAX_SAMPLE_CELLS / (source_sizes @ target_sizes))
    ids = np.linspace(0, len(pairs) - 1, max(1, round(share * len(pairs)))).round().astype(np.int64)
    longer = np.maximum(source_sizes, target_sizes)[ids]
    order = np.lexsort((source_sizes[ids] - target_sizes[ids], longer))
    pad = pairs.src_dict.pad()
    batches = [
        Batch(*(pad_rows([side[index].tolist() for index in part], pad) for side in (pairs.src, pairs.tgt)))
        for part in (ids[order[rows]] for rows in batch_slices(longer[order].tolist(), _BATCH_TOKENS))
    ]
    aligner = SubwordAligner((len(pairs.src_dict), len(pairs.tgt_dict)), pad)
    aligner.learn(batches, torch.get_num_threads())
    return aligner


@dataclass
class GuidedHead:
    """What the head computed in one pass: a Transformer's queries and keys, or an LSTM's weights."""

    width: int = 0
    queries: list[Tensor] = field(default_factory=list)  # (target, batch, width)
    keys: list[Tensor] = field(default_factory=list)  # (source, batch, width)
    weights: list[Tensor] = field(default_factory=list)  # One (source, batch) for each target position.

    def loss(self, links: Tensor, padding: Tensor) -> Tensor:
        """The summed cross-entropy against `links` (batch, target, source).

        `padding` (batch, source) is True at the source's padding.
        """
        if self.weights:
            log_probs = torch.stack(self.weights).permute(2, 0, 1).float().clamp(min=1e-9).log()
            # fairseq's LSTM moves the padding to the right.
            order = padding.int().argsort(dim=1, stable=True)
            links = links.take_along_dim(order[:, None, :], dim=2)
        elif self.queries:
            # A language tag, which the model puts first, has no link.
            queries = self.queries[0][-links.size(1) :].float()
            keys = self.keys[0][-links.size(2) :].float()
            with torch.autocast(links.device.type, enabled=False):
                scores = torch.einsum("tbw,sbw->bts", queries, keys) * self.width**-0.5
            log_probs = scores.masked_fill(padding[:, None, :], -1e9).log_softmax(dim=2)
        else:  # There is no such layer, or LayerDrop skipped it.
            return links.new_zeros(())
        return -(links * log_probs).sum()


@dataclass
class GuidedHeads:
    next_subword: GuidedHead = field(default_factory=GuidedHead)
    last_subword: GuidedHead = field(default_factory=GuidedHead)

    def loss(self, links: Tensor, source_padding: Tensor, target_padding: Tensor) -> tuple[Tensor, Tensor]:
        """Return both heads' summed cross-entropy, and the number of `links` (batch, target, source)."""
        links = links.float()
        last_links = nn.functional.pad(links[:, :-1], (0, 0, 1, 0)) * ~target_padding[:, :, None]
        next_loss = self.next_subword.loss(links, source_padding)
        last_loss = self.last_subword.loss(last_links, source_padding)
        return next_loss + last_loss, links.sum()


@contextmanager
def watching(decoder: FairseqDecoder) -> Iterator[GuidedHeads]:
    """Record what the guided heads compute in the passes that run inside this context.

    They are the first cross-attention head of each of the last two layers. The model gains no weight.
    """
    heads = GuidedHeads()

    with ExitStack() as hooks:

        def keep(module: nn.Module, outputs: list[Tensor], width: int = 0) -> None:
            def hook(_: nn.Module, inputs: object, output: Tensor | tuple[Tensor, Tensor]) -> None:
                # The output is copied, because fairseq scales the queries in place.
                outputs.append(output[..., :width].clone() if isinstance(output, Tensor) else output[1])

            hooks.enter_context(module.register_forward_hook(hook))

        if isinstance(decoder, LSTMDecoder):
            keep(decoder.attention, heads.next_subword.weights)
        else:
            # Iterating over `decoder.layers` itself would apply LayerDrop.
            layers = list(decoder.layers.children())[::-1]
            for head, layer in zip((heads.next_subword, heads.last_subword), layers, strict=False):
                head.width = layer.encoder_attn.head_dim
                keep(layer.encoder_attn.q_proj, head.queries, head.width)
                keep(layer.encoder_attn.k_proj, head.keys, head.width)
        yield heads
