"""What the stand-alone parser and the joint models each put under the parser head: one state a word."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.checkpoints import restore
from fairseq_syntax.inference.fairseq_engine import restore_translator, source_tokens
from fairseq_syntax.inference.folder import BERT_FOLDER, CHECKPOINT, ModelSettings, part_of
from fairseq_syntax.modules.biaffine import BiaffineHead
from fairseq_syntax.parsers.bert.features import BertFeatures
from fairseq_syntax.parsers.dependency.dataset import pad_rows
from fairseq_syntax.text.subwords import load_subwords
from fairseq_syntax.trees.cleaning import MAX_WORD_CHARS

Sentences = Sequence[Sequence[str]]


class WordEncoder(Protocol):
    model: Any
    labels: list[str]

    @property
    def head(self) -> BiaffineHead: ...

    def fits(self, words: Sequence[str]) -> bool: ...

    def encode(self, sentences: Sentences) -> tuple[Tensor, list[list[str | None]]]:
        """States (batch, words + 1, width), with ROOT's after each sentence's last word, and tags."""


class ParserEncoder:
    def __init__(self, folder: Path, device: str | None, bert_cache: Path | None = None) -> None:
        task, self.model = restore(part_of(folder, CHECKPOINT), folder, device)
        self.vocabulary, self.labels = task.vocabulary, task.vocabulary.labels
        self.device, self.bert = self.model.tagger.weight.device, None
        if digest := self.vocabulary.pretrained.get("bert_digest"):
            self.bert = BertFeatures(part_of(folder, BERT_FOLDER), digest, bert_cache, self.device)

    @property
    def head(self) -> BiaffineHead:
        return self.model.head

    def fits(self, words: Sequence[str]) -> bool:
        return True

    def encode(self, sentences: Sentences) -> tuple[Tensor, list[list[str | None]]]:
        inputs = self.vocabulary.encode(sentences, self.bert)
        states, tag_scores = self.model.encode(
            **{name: part.to(self.device) for name, part in inputs.items()}
        )
        tags = np.array(self.vocabulary.tags or [None], dtype=object)
        return states, tags[tag_scores.cpu().numpy().argmax(axis=2)].tolist()


class JointEncoder:
    """Only a word's last piece can be a head or a dependent, so the result is a tree over words."""

    def __init__(self, folder: Path, settings: ModelSettings, scheme: str | None, device: str | None) -> None:
        assert settings.translation
        if not settings.schemes:
            raise InputError(f"{folder} holds a translation model with no parser")
        if scheme not in settings.schemes and (scheme or len(settings.schemes) > 1):
            raise InputError(f"choose the --scheme to parse in: {', '.join(settings.schemes)}")
        scheme = scheme or settings.schemes[0]
        self.task, self.model = restore_translator(folder, settings, device)
        self.head, self.labels = self.model.head(scheme), self.model.labels[scheme]
        self.subwords = load_subwords(part_of(folder, settings.translation.subword_file("source")))
        self.max_positions = settings.translation.max_source_positions

    def fits(self, words: Sequence[str]) -> bool:
        return (
            max(map(len, words)) <= MAX_WORD_CHARS and len(self.subwords.encode(words)) < self.max_positions
        )

    def encode(self, sentences: Sentences) -> tuple[Tensor, list[list[str | None]]]:
        states, _, last_pieces = self.encode_pieces(sentences)
        chosen = states.take_along_dim(last_pieces[:, :, None], dim=1)
        return chosen, [[None] * len(words) for words in sentences]

    def encode_pieces(self, sentences: Sentences) -> tuple[Tensor, Tensor, Tensor]:
        """States (batch, length, width), their mask, and where each word and ROOT ends (batch, words + 1)."""
        device, dictionary = self.head.norm.weight.device, self.task.source_dictionary
        pieces = [self.subwords.encode(words) for words in sentences]
        tokens = source_tokens(pieces, dictionary, left_pad=False).to(device)
        ends = [list(accumulate([*map(len, self.subwords.split(words)), 1])) for words in sentences]
        last_pieces = torch.from_numpy(pad_rows(ends, 1) - 1).to(device)
        return self.model.encoder.parser_states(tokens), tokens != dictionary.pad(), last_pieces
