"""fairseq's beam search."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from fairseq.data import Dictionary, data_utils
from fairseq.sequence_generator import SequenceGenerator
from torch import Tensor

from fairseq_syntax.data.batches import InputTree, parsed_input, to_device
from fairseq_syntax.data.syntax_dataset import ControlTrees
from fairseq_syntax.inference.checkpoints import restore
from fairseq_syntax.inference.folder import ModelSettings
from fairseq_syntax.models.joint import schemes_of
from fairseq_syntax.text.parallel import batch_slices
from fairseq_syntax.trees.control_trees import CONTROLS
from fairseq_syntax.trees.layers import Sentence

_BATCH_TOKENS = 8000  # Over all beams.


def source_tokens(sources: Sequence[Sequence[str]], dictionary: Dictionary, left_pad: bool) -> Tensor:
    """The subwords' numbers with an end of sentence, (batch, length)."""
    rows = [torch.tensor([*map(dictionary.index, subwords), dictionary.eos()]) for subwords in sources]
    return data_utils.collate_tokens(rows, dictionary.pad(), left_pad=left_pad)


class FairseqEngine:
    def __init__(self, folder: Path, settings: ModelSettings, device: str | None = None) -> None:
        self.task, self.model = restore(folder, settings, device)
        self.model.make_generation_fast_(need_attn=False)
        self.device = next(self.model.parameters()).device

    def search(
        self,
        sources: Sequence[list[str]],
        max_length: int,
        beam: int,
        lenpen: float,
        trees: Sequence[Sentence] = (),
    ) -> Iterator[list[str]]:
        target = self.task.target_dictionary
        generator = SequenceGenerator([self.model], target, beam, max_len_b=max_length, len_penalty=lenpen)
        for batch in batch_slices([len(subwords) + 1 for subwords in sources], _BATCH_TOKENS // beam):
            # fairseq's LSTM wants the longest sentence first.
            net_input = self._net_input(sources[batch][::-1], trees[batch][::-1])
            for hypotheses in reversed(generator.generate([self.model], {"net_input": net_input})):
                yield [target[index] for index in hypotheses[0]["tokens"][:-1].tolist()]

    def _net_input(
        self, sources: Sequence[list[str]], trees: Sequence[Sentence]
    ) -> dict[str, Tensor | InputTree]:
        dictionary = self.task.source_dictionary
        tokens = source_tokens(sources, dictionary, self.task.cfg.left_pad_source)
        mask = tokens != dictionary.pad()
        net_input: dict[str, Tensor | InputTree] = {"src_tokens": tokens, "src_lengths": mask.sum(dim=1)}
        schemes = schemes_of(self.model)
        if names := schemes.input_names:
            (scheme,) = schemes.dependency
            net_input["src_tree"] = (
                ControlTrees(scheme).as_input(np.arange(len(sources)), mask.numpy(), names)
                if scheme in CONTROLS
                else parsed_input(trees, mask.numpy(), names)
            )
        return to_device(net_input, self.device)
