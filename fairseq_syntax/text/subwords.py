"""Subword models. On segmented text each splits one word at a time, so every subword has its word."""

import io
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import chain, pairwise, takewhile
from pathlib import Path
from typing import Any, Literal

import sentencepiece
from subword_nmt import apply_bpe

from fairseq_syntax.errors import InputError, excerpt
from fairseq_syntax.storage import staged
from fairseq_syntax.text.bpe_learning import learn_merges
from fairseq_syntax.text.escapes import BPE_MARK, CONTROL_SYMBOLS, PLACEHOLDERS, WORD_MARK, escape, unescape
from fairseq_syntax.text.fallback import Fallback, open_vocabulary, spell_word
from fairseq_syntax.text.lines import read_lines, squeeze, write_lines
from fairseq_syntax.text.parallel import load_in_worker
from fairseq_syntax.text.tokenizer_files import TokenizerFile

SubwordTool = Literal["bpe", "sentencepiece", "words", "huggingface"]

SUFFIXES: dict[SubwordTool, str] = {
    "bpe": ".codes",
    "sentencepiece": ".model",
    "words": ".words",
    "huggingface": ".tokenizer",
}
_CACHED_WORDS = 500_000
# BPE codes may end with their vocabulary. To subword-nmt its lines are merges that never apply.
_VOCABULARY, _KNOWN = "#vocabulary: 1", "<s> "


class SubwordModel(ABC):
    tool: SubwordTool
    mark = ""
    word_start = ""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.split_word = lru_cache(_CACHED_WORDS)(self._split_escaped)
        self.fallback: Fallback | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return load_in_worker(load_subwords, self.path)

    def keep_to(self, vocabulary: Iterable[str], is_source: bool = False) -> None:
        """From now on a subword outside `vocabulary` is spelt with smaller ones, where that can be done."""
        self.fallback = Fallback(vocabulary, self.mark, twins=is_source)
        self.split_word.cache_clear()

    def all_subwords(self) -> Collection[str]:
        """If it can spell any text with a fixed set of subwords, that set, which a dictionary must hold."""
        return self.fallback.vocabulary if self.fallback else ()

    def split(self, words: Iterable[str]) -> list[tuple[str, ...]]:
        """The subwords of each word: one at least, and none that reads as a control symbol."""
        return list(map(self.split_word, words))

    def encode(self, words: Iterable[str]) -> list[str]:
        return list(chain.from_iterable(map(self.split_word, words)))

    def decode(self, subwords: Sequence[str]) -> list[str]:
        return [unescape(word) for word in self._join(subwords).split()]

    def _split_escaped(self, word: str) -> tuple[str, ...]:
        if word in PLACEHOLDERS:
            return (self.word_start + word,)
        return tuple(self._known(self._split(escape(word))))

    def _known(self, subwords: list[str]) -> list[str]:
        return self.fallback(subwords) if self.fallback else subwords

    @abstractmethod
    def _split(self, word: str) -> list[str]: ...

    @abstractmethod
    def _join(self, subwords: Sequence[str]) -> str: ...


class Bpe(SubwordModel):
    """subword-nmt's encoder, with its codes or fastBPE's."""

    tool: SubwordTool = "bpe"
    mark = BPE_MARK

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.version = (0, 1)
        self.ranks: dict[tuple[str, ...], int] = {}
        # subword-nmt's own reader exits the process at a bad line, and at codes with no merge.
        lines = read_lines(path)
        for number, line in enumerate(lines, 1):
            if line == _VOCABULARY:
                self.keep_to(entry.removeprefix(_KNOWN) for entry in lines)
                break
            pair = tuple(line.strip(" ").split(" "))
            if len(pair) == 3 and pair[2].isdecimal():
                # fastBPE adds each merge's count, and ends a word as version 0.2 does without saying so.
                pair = pair[:2]
                self.version = (0, 2)
            if number == 1 and pair in (("#version:", "0.1"), ("#version:", "0.2")):
                self.version = (0, int(pair[1][-1]))
            elif len(pair) == 2:
                self.ranks.setdefault(pair, number)
            elif line.strip():
                cause = f"BPE codes have two symbols a line, and fastBPE's a count too, not {excerpt(line)}"
                raise InputError.at(path, number, cause)
        if not self.ranks and self.version == (0, 1):
            raise InputError(f"{path} holds no BPE codes")

    def _split(self, word: str) -> list[str]:
        *inner, last = apply_bpe.encode(word, self.ranks, {}, None, BPE_MARK, self.version, {})
        return [subword + BPE_MARK for subword in inner] + [last]

    def _join(self, subwords: Sequence[str]) -> str:
        if self.fallback and self.fallback.has_bytes:
            ends = [end for end, subword in enumerate(subwords, 1) if not subword.endswith(BPE_MARK)]
            return " ".join(
                spell_word(subwords[start:end]) for start, end in pairwise([0, *ends, len(subwords)])
            )
        return "".join(subword[:-2] if subword.endswith(BPE_MARK) else f"{subword} " for subword in subwords)


