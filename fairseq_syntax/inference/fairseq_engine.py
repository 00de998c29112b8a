"""fairseq's beam search."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from fairseq.data import data_utils
from fairseq.sequence_generator import SequenceGenerator
from torch import Tensor

from fairseq_syntax.inference.checkpoints import restore
from fairseq_syntax.inference.folder import CHECKPOINT, ModelSettings, part_of
from fairseq_syntax.text.batches import batch_slices

_BATCH_TOKENS = 8000  # Over all beams.


def restore_translator(folder: Path, settings: ModelSettings, device: str | None) -> tuple[Any, Any]:
    assert settings.translation
    for segmenter in (settings.source, settings.translation.target):
        part_of(folder, f"dict.{segmenter.lang}.txt")
    return restore(part_of(folder, CHECKPOINT), folder, device)


def source_tokens(sources: Sequence[Sequence[str]], dictionary: Any, left_pad: bool) -> Tensor:
    """The pieces' numbers with an end of sentence, (batch, length)."""
    rows = [torch.tensor([*map(dictionary.index, pieces), dictionary.eos()]) for pieces in sources]
    return data_utils.collate_tokens(rows, dictionary.pad(), left_pad=left_pad)


class FairseqEngine:
    def __init__(self, folder: Path, settings: ModelSettings, device: str | None = None) -> None:
        self.task, self.model = restore_translator(folder, settings, device)
        self.model.make_generation_fast_(need_attn=False)
        self.device = next(self.model.parameters()).device

    def search(
        self, sources: Sequence[list[str]], max_length: int, beam: int, lenpen: float
    ) -> Iterator[list[str]]:
        source, target = self.task.source_dictionary, self.task.target_dictionary
        generator = SequenceGenerator([self.model], target, beam, max_len_b=max_length, len_penalty=lenpen)
        for batch in batch_slices([len(pieces) + 1 for pieces in sources], _BATCH_TOKENS // beam):
            tokens = source_tokens(sources[batch], source, self.task.cfg.left_pad_source).to(self.device)
            net_input = {"src_tokens": tokens, "src_lengths": (tokens != source.pad()).sum(dim=1)}
            for hypotheses in generator.generate([self.model], {"net_input": net_input}):
                yield [target[index] for index in hypotheses[0]["tokens"][:-1].tolist()]
