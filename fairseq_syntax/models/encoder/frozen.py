"""Running the encoder. It is no part of the model's weights, so checkpoints and optimizers never see it."""

from functools import cached_property, lru_cache

import torch
from fairseq.data import Dictionary
from torch import Tensor, nn

from fairseq_syntax.data.batches import to_device
from fairseq_syntax.errors import InputError
from fairseq_syntax.models.encoder.files import encoder_digest, load_layers
from fairseq_syntax.models.encoder.reader import EncoderInput, EncoderReader
from fairseq_syntax.modules.devices import has_native_bf16
from fairseq_syntax.speedups.int8 import has_fast_int8, use_int8
from fairseq_syntax.text.parallel import batch_slices

_BATCH_TOKENS = {"cpu": 600, "cuda": 32_000}  # A CPU is fastest with little padding, and within its cache.


class FrozenEncoder:
    """It loads nothing until it is used. `digest` is that of the encoder which the translator learnt from."""

    def __init__(self, name: str, digest: str, dictionary: Dictionary) -> None:
        self.name = name
        self.digest = digest
        self.dictionary = dictionary
        self._layers = lru_cache(1)(self._load)

    @cached_property
    def reader(self) -> EncoderReader:
        return EncoderReader(self.name, self.dictionary)

    def _load(self, device: torch.device) -> nn.Module:
        model = load_layers(self.name)
        if encoder_digest(model, self.reader.tokenizer) != self.digest:
            raise InputError(f"{self.name} is not the encoder that this model was trained with")
        if has_native_bf16(device):
            return model.to(device, torch.bfloat16)
        model.to(device, torch.float32)
        if has_fast_int8(device):
            use_int8(model)
        return model

    def __call__(self, tokens: Tensor) -> Tensor:
        """The states (batch, length, width) of the translator's `tokens` (batch, length)."""
        on_host = tokens.cpu().numpy()
        inputs = self.reader(on_host, on_host != self.dictionary.pad())
        return self.states(to_device(inputs, tokens.device), tokens.shape)

    @torch.no_grad()
    def states(self, inputs: EncoderInput, shape: torch.Size) -> Tensor:
        """Float16 (*shape, width): the mean of each subword's tokens, layer-normed. With none it is zero."""
        ids, mask, lengths = inputs["ids"], inputs["mask"], inputs["host_lengths"]
        model = self._layers(ids.device)
        batches = []
        with torch.autocast(ids.device.type, enabled=False):
            for rows in batch_slices(lengths.tolist(), _BATCH_TOKENS.get(ids.device.type, 600)):
                width = int(lengths[rows][-1])
                output = model(input_ids=ids[rows, :width], attention_mask=mask[rows, :width])
                batches.append(nn.functional.pad(output.last_hidden_state, (0, 0, 0, ids.size(1) - width)))
            tokens, subwords = inputs["links"]
            linked = torch.cat(batches).flatten(0, 1)[tokens].float()
            # After the norm, a sum is as good as a mean.
            sums = linked.new_zeros(shape.numel(), linked.size(1)).index_add_(0, subwords, linked)
            return nn.functional.layer_norm(sums, sums.shape[1:]).half().unflatten(0, shape)
