"""A reversible disguise for text that subword tools or fairseq would read as a control symbol."""

import re
from collections.abc import Collection

BPE_MARK = "@@"
WORD_MARK = "\u2581"
SUBWORD_MARKS = rf"\S{BPE_MARK}(?!\S)|(?<!\S){WORD_MARK}\S"
CONTROL_SYMBOLS = ("<unk>", "<pad>", "<s>", "</s>")
# Reserved words, which a model learns to copy. Real text hardly has them, and a log shows them.
PLACEHOLDERS = tuple("⓵⓶⓷⓸⓹⓺⓻⓼")

_CODE = "#(?:32|38|60|64|9601);"
_UNSAFE = re.compile(f"[ {WORD_MARK}]|@(?=@)|<(?=(?:unk|pad|/?s)>)|&(?={_CODE})")
_ESCAPED = re.compile(f"&{_CODE}")


def escape(word: str) -> str:
    return _UNSAFE.sub(lambda match: f"&#{ord(match[0])};", word)


def unescape(word: str) -> str:
    return _ESCAPED.sub(lambda match: chr(int(match[0][2:-1])), word)


def count_marks(symbols: Collection[str]) -> tuple[int, int]:
    """How many of a dictionary's `symbols` have BPE's mark, and how many SentencePiece's."""
    bpe_marks = sum(symbol.endswith(BPE_MARK) for symbol in symbols)
    word_marks = sum(symbol.startswith(WORD_MARK) for symbol in symbols)
    return bpe_marks, word_marks