class SentencePiece(SubwordModel):
    tool: SubwordTool = "sentencepiece"
    word_start = WORD_MARK

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.processor: Any = sentencepiece.SentencePieceProcessor()
        try:
            self.processor.load_from_serialized_proto(path.read_bytes())
        except (RuntimeError, ValueError):
            raise InputError(f"{path} is not a SentencePiece model") from None

    def all_subwords(self) -> Collection[str]:
        model = self.processor
        pieces = [
            piece for piece in range(len(model)) if not (model.is_control(piece) or model.is_unknown(piece))
        ]
        return list(map(model.id_to_piece, pieces)) if any(map(model.is_byte, pieces)) else ()

    def _split(self, word: str) -> list[str]:
        # A model that normalises can return no subword, a word mark inside the word, or a control symbol.
        first, *rest = self.processor.encode(word, out_type=str) or [""]
        inner = (subword.replace(WORD_MARK, "") for subword in rest)
        safe = map(_disguise_control_symbol, filter(None, inner))
        return [WORD_MARK + first.replace(WORD_MARK, ""), *safe]

    def _join(self, subwords: Sequence[str]) -> str:
        # SentencePiece itself turns byte subwords back into characters.
        return self.processor.decode_pieces(list(subwords)).replace(WORD_MARK, " ")


class RawSentencePiece(SentencePiece):
    """For text that is not segmented: whole lines, as `spm_encode` and `spm_decode` treat them."""

    def __reduce__(self) -> tuple[object, ...]:
        return load_in_worker(RawSentencePiece, self.path)

    def encode(self, words: Iterable[str]) -> list[str]:
        # fairseq splits at every kind of space, which a model that does not normalise can return.
        subwords = " ".join(self.processor.encode(" ".join(words), out_type=str)).split()
        return self._known(list(map(_disguise_control_symbol, subwords)))

    def decode(self, subwords: Sequence[str]) -> list[str]:
        line = self.processor.decode_pieces(list(subwords))
        # Byte subwords can spell a line break, which would shift every later line.
        return [" ".join(line.splitlines())] if line else []


class HuggingFaceTokenizer(RawSentencePiece):
    """A pretrained translator's own tokenizer. It adds no language tags, as the model does that."""

    tool: SubwordTool = "huggingface"

    def __init__(self, path: Path) -> None:
        SubwordModel.__init__(self, path)
        self.processor = TokenizerFile(path)

    def __reduce__(self) -> tuple[object, ...]:
        return load_in_worker(HuggingFaceTokenizer, self.path)

    def keep_to(self, vocabulary: Iterable[str], is_source: bool = False) -> None:
        """Do nothing: the model has learnt to read <unk> for a subword that it lacks."""

    def all_subwords(self) -> Collection[str]:
        return ()

    def encode(self, words: Iterable[str]) -> list[str]:
        subwords = self.processor.encode(squeeze(" ".join(words)))
        return [subword if subword == "<unk>" else _disguise_control_symbol(subword) for subword in subwords]


def _disguise_control_symbol(subword: str) -> str:
    """Escape a subword such as `</s>`, which SentencePiece returns for a run of unknown characters."""
    return escape(subword) if subword in CONTROL_SYMBOLS else subword


