"""The encoder's states, added to the translator's embedding by one linear map."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from fairseq.data import Dictionary
from torch import Tensor, nn

from fairseq_syntax.models.encoder.files import encoder_digest, load_layers, load_tokenizer
from fairseq_syntax.models.encoder.frozen import FrozenEncoder
from fairseq_syntax.models.method import Method, Source
from fairseq_syntax.modules.dropout import Dropout

_DROPOUT = 0.1


class EncoderEmbedding(Method):
    """It is no syntax, and so none of `--methods`. It comes first, so that every head and method reads it."""

    name = "pretrained"

    def __init__(self, args: Namespace, dictionary: Dictionary) -> None:
        super().__init__(args, dictionary)
        if "pretrained_digest" not in vars(args):  # A checkpoint has it.
            if Path(args.pretrained_encoder).is_dir():
                args.pretrained_encoder = str(Path(args.pretrained_encoder).absolute())
            layers = load_layers(args.pretrained_encoder)
            args.pretrained_digest = encoder_digest(layers, load_tokenizer(args.pretrained_encoder))
            args.pretrained_width = layers.config.hidden_size
        self.frozen = FrozenEncoder(args.pretrained_encoder, args.pretrained_digest, dictionary)
        self.dropout = Dropout(_DROPOUT)
        self.projection = nn.Linear(args.pretrained_width, args.encoder_embed_dim, bias=False)

    @staticmethod
    def add_args(parser: ArgumentParser) -> None:
        # fairseq keeps the name `encoder` for a section of its own settings.
        parser.add_argument(
            "--pretrained-encoder",
            "--encoder",
            metavar="NAME",
            help="a Hugging Face encoder's name or folder; its frozen states join the source's embedding",
        )

    def start_neutral(self) -> None:
        nn.init.zeros_(self.projection.weight)

    def embed(self, embedded: Tensor, source: Source) -> Tensor:
        states = self._states(source).to(self.projection.weight.dtype)
        return embedded + self.projection(self.dropout(states))

    def _states(self, source: Source) -> Tensor:
        """(batch, length, width). A batch may bring those of some sentences, and the input for the others."""
        given = source.encoder_states
        if not given:
            return self.frozen(source.tokens)
        if "inputs" not in given:
            return given["stored"]
        computed = self.frozen.states(given["inputs"], source.tokens.shape)
        return computed + given["stored"] if "stored" in given else computed
