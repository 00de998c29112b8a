"""What the stand-alone parser and the joint models each put under the parser head: one state a word."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fairseq_syntax.data.batches import pad_rows, to_device
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.checkpoints import restore
from fairseq_syntax.inference.fairseq_engine import source_tokens
from fairseq_syntax.inference.folder import BERT_FOLDER, ModelSettings, part_of, reading_parts
from fairseq_syntax.inference.integrity import verify
from fairseq_syntax.models.method import Source
from fairseq_syntax.modules.biaffine import BiaffineHead
from fairseq_syntax.parsers.bert.features import BertFeatures
from fairseq_syntax.parsers.bert.pretrained import bert_digest
from fairseq_syntax.trees.corpus import MAX_WORD_CHARS

Sentences = Sequence[Sequence[str]]
Tags = list[list[str | None]]


class ParserEncoder:
    def __init__(
        self, folder: Path, settings: ModelSettings, device: str | None, bert_cache: Path | None
    ) -> None:
        task, self.model = restore(folder, settings, device)
        self.device = next(self.model.parameters()).device
        self.vocabulary = task.vocabulary
        self.labels: list[str] = task.vocabulary.labels
        self.bert = None
        if digest := self.vocabulary.pretrained.get("bert_digest"):
            bert = part_of(folder, BERT_FOLDER)
            with reading_parts(folder):
                if bert_digest(bert) != digest:
                    raise InputError(f"{BERT_FOLDER} is not the BERT that this parser was trained with")
            self.bert = BertFeatures(bert, digest, bert_cache, self.device)

    @property
    def head(self) -> BiaffineHead:
        return self.model.head

    def fits(self, words: Sequence[str]) -> bool:
        return True

    def encode(self, sentences: Sentences) -> tuple[Tensor, Tags]:
        """States (batch, words + 1, width), with ROOT's after each sentence's last word, and tags."""
        inputs = to_device(self.vocabulary.encode(sentences, self.bert), self.device)
        states, tag_scores = self.model.encode(inputs)
        tags = np.array(self.vocabulary.tags or [None], dtype=object)
        return states, tags[tag_scores.cpu().numpy().argmax(axis=2)].tolist()


class JointEncoder:
    """Only a word's last subword can be a head or a dependent, so the result is a tree over words."""

    def __init__(self, folder: Path, settings: ModelSettings, scheme: str | None, device: str | None) -> None:
        assert settings.translation
        if not settings.schemes:
            raise InputError(f"{folder} holds a translation model with no parser")
        if scheme not in settings.schemes and (scheme or len(settings.schemes) > 1):
            raise InputError(f"choose the --scheme to parse in: {', '.join(settings.schemes)}")
        scheme = scheme or settings.schemes[0]
        task, self.model = restore(folder, settings, device)
        self.device = next(self.model.parameters()).device
        self.dictionary = task.source_dictionary
        self.head = self.model.heads[scheme]
        self.labels: list[str] = self.model.schemes.labels[scheme]
        self.subwords = settings.subwords(folder, "source")
        self.max_positions = settings.translation.max_source_positions

    def fits(self, words: Sequence[str]) -> bool:
        return (
            max(map(len, words)) <= MAX_WORD_CHARS and len(self.subwords.encode(words)) < self.max_positions
        )

    def encode(self, sentences: Sentences) -> tuple[Tensor, Tags]:
        """As ParserEncoder's. A joint model has no tagger."""
        states, _, word_ends = self.encode_subwords(sentences)
        return states.take_along_dim(word_ends[:, :, None], dim=1), [
            [None] * len(words) for words in sentences
        ]

    def encode_subwords(self, sentences: Sentences) -> tuple[Tensor, Tensor, Tensor]:
        """States (batch, length, width), their mask, and where each word and ROOT ends (batch, words + 1)."""
        subwords = [self.subwords.encode(words) for words in sentences]
        tokens = source_tokens(subwords, self.dictionary, left_pad=False)
        source = Source.of(tokens.to(self.device), self.dictionary.pad())
        ends = [list(accumulate([*map(len, self.subwords.split(words)), 1])) for words in sentences]
        word_ends = torch.from_numpy(pad_rows(ends, 1) - 1).to(self.device)
        return self.model.encoder.parser_states(source), source.mask, word_ends


WordEncoder = ParserEncoder | JointEncoder


def open_encoder(
    folder: Path, settings: ModelSettings, scheme: str | None, device: str | None, bert_cache: Path | None
) -> WordEncoder:
    verify(folder, settings)
    if settings.translation:
        return JointEncoder(folder, settings, scheme, device)
    if scheme:
        raise InputError(f"{folder} holds a stand-alone parser, which has no choice of --scheme")
    return ParserEncoder(folder.absolute(), settings, device, bert_cache)
