"""A teacher's distribution over each word's heads as the target, in place of its one best arc."""

import torch
from torch import Tensor

from fairseq_syntax.data.arcs import Arcs
from fairseq_syntax.models.pretrained_parser import PretrainedParser


@torch.no_grad()
def soften(teacher: PretrainedParser, tokens: Tensor, arcs: Arcs) -> Arcs:
    """`arcs` over `tokens` (batch, length), with `soft_heads`. Arcs inside words stay certain."""
    states, word_of = teacher.to(tokens.device).eval()(tokens)
    head, words = teacher.parser.head, arcs["words"]
    is_word = torch.arange(states.size(1), device=tokens.device) <= word_of.amax(dim=1, keepdim=True)
    scores = head.score_arcs(head.features(states), is_word)
    scores = scores.take_along_dim(word_of[:, :, None], dim=1).take_along_dim(word_of[:, None, :], dim=2)
    soft = scores.masked_fill(~words[:, None, :], -torch.inf).softmax(dim=2)
    certain = torch.nn.functional.one_hot(arcs["heads"].clamp(min=0), tokens.size(1))
    return {**arcs, "soft_heads": torch.where(words[:, :, None], soft, certain)}
