"""Between fairseq's datasets of tokens and `Sentences`."""

import numpy as np
import torch
from fairseq.data import ConcatDataset, FairseqDataset, LanguagePairDataset
from fairseq.data.indexed_dataset import MMapIndexedDataset
from torch import Tensor

from fairseq_syntax.data.sentences import Sentences


class FlatText(FairseqDataset):
    def __init__(self, sentences: Sentences) -> None:
        self.sentences = sentences
        self.sizes = sentences.sizes

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: int) -> Tensor:
        start = self.sentences.starts[index]
        tokens = self.sentences.layers["tokens"][start : start + self.sizes[index]]
        return torch.from_numpy(tokens.astype(np.int64))


def as_sentences(text: FairseqDataset) -> Sentences:
    """Those of the first part, if `text` has several. A memory-mapped file is not copied."""
    if isinstance(text, ConcatDataset):
        text = text.datasets[0]
    if isinstance(text, MMapIndexedDataset):
        # Mapped anew, since fairseq unmaps its own files when `text` is freed, under any view of them.
        tokens = np.asarray(np.memmap(text._bin_buffer_mmap.filename, text._index.dtype, "r"))
    else:
        tokens = np.concatenate([text[index].numpy() for index in range(len(text))])
    return Sentences(np.array(text.sizes), {"tokens": tokens})


def with_first_part(pairs: LanguagePairDataset, source: Sentences, target: Sentences) -> LanguagePairDataset:
    def replaced(text: FairseqDataset, first: Sentences) -> FairseqDataset:
        if isinstance(text, ConcatDataset):
            return ConcatDataset([FlatText(first), *text.datasets[1:]], text.sample_ratios)
        return FlatText(first)

    sources, targets = replaced(pairs.src, source), replaced(pairs.tgt, target)
    return LanguagePairDataset(
        sources,
        sources.sizes,
        pairs.src_dict,
        targets,
        targets.sizes,
        pairs.tgt_dict,
        left_pad_source=pairs.left_pad_source,
        left_pad_target=pairs.left_pad_target,
        shuffle=pairs.shuffle,
        pad_to_multiple=pairs.pad_to_multiple,
    )
