"""BERT's states for a parser's words."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fairseq_syntax.data.state_cache import StateCache, sentence_key
from fairseq_syntax.parsers.bert.pretrained import FrozenBert


def _key(words: Sequence[str]) -> int:
    return sentence_key("\n".join(words).encode())


class BertFeatures:
    """The `cache` has a row (layers, width) for each word."""

    def __init__(self, bert: Path, digest: str, cache: Path | None, device: str | torch.device) -> None:
        self.bert = bert
        self.digest = digest
        self.device = device
        self.cache = StateCache(cache, digest) if cache else None

    @cached_property
    def _model(self) -> FrozenBert:
        return FrozenBert(self.bert, self.device)

    def store(self, sentences: Iterable[Sequence[str]]) -> None:
        """Compute what the cache lacks."""
        assert self.cache
        distinct = {_key(words): words for words in sentences}
        self.cache.store(
            {key: len(words) for key, words in distinct.items()},
            lambda keys: torch.cat(self._model.word_states([distinct[key] for key in keys])).numpy(),
        )
        self.__dict__.pop("_model", None)  # Training needs the memory.

    def _stored(self, words: Sequence[str]) -> NDArray | None:
        if self.cache is None or (place := self.cache.places.get(_key(words))) is None:
            return None
        return self.cache.read(place + np.arange(len(words)))

    def __call__(self, sentences: Sequence[Sequence[str]]) -> Tensor:
        """Float16 (batch, words + 1, layers, width), zero after each sentence. Nothing new is stored."""
        stored = list(map(self._stored, sentences))
        missing = [words for words, states in zip(sentences, stored, strict=True) if states is None]
        computed = iter(self._model.word_states(missing) if missing else ())
        rows = [next(computed).numpy() if states is None else states for states in stored]
        padded = np.zeros((len(rows), max(map(len, rows)) + 1, *rows[0].shape[1:]), dtype=np.float16)
        for target, row in zip(padded, rows, strict=True):
            target[: len(row)] = row
        return torch.from_numpy(padded)
