"""From a translator's source subwords to the encoder's own tokens, with the overlaps between them."""

import codecs
import html
from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numpy as np
import regex
import torch
from fairseq.data import Dictionary
from numpy.typing import NDArray
from torch import Tensor

from fairseq_syntax.data.batches import pad_rows
from fairseq_syntax.models.encoder.files import load_config, load_tokenizer
from fairseq_syntax.parsers.bert.pretrained import window_of, windows
from fairseq_syntax.text.escapes import BPE_MARK, PLACEHOLDERS, WORD_MARK, count_marks
from fairseq_syntax.text.fallback import byte_of
from fairseq_syntax.text.glossary import UNSPACED
from fairseq_syntax.text.joiners import without_joiners

_UNSPACED = regex.compile(UNSPACED)
_MOSES_HYPHEN = "@-@"


class EncoderInput(TypedDict):
    """A run is a sentence, or a window over one that is past the encoder's limit. Short runs come first."""

    ids: Tensor  # (runs, longest)
    mask: Tensor  # (runs, longest)
    host_lengths: NDArray  # (runs)
    # (2, links): a place in `ids`, and one that it overlaps in the translator's batch. Both are flattened.
    links: Tensor


class _Run(NamedTuple):
    ids: tuple[int, ...]
    tokens: NDArray  # The places in `ids` that are linked.
    subwords: NDArray  # For each of those, a place in the sentence.


class SubwordText:
    """The text that a dictionary's subwords spell. It needs no subword model, which a data-bin lacks."""

    def __init__(self, dictionary: Dictionary) -> None:
        symbols = dictionary.symbols
        bpe_marks, word_marks = count_marks(symbols)
        marks_starts = word_marks > bpe_marks
        self.bytes = list(map(byte_of, symbols))
        self.starts_word = [marks_starts and symbol.startswith(WORD_MARK) for symbol in symbols]
        self.ends_word = [not (marks_starts or symbol.endswith(BPE_MARK)) for symbol in symbols]
        self.texts = [
            html.unescape(without_joiners(symbol.removesuffix(BPE_MARK).replace(_MOSES_HYPHEN, "-")))
            .removeprefix(WORD_MARK)
            .replace(WORD_MARK, " ")
            for symbol in symbols
        ]
        self.texts[: dictionary.nspecial] = [""] * dictionary.nspecial
        self.texts[dictionary.unk()] = PLACEHOLDERS[0]

    def __call__(self, tokens: Sequence[int]) -> tuple[str, NDArray]:
        """The text, and each subword's start and end in it (2, subwords). A placeholder's span is empty."""
        decoder = codecs.getincrementaldecoder("utf-8")("ignore")
        text = ""
        spans = []
        is_new_word = False
        for token in tokens:
            byte = self.bytes[token]
            part = self.texts[token] if byte is None else decoder.decode(bytes([byte]))
            is_new_word |= self.starts_word[token]
            if part:
                # A segmenter's spaces were not in the text that the encoder learnt from.
                if is_new_word and text and not _UNSPACED.search(text[-1] + part[0]):
                    text += " "
                is_new_word = False
            spans.append((len(text), len(text) + (part not in PLACEHOLDERS) * len(part)))
            text += part
            is_new_word |= self.ends_word[token]
        return text, np.array(spans).reshape(-1, 2).T


class EncoderReader:
    """It runs no model, so a data worker can do its work."""

    def __init__(self, name: str, dictionary: Dictionary) -> None:
        self.text_of = SubwordText(dictionary)
        self.tokenizer = load_tokenizer(name)
        sample = self.tokenizer("a", return_special_tokens_mask=True)
        (own,) = np.logical_not(sample["special_tokens_mask"]).nonzero()
        self.before, self.after = sample["input_ids"][: own[0]], sample["input_ids"][own[-1] + 1 :]
        self.window = window_of(load_config(name), self.tokenizer)

    def __call__(self, tokens: NDArray, mask: NDArray) -> EncoderInput:
        """For the subwords `tokens` (batch, length) where `mask` is True. Equal sentences are read once."""
        rows = np.flatnonzero(mask.any(axis=1))
        sentences = [tuple(tokens[row, mask[row]].tolist()) for row in rows]
        runs = self._runs(list(dict.fromkeys(sentences)))
        distinct = sorted(dict.fromkeys(run.ids for own in runs.values() for run in own), key=len)
        numbers = {ids: number for number, ids in enumerate(distinct)}
        ids = pad_rows(distinct, self.tokenizer.pad_token_id or 0)
        firsts = rows * mask.shape[1] + mask[rows].argmax(axis=1)
        links = [
            np.stack([numbers[run.ids] * ids.shape[1] + run.tokens, first + run.subwords])
            for first, sentence in zip(firsts, sentences, strict=True)
            for run in runs[sentence]
        ]
        lengths = np.array(list(map(len, distinct)))
        return EncoderInput(
            ids=torch.from_numpy(ids),
            mask=torch.from_numpy(np.arange(ids.shape[1]) < lengths[:, None]).long(),
            host_lengths=lengths,
            links=torch.from_numpy(np.concatenate(links, axis=1)),
        )

    def _runs(self, sentences: Sequence[tuple[int, ...]]) -> dict[tuple[int, ...], list[_Run]]:
        texts, spans = zip(*map(self.text_of, sentences), strict=True)
        # A word such as `[SEP]` is text.
        split = self.tokenizer(
            list(texts), add_special_tokens=False, split_special_tokens=True, return_offsets_mapping=True
        )
        runs = map(self._runs_of, split["input_ids"], split["offset_mapping"], spans)
        return dict(zip(sentences, runs, strict=True))

    def _runs_of(self, ids: list[int], offsets: list[tuple[int, int]], spans: NDArray) -> list[_Run]:
        starts, ends = np.array(offsets).reshape(-1, 2).T[:, :, None]
        overlaps = np.maximum(starts, spans[0]) < np.minimum(ends, spans[1])
        runs = []
        for start, part in windows(len(ids), self.window):
            tokens, subwords = overlaps[start:][part].nonzero()
            tokens += len(self.before) + part.start
            if self.before and not start:  # The end of sentence takes the state of [CLS].
                tokens, subwords = np.append(tokens, 0), np.append(subwords, spans.shape[1] - 1)
            run = (*self.before, *ids[start : start + self.window], *self.after)
            runs.append(_Run(run or (0,), tokens, subwords))
        return runs
