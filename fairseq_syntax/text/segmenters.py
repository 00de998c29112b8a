"""Raw text to words, and back."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from fairseq_syntax.text.lines import squeeze

SegmenterName = Literal["jieba", "rjieba", "moses", "spaces"]

# Between Chinese words no space is written, but two words in Latin letters or digits need theirs.
_NEEDLESS_SPACE = re.compile("(?<![0-9A-Za-z\u00c0-\u024f]) | (?![0-9A-Za-z\u00c0-\u024f])")


def default_segmenter(lang: str) -> SegmenterName:
    return "jieba" if lang.split("_")[0].lower() == "zh" else "moses"


@dataclass(frozen=True)
class Segmenter:
    """One language's text settings. `spaces` is for text that is already segmented."""

    lang: str
    tool: SegmenterName
    simplify: bool = False
    lowercase: bool = False

    def normalize(self, text: str) -> str:
        """`text` in the script and case that the model was trained on."""
        if self.simplify:
            text = _simplifier().convert(text)
        return text.lower() if self.lowercase else text

    def split(self, line: str) -> list[str]:
        """The words of `line`. Any kind of space is a boundary, never a word."""
        line = squeeze(line)
        if self.tool == "moses":
            # Moses finds sentence ends and abbreviations by their case.
            return self.normalize(_moses(self.lang)(line)).split()
        line = self.normalize(line)
        return (line if self.tool == "spaces" else " ".join(_chinese(self.tool)(line))).split()

    def join(self, words: Sequence[str]) -> str:
        if self.tool == "moses":
            return _detokenizer(self.lang).detokenize(words, unescape=False)
        text = " ".join(words)
        return text if self.tool == "spaces" else _NEEDLESS_SPACE.sub("", text)


@cache
def _chinese(tool: str) -> Callable[[str], list[str]]:
    if tool == "rjieba":
        import rjieba

        return rjieba.cut
    import jieba

    # jieba's own start-up keeps a cache in the shared temporary folder, where users collide.
    # Building the table is as quick as reading that cache.
    tokenizer = jieba.Tokenizer()
    tokenizer.FREQ, tokenizer.total = tokenizer.gen_pfdict(tokenizer.get_dict_file())
    tokenizer.initialized = True
    return tokenizer.lcut


@cache
def _moses(lang: str) -> Callable[[str], str]:
    from fairseq_syntax.text.moses import Moses

    return Moses(lang).tokenize


@cache
def _detokenizer(lang: str) -> Any:
    from sacremoses import MosesDetokenizer

    return MosesDetokenizer(lang)


@cache
def _simplifier() -> Any:
    import opencc

    return opencc.OpenCC("t2s")
