"""The linearised source tree as the encoder's input (Li et al., 2017; Currey and Heafield, 2018)."""

from argparse import Namespace

import torch
from fairseq.data import Dictionary
from torch import Tensor, nn

from fairseq_syntax.models.method import Interleaved, Method, Source
from fairseq_syntax.modules.flags import FlagError
from fairseq_syntax.modules.loss import IGNORED
from fairseq_syntax.modules.positions import root_positions
from fairseq_syntax.modules.subtrees import ancestors


class TreeInput(Method, name="tree-input"):
    """Brackets with the head's relation stand round each subtree of several words.

    As in Li et al.'s mixed encoder, the decoder attends to the subwords alone.
    """

    reads_trees = True

    def __init__(self, args: Namespace, dictionary: Dictionary) -> None:
        super().__init__(args, dictionary)
        (labels,) = args.parser_labels.values()
        self.brackets = nn.Embedding(len(labels) + 1, 2 * args.encoder_embed_dim)

    @staticmethod
    def check_args(args: Namespace) -> None:
        if args.encoder_learned_pos:
            raise FlagError("encoder_learned_pos", "tree-input's brackets would pass the learned positions")

    def interleave(self, embedded: Tensor, source: Source) -> Interleaved:
        places, opening, closing = self.places(source)
        length = int(places.max()) + 1
        brackets = self.brackets(source.tree["labels"] - IGNORED).to(embedded.dtype).chunk(2, dim=2)
        # What has no place goes to one more column, which is then cut off.
        targets = torch.cat([places, opening, closing], dim=1) % (length + 1)
        values = torch.cat([embedded, *brackets], dim=1)
        mixed = values.new_zeros(len(values), length + 1, values.size(2))
        mixed = mixed.scatter(1, targets[:, :, None].expand_as(values), values)
        mask = torch.arange(length, device=places.device) <= places.amax(dim=1, keepdim=True)
        return Interleaved(mixed[:, :length], mask, places.clamp(min=0))

    def places(self, source: Source) -> tuple[Tensor, Tensor, Tensor]:
        """Where each token goes, and the two brackets of its subtree. Each is (batch, length), or -1."""
        words = source.tree["words"]
        position = torch.arange(words.size(1), device=words.device)
        inside = ancestors(source.tree["heads"]).transpose(1, 2)
        is_phrase = ((inside & words[:, None]).sum(dim=2) > 1) & (position != root_positions(source.mask))
        first = torch.where(inside, position, words.size(1)).amin(dim=2)
        last = torch.where(inside, position, 0).amax(dim=2)
        opened = (is_phrase[:, None] & (first[:, None] <= position[:, None])).sum(dim=2)
        closed = (is_phrase[:, None] & (last[:, None] < position[:, None])).sum(dim=2)
        places = source.mask.cumsum(dim=1) - 1 + opened + closed

        def bracket(edge: Tensor, direction: int) -> Tensor:
            """Beyond the brackets of the inner phrases that have the same `edge`."""
            nested = (inside & is_phrase[:, None] & (edge[:, None] == edge[:, :, None])).sum(dim=2)
            return torch.where(is_phrase, places.gather(1, edge) + direction * nested, -1)

        return torch.where(source.mask, places, -1), bracket(first, -1), bracket(last, 1)
