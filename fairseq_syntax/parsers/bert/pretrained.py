"""A pretrained encoder of the BERT family: finding its files, and its states for words."""

import hashlib
import shutil
from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from fairseq_syntax.errors import InputError, how_to_install
from fairseq_syntax.modules.devices import has_native_bf16
from fairseq_syntax.text.parallel import batch_slices

LAYERS = 4
MAX_WORD_SUBWORDS = 20
_MAX_WINDOW = 512
_BATCH_SUBWORDS = 1000
_SETTINGS = ["config.json", "tokenizer*.json", "*tokens*.json", "vocab.*", "merges.txt", "*.model"]


def require_transformers() -> None:
    if not find_spec("transformers"):
        raise InputError(f"BERT needs the transformers extra: {how_to_install('transformers')}")


def load_pretrained(kind: str, name: str | Path, **options: object) -> Any:
    """`transformers.KIND.from_pretrained`, quietly. Code that comes with a model is never run."""
    require_transformers()
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if kind.startswith("AutoModel"):
        # Or a model on a GPU would download kernels from the hub, and run them.
        options["use_kernels"] = False
    try:
        return getattr(transformers, kind).from_pretrained(str(name), trust_remote_code=False, **options)
    except Exception as error:  # Its loaders share no narrower class.
        what = (
            "cannot be loaded as BERT" if Path(name).is_dir() else "is no folder, and the hub did not give it"
        )
        raise InputError(f"{name} {what}: {str(error).strip().partition(chr(10))[0]}") from None


def find_bert(name: str | Path) -> Path:
    """The folder `name`, or the one that holds the hub's model of that name, downloaded if need be."""
    if Path(name).is_dir():
        return Path(name)
    for kind in ("AutoTokenizer", "AutoModel"):
        load_pretrained(kind, name)
    from transformers.utils import cached_file

    return Path(str(cached_file(str(name), "config.json"))).parent


def bert_files(folder: Path) -> list[Path]:
    """The settings and one copy of the weights, without what else a training may have left there."""
    weights = list(folder.glob("model*.safetensors*")) or list(folder.glob("pytorch_model*.bin*"))
    if not (weights and (folder / "config.json").is_file()):
        raise InputError(f"{folder} is not a BERT folder, which holds config.json and model.safetensors")
    return sorted({*weights, *(path for pattern in _SETTINGS for path in folder.glob(pattern))})


def bert_digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in bert_files(folder):
        with path.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha1").digest())
    return digest.hexdigest()[:16]


def copy_bert(folder: Path, out: Path) -> None:
    out.mkdir()
    for path in bert_files(folder):
        shutil.copyfile(path, out / path.name)


class BertSubwords:
    """Words to subword numbers, and the runs of subwords that the model can read at once."""

    def __init__(self, folder: Path) -> None:
        self.tokenizer = load_pretrained("AutoTokenizer", folder, add_prefix_space=True)
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids):
            raise InputError(f"{folder} holds no tokenizer: save that beside the model")
        if None in (self.tokenizer.cls_token_id, self.tokenizer.sep_token_id):
            raise InputError(f"{folder} is not a model of the BERT family: it has no [CLS] and [SEP]")
        self.window = window_of(load_pretrained("AutoConfig", folder), self.tokenizer)
        self.of_word = lru_cache(500_000)(self._of_word)

    def of_line(self, text: str) -> list[int]:
        """A word such as `[SEP]` is text."""
        return self.tokenizer(text, add_special_tokens=False, split_special_tokens=True)["input_ids"]

    def _of_word(self, word: str) -> list[int]:
        return self.of_line(word)[:MAX_WORD_SUBWORDS] or [self.tokenizer.unk_token_id]

    def pad(self, runs: Sequence[Sequence[int]]) -> dict[str, Tensor]:
        """`input_ids` and `attention_mask`, each (runs, longest + 2), with [CLS] and [SEP] added."""
        first, last = self.tokenizer.cls_token_id, self.tokenizer.sep_token_id
        width = max(map(len, runs))
        filler = [self.tokenizer.pad_token_id or 0]
        ids = torch.tensor([[first, *run, last, *filler * (width - len(run))] for run in runs])
        mask = torch.arange(width + 2) < torch.tensor([len(run) + 2 for run in runs])[:, None]
        return {"input_ids": ids, "attention_mask": mask.long()}


def window_of(config: Any, tokenizer: Any) -> int:
    """The most subwords that the model reads at once, beside [CLS] and [SEP]."""
    positions = getattr(config, "max_position_embeddings", _MAX_WINDOW)
    return min(positions, tokenizer.model_max_length, _MAX_WINDOW) - 2


def windows(length: int, size: int) -> list[tuple[int, slice]]:
    """Half-overlapping windows over `length` subwords: each one's start, and the part that it sees best."""
    starts = [*range(0, length - size, max(1, size // 2)), max(0, length - size)]
    cuts = [0, *((start + later + size) // 2 for start, later in pairwise(starts)), length]
    return [
        (start, slice(low - start, high - start))
        for start, (low, high) in zip(starts, pairwise(cuts), strict=True)
    ]


class FrozenBert:
    def __init__(self, folder: Path, device: str | torch.device) -> None:
        self.subwords = BertSubwords(folder)
        self.model = load_pretrained("AutoModel", folder).float().to(device).eval()
        if has_native_bf16(self.model.device):
            # Autocast would convert these weights again for each batch.
            for module in self.model.modules():
                if type(module) is nn.Linear:
                    module.bfloat16()

    @torch.no_grad()
    def word_states(self, sentences: Sequence[Sequence[str]]) -> list[Tensor]:
        """For each sentence, float16 (words, layers, width) on the CPU: the mean of each word's subwords."""
        split = [list(map(self.subwords.of_word, words)) for words in sentences]
        rows = [list(chain.from_iterable(words)) for words in split]
        plans = [windows(len(row), self.subwords.window) for row in rows]
        runs = [
            row[at : at + self.subwords.window]
            for row, plan in zip(rows, plans, strict=True)
            for at, _ in plan
        ]
        read = iter(self._read(runs))
        found = []
        for words, plan in zip(split, plans, strict=True):
            states = torch.cat([next(read)[part] for _, part in plan])
            counts = torch.tensor([len(word) for word in words])
            sums = states.new_zeros(len(words), *states.shape[1:])
            sums.index_add_(0, torch.repeat_interleave(counts).to(sums.device), states)
            found.append((sums.cpu() / counts[:, None, None]).half())
        return found

    def _read(self, runs: Sequence[Sequence[int]]) -> list[Tensor]:
        """For each run, (subwords, layers, width)."""
        order = sorted(range(len(runs)), key=lambda index: len(runs[index]))
        device = self.model.device
        states = {}
        for batch in batch_slices([len(runs[index]) + 2 for index in order], _BATCH_SUBWORDS):
            inputs = self.subwords.pad([runs[index] for index in order[batch]])
            inputs = {name: tensor.to(device) for name, tensor in inputs.items()}
            with torch.autocast(device.type, torch.bfloat16, enabled=has_native_bf16(device)):
                layers = self.model(**inputs, output_hidden_states=True).hidden_states[-LAYERS:]
            for index, row in zip(order[batch], torch.stack(layers, dim=2), strict=True):
                states[index] = row[1 : len(runs[index]) + 1]
        return [states[index] for index in range(len(runs))]
