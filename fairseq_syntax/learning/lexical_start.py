"""`--lexical-start`: first weights with which a new Transformer already translates subword by subword.

Each source embedding starts near the embeddings of its translations. The attention that guided alignment
trains starts as a copy, so a source state that it picks reaches the output layer as it is.
"""

import numpy as np
import torch
from fairseq.models.transformer import TransformerModel
from scipy.sparse import csr_array
from torch import nn

# The weight of an embedding's random start, which tells two subwords with the same translation apart.
_OWN_SHARE = 0.15
_COPY_GAIN = 3  # The copy must outweigh the embedding of the subword before.


@torch.no_grad()
def start_from_lexicon(model: TransformerModel, lexicon: csr_array) -> None:
    """Initialise the `model` from the link counts in `lexicon` (source vocabulary, target vocabulary).

    The encoder and the decoder must have the same width.
    """
    source, target = model.encoder.embed_tokens, model.decoder.embed_tokens
    if source is not target:
        outputs = model.decoder.output_projection.weight.numpy(force=True)
        means = (lexicon @ outputs) / (np.asarray(lexicon.sum(axis=1))[:, None] + 1)
        directions = torch.from_numpy(means) + _OWN_SHARE * source.weight
        source.weight.copy_(nn.functional.normalize(directions, dim=1))
        source.weight[source.padding_idx] = 0
    for name, module in model.named_modules():
        if name.startswith(("encoder.layers.", "decoder.layers.")) and isinstance(module, nn.Linear):
            module.reset_parameters()  # torch's initial weights are smaller than fairseq's.
    attention = model.decoder.layers[-1].encoder_attn
    nn.init.eye_(attention.v_proj.weight)
    nn.init.eye_(attention.out_proj.weight).mul_(_COPY_GAIN)
