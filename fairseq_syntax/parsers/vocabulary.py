"""A stand-alone parser's symbols, and sentences as its input."""

from collections import Counter
from collections.abc import Sequence
from typing import NotRequired, TypedDict

import torch
from torch import Tensor

from fairseq_syntax.data.batches import pad_rows
from fairseq_syntax.parsers.bert.features import BertFeatures
from fairseq_syntax.trees.constituency import PhraseTree
from fairseq_syntax.trees.tree import Tree

PAD, UNKNOWN, END = 0, 1, 2
_RESERVED = 3  # Numbers, not strings, so that no word can be taken for one.
MAX_WORD_CHARS = 20
_SHORT_WORD = 2  # Characters.


class Pretrained(TypedDict, total=False):
    """What a checkpoint says of the parser's pretrained inputs."""

    vector_words: list[str]
    vector_dim: int
    bert_digest: str
    bert_shape: list[int]  # Layers and width.


class WordInputs(TypedDict):
    """A batch of sentences, padded on the right, each with an end of sentence that stands for ROOT.

    Each distinct word is spelt once. Long words go apart, to spare the others their padding.
    """

    src_tokens: Tensor  # (batch, length)
    spelling_ids: Tensor  # (batch, length): a row of the short spellings, or past them of the long ones.
    short_spellings: Tensor  # (words, characters)
    long_spellings: Tensor
    vector_ids: NotRequired[Tensor]  # (batch, length)
    bert: NotRequired[Tensor]  # (batch, length, layers, width)


class ParserVocabulary:
    """The parser's words, characters, labels and tags. The arguments are what a checkpoint stores."""

    def __init__(self, symbols: dict[str, list[str]], pretrained: Pretrained | None = None) -> None:
        self.pretrained = pretrained or Pretrained()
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
    def collect(trees: Sequence[Tree | PhraseTree], min_count: int) -> dict[str, list[str]]:
        """Collect the vocabulary.

        Rare words and characters are left out, so that training meets unknown ones.
        """
        words = Counter(word for tree in trees for word in tree.words)
        chars = Counter(char for tree in trees for word in tree.words for char in word)
        return {
            "words": sorted(word for word, count in words.items() if count >= min_count),
            "chars": sorted(char for char, count in chars.items() if count >= min_count),
            "labels": sorted({label for tree in trees for label in tree.labels if label}) or ["dep"],
            "tags": sorted({tag for tree in trees for tag in tree.tags if tag}),
        }

    def encode(self, sentences: Sequence[Sequence[str]], bert: BertFeatures | None = None) -> WordInputs:
        distinct = dict.fromkeys(word for words in sentences for word in words)
        short = [word for word in distinct if len(word) <= _SHORT_WORD]
        long = [word for word in distinct if len(word) > _SHORT_WORD]
        rows = {word: row for row, word in enumerate(short + long, 1)}  # Row 0 is the end of sentence.
        tokens = [[self.word_ids.get(word, UNKNOWN) for word in words] + [END] for words in sentences]
        spelling_ids = [[rows[word] for word in words] + [0] for words in sentences]
        inputs = WordInputs(
            src_tokens=torch.from_numpy(pad_rows(tokens, PAD)),
            spelling_ids=torch.from_numpy(pad_rows(spelling_ids, 0)),
            short_spellings=torch.from_numpy(pad_rows([[END], *map(self._characters, short)], PAD)),
            long_spellings=torch.from_numpy(pad_rows(list(map(self._characters, long)), PAD)),
        )
        if self.vector_ids:
            ids = torch.tensor([0, *(self.vector_ids.get(word, 0) for word in rows)])
            inputs["vector_ids"] = ids[inputs["spelling_ids"]]
        if bert:
            inputs["bert"] = bert(sentences)
        return inputs

    def _characters(self, word: str) -> list[int]:
        return [self.char_ids.get(char, UNKNOWN) for char in word[:MAX_WORD_CHARS]]
