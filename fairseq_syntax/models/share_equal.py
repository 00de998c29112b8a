"""share-equal: the parser head reads the Transformer encoder after its first layers."""

from argparse import ArgumentParser, Namespace
from typing import Any

from fairseq.models import register_model, register_model_architecture
from torch import Tensor, nn

from fairseq_syntax.data.input_trees import InputTree
from fairseq_syntax.models.abilities import Abilities
from fairseq_syntax.models.joint import JointTransformer, joint_architecture, set_default
from fairseq_syntax.models.method import Source
from fairseq_syntax.models.syntax_encoder import SyntaxEncoder
from fairseq_syntax.modules.flags import within


class ShareEqualEncoder(SyntaxEncoder):
    """It adds no weight to the encoder, and no work to translating."""

    def __init__(self, args: Namespace, dictionary: Any, embed_tokens: nn.Embedding) -> None:
        super().__init__(args, dictionary, embed_tokens)
        self.shared_layers = args.shared_layers
        self.parser_dim = embed_tokens.embedding_dim

    def parser_states(self, src_tokens: Tensor, src_tree: InputTree | None = None) -> Tensor:
        source = self.source(src_tokens, src_tree)
        states = self.forward_embedding(src_tokens, self.token_embeddings(source))[0].transpose(0, 1)
        with self.steering(source):
            for index in range(self.shared_layers):
                states = self.layers[index](states, encoder_padding_mask=~source.mask)
        return states.transpose(0, 1)

    def encode(self, src_tokens: Tensor, src_tree: InputTree | None = None) -> Source:
        source = self._encode(self.source(src_tokens, src_tree), return_all_hiddens=True)
        states = source.encoder_out["encoder_states"]
        if len(states) <= self.num_layers:
            # LayerDrop skipped a layer and does not say which, so the states cannot be told apart.
            source.parser_states = self.parser_states(src_tokens, src_tree)
        else:
            source.parser_states = states[self.shared_layers].transpose(0, 1)
        return source


@register_model("transformer_share_equal")
class ShareEqualTransformer(JointTransformer):
    abilities = Abilities(has_head=True, can_widen=True, training_cost=1.05, exports_as="transformer")

    @classmethod
    def add_args(cls, parser: ArgumentParser) -> None:
        super().add_args(parser)
        parser.add_argument("--shared-layers", type=int, help="encoder layers that the parser shares (2)")

    @classmethod
    def check_args(cls, args: Namespace) -> None:
        super().check_args(args)
        within(args, "shared_layers", 0, args.encoder_layers)

    @classmethod
    def build_encoder(cls, args: Namespace, src_dict: Any, embed_tokens: nn.Embedding) -> ShareEqualEncoder:
        return ShareEqualEncoder(args, src_dict, embed_tokens)


@register_model_architecture("transformer_share_equal", "transformer_share_equal")
def share_equal_architecture(args: Namespace) -> None:
    joint_architecture(args)
    set_default(args, "shared_layers", min(2, args.encoder_layers))
