"""fairseq's beam search."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
from fairseq.data import Dictionary, data_utils
from fairseq.search import BeamSearch
from fairseq.sequence_generator import SequenceGenerator
from fairseq.sequence_scorer import SequenceScorer
from numpy.typing import NDArray
from torch import Tensor

from fairseq_syntax.data.batches import InputTree, parsed_input, to_device
from fairseq_syntax.data.syntax_dataset import ControlTrees
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.checkpoints import restore
from fairseq_syntax.inference.engine import GPU_BATCH_TOKENS, Hypothesis, Resources, Search, Subwords
from fairseq_syntax.inference.folder import ModelSettings
from fairseq_syntax.models.joint import schemes_of
from fairseq_syntax.models.schemes import Schemes
from fairseq_syntax.text.parallel import batch_slices
from fairseq_syntax.translation.ensembles import reading_own_trees
from fairseq_syntax.trees.control_trees import CONTROLS
from fairseq_syntax.trees.layers import Sentence

_BATCH_TOKENS = 8000  # On a CPU, over all beams.


def source_tokens(sources: Sequence[Sequence[str]], dictionary: Dictionary, left_pad: bool) -> Tensor:
    """The subwords' numbers with an end of sentence, (batch, length)."""
    rows = [torch.tensor([*map(dictionary.index, subwords), dictionary.eos()]) for subwords in sources]
    return data_utils.collate_tokens(rows, dictionary.pad(), left_pad=left_pad)


def _block_repeats(size: int, tokens: Tensor, log_probs: Tensor, _: int, __: int, step: int) -> Tensor:
    """fairseq's own looks for the last n-gram in the padding of `tokens`, and so blocks nothing.

    `tokens` is (hypotheses, longest), and `log_probs` (hypotheses, vocabulary).
    """
    written = tokens[:, : step + 1]
    if written.size(1) >= size:
        ngrams = written.unfold(1, size, 1)
        rows, places = (ngrams[:, :, :-1] == written[:, None, 1 - size :]).all(dim=2).nonzero(as_tuple=True)
        log_probs[rows, ngrams[rows, places, -1]] = -math.inf
    return log_probs


class _OwnLimits(BeamSearch):
    """Each sentence ends at its own length limit. A small model pays more for a step than for its rows,
    and with fairseq's one limit a batch, sentences of different lengths could not share their steps.
    """

    def __init__(self, dictionary: Dictionary, limits: Tensor) -> None:
        super().__init__(dictionary)
        self.limits = limits

    def step(
        self, step: int, log_probs: Tensor, scores: Tensor, tokens: Tensor, rows: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """`log_probs` is (sentences, beam, vocabulary), and `rows` their places in the batch as it began."""
        (ending,) = (self.limits[rows] <= step).nonzero(as_tuple=True)
        log_probs[ending, :, : self.eos] = -math.inf
        log_probs[ending, :, self.eos + 1 :] = -math.inf
        return super().step(step, log_probs, scores, tokens, rows)


class FairseqEngine:
    """Its `members` have the same dictionaries, and each reads the trees if it does so alone."""

    def __init__(self, members: Sequence[tuple[Path, ModelSettings]], resources: Resources) -> None:
        if resources.threads:
            torch.set_num_threads(resources.threads)
        tasks, self.models = zip(*(restore(*member, resources.device) for member in members), strict=True)
        self.task = tasks[0]
        if len({task.cfg.left_pad_source for task in tasks}) > 1:
            raise InputError("the models cannot form an ensemble: they differ in --left-pad-source")
        for model in self.models:
            model.make_generation_fast_(need_attn=False)
        self.device = next(self.models[0].parameters()).device
        self.batch_size = resources.batch_size

    def search(
        self, sources: Sequence[Subwords], search: Search, trees: Sequence[Sentence]
    ) -> Iterator[list[Hypothesis]]:
        target = self.task.target_dictionary
        for batch in self._batches([len(subwords) + 1 for subwords in sources], search.beam):
            limits = search.max_lengths[batch]
            generator = SequenceGenerator(
                self.models,
                target,
                search.beam,
                max_len_b=max(limits),
                min_len=search.min_length,
                len_penalty=search.lenpen,
                search_strategy=_OwnLimits(target, torch.tensor(limits[::-1], device=self.device)),
            )
            if search.no_repeat:
                generator.repeat_ngram_blocker = partial(_block_repeats, search.no_repeat)
            for beam in self._generate(generator, sources[batch], trees[batch]):
                yield [
                    Hypothesis(
                        [target[index] for index in found["tokens"][:-1].tolist()],
                        float(found["score"]) / math.log(2),
                    )
                    for found in beam[: search.nbest]
                ]

    def log_probs(
        self, sources: Sequence[Subwords], targets: Sequence[Subwords], trees: Sequence[Sentence]
    ) -> Iterator[list[float]]:
        scorer = SequenceScorer(self.task.target_dictionary)
        lengths = (max(map(len, pair)) + 1 for pair in zip(sources, targets, strict=True))
        for batch in self._batches(list(accumulate(lengths, max)), beam=4):
            for (found,) in self._generate(scorer, sources[batch], trees[batch], targets[batch]):
                yield found["positional_scores"].tolist()

    def _batches(self, sizes: Sequence[int], beam: int) -> Iterator[slice]:
        if self.batch_size:
            return batch_slices([1] * len(sizes), self.batch_size)
        tokens = _BATCH_TOKENS if self.device.type == "cpu" else GPU_BATCH_TOKENS
        return batch_slices(sizes, tokens // beam)

    def _generate(
        self,
        generator: SequenceGenerator | SequenceScorer,
        sources: Sequence[Subwords],
        trees: Sequence[Sentence],
        targets: Sequence[Subwords] = (),
    ) -> list[list[dict[str, Tensor]]]:
        # fairseq's LSTM wants the longest sentence first.
        net_input, own_trees = self.inputs(sources[::-1], trees[::-1])
        sample: dict[str, object] = {"net_input": net_input}
        if targets:
            dictionary = self.task.target_dictionary
            tokens = source_tokens(targets[::-1], dictionary, left_pad=False).to(self.device)
            previous = tokens.roll(1, dims=1).masked_fill(tokens == dictionary.pad(), dictionary.pad())
            previous[:, 0] = dictionary.eos()
            net_input["prev_output_tokens"] = previous
            sample["target"] = tokens
        with reading_own_trees(self.models, own_trees):
            return generator.generate(self.models, sample)[::-1]

    def inputs(
        self, sources: Sequence[Subwords], trees: Sequence[Sentence]
    ) -> tuple[dict[str, Tensor], list[InputTree | None]]:
        """The encoders' input, and the tree that each model reads."""
        dictionary = self.task.source_dictionary
        tokens = source_tokens(sources, dictionary, self.task.cfg.left_pad_source)
        mask = tokens != dictionary.pad()
        own_trees = [_input_tree(schemes_of(model), trees, mask.numpy()) for model in self.models]
        return to_device(({"src_tokens": tokens, "src_lengths": mask.sum(dim=1)}, own_trees), self.device)


def _input_tree(schemes: Schemes, trees: Sequence[Sentence], mask: NDArray) -> InputTree | None:
    if not (names := schemes.input_names):
        return None
    (scheme,) = schemes.dependency
    if scheme in CONTROLS:
        return ControlTrees(scheme).as_input(np.arange(len(mask)), mask, names)
    return parsed_input(trees, mask, names)
