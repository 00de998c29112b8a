"""A reversible disguise for text that subword tools or fairseq would read as a control symbol."""

import re

BPE_MARK = "@@"
WORD_MARK = "\u2581"
SUBWORD_MARKS = rf"\S{BPE_MARK}(?!\S)|(?<!\S){WORD_MARK}\S"
CONTROL_SYMBOLS = ("<unk>", "<pad>", "<s>", "</s>")

_CODE = "#(?:32|38|60|64|9601);"
_UNSAFE = re.compile(f"[ {WORD_MARK}]|@(?=@)|<(?=(?:unk|pad|/?s)>)|&(?={_CODE})")
_ESCAPED = re.compile(f"&{_CODE}")


def escape(word: str) -> str:
    return _UNSAFE.sub(lambda match: f"&#{ord(match[0])};", word)


def unescape(word: str) -> str:
    return _ESCAPED.sub(lambda match: chr(int(match[0][2:-1])), word)
