"""share-equal: the parser head reads the Transformer encoder after its first layers."""

from argparse import ArgumentParser, Namespace

from fairseq.data import Dictionary
from fairseq.models import register_model, register_model_architecture
from torch import Tensor, nn

from fairseq_syntax.models.abilities import Abilities
from fairseq_syntax.models.joint import JointTransformer, joint_architecture, register_sizes, set_default
from fairseq_syntax.models.method import Source
from fairseq_syntax.models.syntax_encoder import SyntaxEncoder, TransformerOut
from fairseq_syntax.modules.flags import within


class ShareEqualEncoder(SyntaxEncoder):
    """It adds no weight to the encoder, and no work to translating."""

    def __init__(self, args: Namespace, dictionary: Dictionary, embed_tokens: nn.Embedding) -> None:
        super().__init__(args, dictionary, embed_tokens)
        self.shared_layers = args.shared_layers
        self.parser_dim = embed_tokens.embedding_dim

    def encode(self, source: Source) -> tuple[TransformerOut, Tensor]:
        out = self.run_layers(source, self.token_embeddings(source), return_all_hiddens=True)
        if len(out["encoder_states"]) <= self.num_layers:
            # LayerDrop skipped a layer and does not say which, so the states cannot be told apart.
            return out, self.parser_states(source)
        return out, out["encoder_states"][self.shared_layers].transpose(0, 1)

    def parser_states(self, source: Source) -> Tensor:
        tokens, token_embeddings = self.with_tag(source.tokens, self.token_embeddings(source))
        states = self.forward_embedding(tokens, token_embeddings)[0].transpose(0, 1)
        with self.score_hooks(source):
            for index in range(self.shared_layers):
                states = self.layers[index](states, encoder_padding_mask=tokens == self.padding_idx)
        return states[self.tags :].transpose(0, 1)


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
    def build_encoder(
        cls, args: Namespace, src_dict: Dictionary, embed_tokens: nn.Embedding
    ) -> ShareEqualEncoder:
        return ShareEqualEncoder(args, src_dict, embed_tokens)


@register_model_architecture("transformer_share_equal", "transformer_share_equal")
def share_equal_architecture(args: Namespace) -> None:
    joint_architecture(args)
    set_default(args, "shared_layers", min(2, args.encoder_layers))


register_sizes("transformer_share_equal")
