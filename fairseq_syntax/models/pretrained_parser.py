"""A trained stand-alone parser at work inside a translation model, on the words that its subwords spell."""

from dataclasses import fields
from pathlib import Path
from statistics import median
from typing import Any, Self

import torch
from fairseq.data import Dictionary, FairseqDataset
from torch import Tensor, nn

from fairseq_syntax.data.batches import to_device
from fairseq_syntax.data.checkpoint_files import model_flags, read_state
from fairseq_syntax.errors import InputError
from fairseq_syntax.modules.loss import Arcs
from fairseq_syntax.parsers.abilities import parser_abilities
from fairseq_syntax.parsers.dependency.biaffine import BiaffineParser, BiaffineParserConfig
from fairseq_syntax.parsers.vocabulary import ParserVocabulary
from fairseq_syntax.text.escapes import BPE_MARK, WORD_MARK, unescape
from fairseq_syntax.text.fallback import spell_word

_SAMPLE_SIZE = 200


class PretrainedParser(nn.Module):
    """`description` is all but the weights, as plain data that a checkpoint can hold."""

    def __init__(self, description: dict[str, Any], dictionary: Dictionary) -> None:
        super().__init__()
        self.description = description
        self.dictionary = dictionary
        self.vocabulary = ParserVocabulary(description["symbols"], description["pretrained"])
        self.parser = BiaffineParser(BiaffineParserConfig(**description["config"]), self.vocabulary)
        self.marks_starts = any(symbol.startswith(WORD_MARK) for symbol in dictionary.symbols)

    @classmethod
    def load(cls, folder: str, dictionary: Dictionary) -> Self:
        if not folder:
            raise InputError("name a stand-alone parser's model folder with --pretrained-parser")
        state = read_state(Path(folder) / "model.pt")
        flags = model_flags(state)
        stored = state["task_state"]
        pretrained = stored.get("pretrained", {})
        abilities = parser_abilities(flags["_name"])
        if not (abilities and abilities.serves_translator) or "bert_digest" in pretrained:
            raise InputError(
                f"--pretrained-parser takes a biaffine_parser without BERT, which {folder} is not"
            )
        config = {part.name: flags[part.name] for part in fields(BiaffineParserConfig) if part.name in flags}
        loaded = cls({"config": config, "symbols": stored["symbols"], "pretrained": pretrained}, dictionary)
        loaded.parser.load_state_dict(state["model"])
        return loaded

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The parser's states (batch, words + 1, width), and each token's row among them (batch, length).

        The end of sentence has the row after the last word.
        """
        sentences, word_of = zip(*map(self._words, tokens.tolist()), strict=True)
        states, _ = self.parser.encode(to_device(self.vocabulary.encode(sentences), tokens.device))
        return states, torch.tensor(word_of).to(tokens.device, non_blocking=True)

    @torch.no_grad()
    def with_soft_heads(self, tokens: Tensor, arcs: Arcs) -> Arcs:
        """`arcs` over `tokens` (batch, length), with this parser's distribution over each word's heads.

        Arcs inside words stay certain. So do all arcs of a sentence whose subwords spell other words than
        its tree has, as SentencePiece on raw text does at punctuation.
        """
        states, word_of = self.to(tokens.device).eval()(tokens)
        head = self.parser.head
        words = arcs["words"]
        is_word = torch.arange(states.size(1), device=tokens.device) <= word_of.amax(dim=1, keepdim=True)
        scores = head.score_arcs(head.features(states), is_word)
        scores = scores.take_along_dim(word_of[:, :, None], dim=1).take_along_dim(word_of[:, None, :], dim=2)
        soft = scores.masked_fill(~words[:, None, :], -torch.inf).softmax(dim=2)
        certain = arcs["heads"][:, :, None] == torch.arange(tokens.size(1), device=tokens.device)
        is_subword = (tokens != self.dictionary.pad()) & (tokens != self.dictionary.eos())
        differs = (is_subword & (words != (word_of != word_of.roll(-1, dims=1)))).any(dim=1, keepdim=True)
        return {**arcs, "soft_heads": torch.where((words & ~differs)[:, :, None], soft, certain.float())}

    def check_spelling(self, source: FairseqDataset) -> None:
        """Refuse a corpus whose subwords show no word boundaries: each sentence would be one word."""
        sample = range(0, len(source), max(1, len(source) // _SAMPLE_SIZE))
        if median(len(self._words(source[index].tolist())[0]) for index in sample) <= 1:
            raise InputError(
                "sawr and --soft-heads spell the parser's words from the subwords, and most source sentences "
                "spell a single word. Make the subwords from text that is split into words"
            )

    def _words(self, row: list[int]) -> tuple[list[str], list[int]]:
        words: list[list[str]] = []
        word_of = [0] * len(row)
        goes_on = False
        *places, end = (place for place, token in enumerate(row) if token != self.dictionary.pad())
        for place in places:
            subword = self.dictionary[row[place]]
            if self.marks_starts:
                goes_on = bool(words) and not subword.startswith(WORD_MARK)
            if not goes_on:
                words.append([])
            words[-1].append(subword.removeprefix(WORD_MARK))
            word_of[place] = len(words) - 1
            goes_on = subword.endswith(BPE_MARK)
        word_of[end] = len(words)
        # A lone word mark spells nothing, and the character BiLSTM needs a character.
        return [unescape(spell_word(word)) or WORD_MARK for word in words], word_of
