"""Word-level trees for the stand-alone parser."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fairseq_syntax.data.arcs import pad_arcs
from fairseq_syntax.modules.biaffine import IGNORED
from fairseq_syntax.parsers.bert.features import BertFeatures
from fairseq_syntax.parsers.sized_dataset import SizedDataset
from fairseq_syntax.trees.tree import Tree

PAD, UNKNOWN, END = 0, 1, 2
_RESERVED = 3  # Numbers, not strings, so that no word can be taken for one.
MAX_WORD_CHARS = 20


class ParserVocabulary:
    """The parser's words, characters, labels and tags. The arguments are what a checkpoint stores."""

    def __init__(self, symbols: dict[str, list[str]], pretrained: dict[str, Any] | None = None) -> None:
        self.pretrained = pretrained or {}
        self.vector_ids = {
            word: index for index, word in enumerate(self.pretrained.get("vector_words", ()), 1)
        }
        self.labels, self.tags = symbols["labels"], symbols["tags"]
        self.word_ids = {word: index for index, word in enumerate(symbols["words"], _RESERVED)}
        self.char_ids = {char: index for index, char in enumerate(symbols["chars"], _RESERVED)}
        self.label_ids: dict[str | None, int] = {label: index for index, label in enumerate(self.labels)}
        self.tag_ids: dict[str | None, int] = {tag: index for index, tag in enumerate(self.tags)}
        self.word_count = _RESERVED + len(self.word_ids)
        self.char_count = _RESERVED + len(self.char_ids)

    @staticmethod
    def collect(trees: Sequence[Tree], min_count: int) -> dict[str, list[str]]:
        """Rare words and characters are left out, so that training meets unknown ones."""
        words = Counter(word for tree in trees for word in tree.words)
        chars = Counter(char for tree in trees for word in tree.words for char in word)
        return {
            "words": sorted(word for word, count in words.items() if count >= min_count),
            "chars": sorted(char for char, count in chars.items() if count >= min_count),
            "labels": sorted({label for tree in trees for label in tree.labels if label}) or ["dep"],
            "tags": sorted({tag for tree in trees for tag in tree.tags if tag}),
        }

    def encode(
        self, sentences: Sequence[Sequence[str]], bert: BertFeatures | None = None
    ) -> dict[str, Tensor]:
        """The parser's input, padded on the right, with an end of sentence that stands for ROOT.

        `src_tokens` and `spelling_ids` are (batch, length). The latter picks rows of `spellings`
        (distinct words, characters), so that the character BiLSTM reads each word once. With pretrained
        inputs there are also `vector_ids` (batch, length) and `bert` (batch, length, layers, width).
        """
        rows: dict[str, int] = {}
        spelling_ids = [[rows.setdefault(word, len(rows) + 1) for word in words] + [0] for words in sentences]
        spellings = [[self.char_ids.get(char, UNKNOWN) for char in word[:MAX_WORD_CHARS]] for word in rows]
        tokens = [[self.word_ids.get(word, UNKNOWN) for word in words] + [END] for words in sentences]
        inputs = {
            "src_tokens": torch.from_numpy(pad_rows(tokens, PAD)),
            "spelling_ids": torch.from_numpy(pad_rows(spelling_ids, 0)),
            "spellings": torch.from_numpy(pad_rows([[END], *spellings], PAD)),
        }
        if self.vector_ids:
            ids = torch.tensor([0, *(self.vector_ids.get(word, 0) for word in rows)])
            inputs["vector_ids"] = ids[inputs["spelling_ids"]]
        if bert:
            inputs["bert"] = bert(sentences)
        return inputs


def pad_rows(rows: Sequence[Sequence[int]], filler: int) -> NDArray:
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    padded = np.full((len(rows), lengths.max()), filler, dtype=np.int64)
    padded[np.arange(padded.shape[1]) < lengths[:, None]] = np.fromiter(chain.from_iterable(rows), np.int64)
    return padded


class TreebankDataset(SizedDataset):
    def __init__(
        self, trees: Sequence[Tree], vocabulary: ParserVocabulary, bert: BertFeatures | None = None
    ) -> None:
        super().__init__(trees, [len(tree) + 1 for tree in trees])
        self.vocabulary, self.bert = vocabulary, bert

    def collater(self, trees: Sequence[Tree]) -> dict[str, Any]:
        if not trees:
            return {}

        def column(rows: list[list[int]]) -> NDArray:
            return pad_rows([[*row, IGNORED] for row in rows], IGNORED)

        vocabulary = self.vocabulary
        net_input = vocabulary.encode([tree.words for tree in trees], self.bert)
        mask = net_input["src_tokens"].numpy() != PAD
        heads = column([[IGNORED if head is None else head for head in tree.heads] for tree in trees])
        labels = column([[vocabulary.label_ids.get(name, IGNORED) for name in tree.labels] for tree in trees])
        tags = column([[vocabulary.tag_ids.get(tag, IGNORED) for tag in tree.tags] for tree in trees])
        return {
            "nsentences": len(trees),
            "ntokens": sum(map(len, trees)),
            "net_input": net_input,
            "arcs": pad_arcs(mask, heads, labels, word_ends=mask),
            "tags": torch.from_numpy(tags),
            "trees": trees,
        }
