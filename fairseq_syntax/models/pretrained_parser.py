"""A trained stand-alone parser at work inside a translation model, on the words that its subwords spell."""

from dataclasses import fields
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from fairseq_syntax.data.checkpoint_files import model_flags, read_state
from fairseq_syntax.errors import InputError
from fairseq_syntax.parsers.dependency.biaffine import BiaffineParser, BiaffineParserConfig
from fairseq_syntax.parsers.dependency.dataset import ParserVocabulary
from fairseq_syntax.text.escapes import BPE_MARK, WORD_MARK, unescape


class PretrainedParser(nn.Module):
    """`description` is all but the weights, as plain data that a checkpoint can hold."""

    def __init__(self, description: dict[str, Any], dictionary: Any) -> None:
        super().__init__()
        self.description, self.pad, self.symbols = description, dictionary.pad(), dictionary.symbols
        self.vocabulary = ParserVocabulary(description["symbols"], description["pretrained"])
        self.parser = BiaffineParser(BiaffineParserConfig(**description["config"]), self.vocabulary)
        self.marks_starts = any(symbol.startswith(WORD_MARK) for symbol in self.symbols)

    @classmethod
    def load(cls, folder: str, dictionary: Any) -> Self:
        if not folder:
            raise InputError("name a stand-alone parser's model folder with --pretrained-parser")
        state = read_state(Path(folder) / "model.pt")
        flags, stored = model_flags(state), state["task_state"]
        pretrained = stored.get("pretrained", {})
        if flags["_name"] != "biaffine_parser" or "bert_digest" in pretrained:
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
        inputs = {name: part.to(tokens.device) for name, part in self.vocabulary.encode(sentences).items()}
        return self.parser.encode(**inputs)[0], torch.tensor(word_of, device=tokens.device)

    def _words(self, row: list[int]) -> tuple[list[str], list[int]]:
        words: list[str] = []
        word_of, goes_on = [0] * len(row), False
        *places, end = (place for place, token in enumerate(row) if token != self.pad)
        for place in places:
            piece = self.symbols[row[place]]
            if self.marks_starts:
                goes_on = bool(words) and not piece.startswith(WORD_MARK)
            text = piece.removeprefix(WORD_MARK).removesuffix(BPE_MARK)
            words.append(words.pop() + text if goes_on else text)
            word_of[place], goes_on = len(words) - 1, piece.endswith(BPE_MARK)
        word_of[end] = len(words)
        # A lone word mark spells nothing, and the character BiLSTM needs a character.
        return [unescape(word) or WORD_MARK for word in words], word_of
