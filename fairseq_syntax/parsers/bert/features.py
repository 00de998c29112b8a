"""BERT's states for words, computed once and kept on disk."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fairseq_syntax.parsers.bert.pretrained import FrozenBert
from fairseq_syntax.storage import staged
from fairseq_syntax.text.parallel import chunked

FORMAT_VERSION = 1
_SHARD_SENTENCES = 500


def _key(words: Sequence[str]) -> int:
    return int.from_bytes(hashlib.blake2b("\n".join(words).encode(), digest_size=8).digest(), signed=True)


class BertFeatures:
    """The cache has a folder for each BERT's `digest`, so several models and processes may share it.

    A shard is `NAME.states` (words, layers, width) and `NAME.index` (sentences, 2): key and word count.
    """

    def __init__(self, bert: Path, digest: str, cache: Path | None, device: str | torch.device) -> None:
        self.bert = bert
        self.digest = digest
        self.device = device
        self.folder = cache and cache / f"v{FORMAT_VERSION}-{digest}"
        self.stored: dict[int, tuple[Path, int]] = {}
        self._indexed: set[Path] = set()
        self._refresh()

    @cached_property
    def _model(self) -> FrozenBert:
        return FrozenBert(self.bert, self.device)

    def _refresh(self) -> None:
        if not self.folder:
            return
        for path in sorted(set(self.folder.glob("*.index")) - self._indexed):
            self._indexed.add(path)
            keys, counts = np.load(path).T
            for key, start in zip(keys.tolist(), (counts.cumsum() - counts).tolist(), strict=True):
                self.stored.setdefault(key, (path.with_suffix(".states"), start))

    def store(self, sentences: Iterable[Sequence[str]]) -> None:
        """Compute what the cache lacks. A killed process loses one shard's work at most."""
        assert self.folder
        distinct = {_key(words): words for words in sentences}
        missing = sorted(distinct.keys() - self.stored.keys(), key=lambda key: (len(distinct[key]), key))
        for keys in chunked(missing, _SHARD_SENTENCES):
            self._refresh()
            if keys := [key for key in keys if key not in self.stored]:
                index = np.array([(key, len(distinct[key])) for key in keys], dtype=np.int64)
                states = torch.cat(self._model.word_states([distinct[key] for key in keys])).numpy()
                name = hashlib.sha256(index.tobytes()).hexdigest()[:16]
                # The index goes last, since it tells readers that the shard is there.
                for suffix, array in (("states", states), ("index", index)):
                    with staged(self.folder / f"{name}.{suffix}") as draft, draft.open("wb") as stream:
                        np.save(stream, array)
        self._refresh()
        self.__dict__.pop("_model", None)  # Training needs the memory.

    def __call__(self, sentences: Sequence[Sequence[str]]) -> Tensor:
        """Float16 (batch, words + 1, layers, width), zero after each sentence. Nothing new is stored."""
        places = [self.stored.get(_key(words)) for words in sentences]
        missing = [words for words, place in zip(sentences, places, strict=True) if not place]
        computed = iter(self._model.word_states(missing) if missing else ())
        # Mapped anew for each batch: a large cache has more shards than a process may keep open.
        shards = {path: np.load(path, mmap_mode="r") for path in {place[0] for place in places if place}}
        rows: list[NDArray] = [
            shards[place[0]][place[1] : place[1] + len(words)] if place else next(computed).numpy()
            for words, place in zip(sentences, places, strict=True)
        ]
        padded = np.zeros((len(rows), max(map(len, rows)) + 1, *rows[0].shape[1:]), dtype=np.float16)
        for target, row in zip(padded, rows, strict=True):
            target[: len(row)] = row
        return torch.from_numpy(padded)
