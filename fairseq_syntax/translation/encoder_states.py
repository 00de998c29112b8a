"""The pretrained encoder's states in training: from a cache on a CPU, and else computed for each batch."""

import logging
import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fairseq_syntax.data.sentences import Sentences
from fairseq_syntax.data.state_cache import StateCache, sentence_key
from fairseq_syntax.data.syntax_dataset import FirstPart
from fairseq_syntax.data.tree_store import dictionary_digest
from fairseq_syntax.models.encoder.frozen import FrozenEncoder
from fairseq_syntax.trees.layers import NO_NAME

logger = logging.getLogger(__name__)

CACHE = "encoder-states"
_LAYER = "encoder_states"  # Each subword's place in the cache. One that augmentation replaced has NO_NAME.
_NOT_STORED = NO_NAME - 1


def fits_on_disk(size: float, folder: Path) -> bool:
    """Checkpoints and other programs need room too, so the states leave at least as much free as they take.

    Those in `folder` count too, since each epoch may add the states of further parts.
    """
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    stored = sum(path.stat().st_size for path in folder.glob("*.states"))
    return os.access(existing, os.W_OK) and stored + size <= shutil.disk_usage(existing).free - size


class EncoderStates:
    """A changed pair keeps the states of the real pairs that it was made from, so each is computed once."""

    def __init__(self, encoder: FrozenEncoder, width: int, folder: Path | None) -> None:
        self.encoder = encoder
        self.width = width
        self.pad = encoder.dictionary.pad()
        digest = f"{encoder.digest}-{dictionary_digest(encoder.dictionary)[:16]}"
        self.cache = StateCache(folder, digest) if folder else None

    def store(self, sources: Sentences) -> None:
        if not self.cache:
            return
        keys = enumerate(_keys(sources))
        missing = {key: number for number, key in keys if key not in self.cache.places}
        sizes = {key: int(sources.sizes[number]) for key, number in missing.items()}
        size = sum(sizes.values()) * self.width * torch.float16.itemsize
        if not missing:
            return
        if not fits_on_disk(size, self.cache.folder):
            cause = f"the encoder's states ({size / 1e9:.1f} GB) cannot be written to {self.cache.folder}"
            logger.warning("%s, so each batch computes its own: see --encoder-cache", cause)
            return
        logger.info("the encoder's states will take %.1f GB in %s", size / 1e9, self.cache.folder)
        self.cache.store(
            sizes, lambda keys: self._compute(sources.take(np.array([missing[key] for key in keys])))
        )

    def _compute(self, sources: Sentences) -> NDArray:
        tokens = torch.from_numpy(sources.padded(self.pad))
        return self.encoder(tokens)[tokens != self.pad].numpy()

    def located(self, sources: Sentences) -> Sentences:
        """With the layer of places, which goes through augmentation with the tokens."""
        if not self.cache:
            return sources
        firsts = np.array([self.cache.places.get(key, _NOT_STORED) for key in _keys(sources)], dtype=np.int64)
        places = np.repeat(firsts, sources.sizes)
        places = np.where(places == _NOT_STORED, places, places + sources.positions())
        return Sentences(sources.sizes, {**sources.layers, _LAYER: places})

    def add_to(self, sources: FirstPart, batch: dict[str, Any]) -> None:
        tokens = batch["net_input"]["src_tokens"]
        places = None
        if _LAYER in sources.text.layers:
            places = sources.rows(_LAYER, batch["host_ids"], tokens.numpy() != self.pad, _NOT_STORED)
        batch["net_input"]["src_states"] = self.of_batch(tokens, places)
        for trees in batch["trees"]:
            if "src_tokens" in trees:
                trees["src_states"] = self.of_batch(trees["src_tokens"])

    def of_batch(self, tokens: Tensor, places: NDArray | None = None) -> dict[str, Any]:
        """For `tokens` (batch, length): the `stored` states, and the encoder's `inputs` for the rest."""
        numbers = tokens.numpy()
        mask = numbers != self.pad
        if not self.cache:
            return {"inputs": self.encoder.reader(numbers, mask)}
        if places is None:
            places = np.full(mask.shape, _NOT_STORED)
        unknown = mask & ((places == _NOT_STORED) & mask).any(axis=1, keepdims=True)
        sentences = Sentences(unknown.sum(axis=1)[unknown.any(axis=1)], {"tokens": numbers[unknown]})
        places[unknown] = self.located(sentences).layers[_LAYER]
        states: dict[str, Any] = {}
        if (is_stored := mask & (places >= 0)).any():
            stored = np.zeros((*mask.shape, self.width), np.float16)
            stored[is_stored] = self.cache.read(places[is_stored])
            states["stored"] = torch.from_numpy(stored)
        if (to_compute := mask & (places == _NOT_STORED)).any():
            states["inputs"] = self.encoder.reader(numbers, to_compute)
        return states


def _keys(sources: Sentences) -> list[int]:
    tokens = sources.layers["tokens"]
    spans = zip(sources.starts.tolist(), sources.sizes.tolist(), strict=True)
    return [sentence_key(tokens[start : start + size].astype("<i4").tobytes()) for start, size in spans]