class Words(SubwordModel):
    """No subwords: a list of words, one a line, and one token for all others."""

    tool: SubwordTool = "words"
    RARE = "<rare>"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.known = set(read_lines(path))

    def _known(self, subwords: list[str]) -> list[str]:
        return subwords

    def _split(self, word: str) -> list[str]:
        return [word if word in self.known else self.RARE]

    def _join(self, subwords: Sequence[str]) -> str:
        return " ".join(subwords)


def subword_tool(path: Path) -> SubwordTool:
    """The tool that the file's suffix names. A file with any other suffix holds BPE codes."""
    return next((tool for tool, suffix in SUFFIXES.items() if path.suffix == suffix), "bpe")


def load_subwords(path: Path, raw: bool = False) -> SubwordModel:
    """Load a subword model. With `raw` it takes whole lines, and its subwords may cross word boundaries."""
    tool = subword_tool(path)
    if tool == "huggingface":
        return HuggingFaceTokenizer(path)
    if raw and tool != "sentencepiece":
        raise InputError(f"{path}: text that is not segmented needs a SentencePiece model, NAME.model")
    if raw:
        return RawSentencePiece(path)
    if tool == "words":
        return Words(path)
    return SentencePiece(path) if tool == "sentencepiece" else Bpe(path)


def learn_subwords(
    words: Counter[str], size: int, path: Path, any_text: bool = False, single_digits: bool = False
) -> None:
    """Learn the kind of model that `path` names, with at most `size` merges, subwords or words.

    With `any_text` it falls back on bytes, and so never makes an unknown subword. With `single_digits`
    no subword has a digit beside another character, so both languages split a number alike.
    """
    if not words:
        raise InputError("there is no text to learn subwords from")
    counts = {escape(word): count for word, count in words.items()}
    if path.suffix == SUFFIXES["sentencepiece"]:
        _learn_sentencepiece(counts, size, path, any_text, single_digits)
    elif path.suffix == SUFFIXES["words"]:
        write_lines(path, sorted(counts, key=lambda word: (-counts[word], word))[:size])
    else:
        if single_digits:
            counts = {word: count for word, count in counts.items() if not re.search("[0-9]", word)}
        write_lines(path, ["#version: 0.2", *map(" ".join, learn_merges(counts, size))])
        if any_text:
            add_vocabulary(path, vocabulary_for(words, path))


def vocabulary_for(words: Counter[str], codes: Path) -> list[str]:
    model = Bpe(codes)
    counts: Counter[str] = Counter()
    for word, count in words.items():
        for subword in model.split_word(word):
            counts[subword] += count
    return open_vocabulary(counts)


def add_vocabulary(codes: Path, vocabulary: Iterable[str]) -> None:
    """Append a vocabulary to BPE codes. Every reader then keeps to it, so text and trees are split alike."""
    merges = list(takewhile(_VOCABULARY.__ne__, read_lines(codes)))
    write_lines(codes, [*merges, _VOCABULARY, *(_KNOWN + subword for subword in vocabulary)])


def _learn_sentencepiece(
    counts: dict[str, int], size: int, path: Path, any_text: bool, single_digits: bool
) -> None:
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(f"{word}\t{count}" for word, count in counts.items()),
            input_format="tsv",
            model_writer=model,
            model_type="bpe",
            vocab_size=size + (256 if any_text else 0),
            byte_fallback=any_text,
            split_digits=single_digits,
            hard_vocab_limit=False,
            # The rarest characters are left to their bytes, so that the model learns what those mean.
            character_coverage=0.9999 if any_text else 1.0,
            # The default would turn Chinese punctuation into ASCII, for good on the target side.
            normalization_rule_name="identity",
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        needed = re.search(r"required_chars\. \d+ vs (\d+)", str(error))
        cause = f"the text's characters alone need {needed[1]} subwords" if needed else str(error)
        raise InputError(f"SentencePiece cannot learn a subword size of {size}: {cause}") from None
    with staged(path) as draft:
        draft.write_bytes(model.getvalue())
