"""Raw text to words, and back."""

import html
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Literal

from fairseq_syntax.errors import InputError, setting
from fairseq_syntax.text.entities import has_moses_escapes
from fairseq_syntax.text.joiners import IsSpaced, join_marked, with_joiners
from fairseq_syntax.text.languages import WITHOUT_SPACES, base_language, simplify
from fairseq_syntax.text.lines import squeeze

if TYPE_CHECKING:
    from fairseq_syntax.text.moses import Moses

SegmenterName = Literal["jieba", "rjieba", "moses", "reversible", "spaces", "none"]
FullWidth = Literal["apart", "words", "ascii"]

# Between Chinese words no space is written, but two words in Latin letters or digits need theirs.
_LATIN = re.compile("[0-9A-Za-z\u00c0-\u024f]")
_NEEDLESS_SPACE = re.compile(f"(?<!{_LATIN.pattern}) | (?!{_LATIN.pattern})")
# The full-width full stop is Chinese punctuation, except as a decimal point.
_FULL_WIDTH = re.compile("[０-９Ａ-Ｚａ-ｚ％]|(?<=[0-9０-９])．(?=[0-9０-９])")
_INNER_HYPHEN = re.compile(r"(?<=[^\W_])-(?=[^\W_])")
_FULL_WIDTH_OFFSET = ord("Ａ") - ord("A")


@cache
def default_segmenter(lang: str) -> SegmenterName:
    language = base_language(lang)
    if language == "zh":
        return "jieba"
    if language in WITHOUT_SPACES:
        raise InputError(
            f"{lang} is written without spaces, and no segmenter for it is built in. Segment the text first "
            "and choose the segmenter `spaces`, or choose `none` with a SentencePiece model "
            f"({setting('segmenter')})"
        )
    return "moses"


def half_width(text: str) -> str:
    """`text` with ASCII for its full-width letters and numbers, character for character."""
    if text.isascii():
        return text
    return _FULL_WIDTH.sub(lambda match: chr(ord(match[0]) - _FULL_WIDTH_OFFSET), text)


def undo_moses(line: str, lang: str) -> str:
    """The plain text of a line with Moses's escapes, which a tokeniser would split as `& apos ; t`."""
    if not has_moses_escapes(line):
        return line
    if base_language(lang) in WITHOUT_SPACES:
        return html.unescape(line).replace(" @-@ ", "-")
    return _moses(lang).detokenize(line.split())


@dataclass(frozen=True)
class Segmenter:
    """One language's text settings.

    The tool `spaces` is for text that is already segmented. With `none` a whole line goes to SentencePiece.
    `reversible` has the words of the language's default tool, with joiners that keep the spacing.

    `full_width` says what becomes of `ＬＥＤ` and `３．５`. With `apart`, jieba splits them into characters.
    With `words` they split as `LED` and `3.5` do. With `ascii` they are also rewritten so, which suits
    a source side alone.
    """

    lang: str
    tool: SegmenterName
    simplify: bool = False
    lowercase: bool = False
    full_width: FullWidth = field(default="apart", metadata={"implied": "apart"})  # Older settings lack it.
    # What Moses's scripts did to the text of a checkpoint that was trained elsewhere.
    escapes: bool = field(default=False, metadata={"implied": False})
    splits_hyphens: bool = field(default=False, metadata={"implied": False})
    truecased: bool = field(default=False, metadata={"implied": False})

    @property
    def is_raw(self) -> bool:
        return self.tool == "none"

    @property
    def is_spaced(self) -> bool:
        """Whether text in this language has spaces between its words."""
        return self.tool == "spaces" or base_language(self.lang) not in WITHOUT_SPACES

    def as_written(self) -> "Segmenter":
        """A segmenter with the same word boundaries, which leaves full-width characters as they are."""
        return replace(self, full_width="words") if self.full_width == "ascii" else self

    def unmarked(self) -> "Segmenter":
        """A segmenter with the same words but no joiners, as a parser reads them."""
        return replace(self, tool=default_segmenter(self.lang)) if self.tool == "reversible" else self

    def unsegmented(self) -> "Segmenter":
        """The settings for text that a parser will segment, which needs its case and widths as written."""
        return _ForParser(self.lang, "none", self.simplify)

    def unescaped(self, text: str) -> str:
        """Text that is taken as it is segmented, or by a subword model, keeps Moses's escapes."""
        return text if self.tool in ("spaces", "none") else undo_moses(text, self.lang)

    def normalize(self, text: str) -> str:
        """`text` in the script, case and width that the model was trained on."""
        text = self.unescaped(text)
        if self.simplify:
            text = simplify(text)
        if self.full_width == "ascii" and not self.is_raw:
            text = half_width(text)
        return text.lower() if self.lowercase else text

    def split(self, line: str) -> list[str]:
        """The words of `line`. Any kind of space is a boundary, never a word."""
        if self.is_raw:
            return [self.normalize(line)] if line.strip() else []
        line = self.unescaped(squeeze(line))
        if self.tool == "reversible":
            return self._split_reversibly(line)
        if self.tool == "moses":
            # Moses finds sentence ends and abbreviations by their case.
            line = self.normalize(self._tokenize(line))
            line = _INNER_HYPHEN.sub(" @-@ ", line) if self.splits_hyphens else line
            return (_moses(self.lang).escape(line) if self.escapes else line).split()
        line = self.normalize(line)
        return (line if self.tool == "spaces" else self._tokenize(line)).split()

    def _split_reversibly(self, line: str) -> list[str]:
        words = _unmarked(self).split(line)
        line = self.normalize(line)
        if "".join(words) != line.replace(" ", ""):  # Moses rewrites its own placeholders.
            words = line.split()
        return with_joiners(words, line, self._spacing())

    def _spacing(self) -> IsSpaced:
        if self.is_spaced:
            return lambda left, right: True
        return lambda left, right: bool(_LATIN.match(left[-1]) and _LATIN.match(right))

    def _tokenize(self, line: str) -> str:
        """`line` with spaces between its words."""
        narrow = line if self.full_width == "apart" else half_width(line)
        if self.tool == "moses":
            words = _moses(self.lang).tokenize(narrow)
        else:
            words = " ".join(_chinese(self.tool)(narrow))
        if narrow == line:
            return words
        written = line.replace(" ", "")
        ends = [0, *accumulate(map(len, words.split()))]
        # Moses rewrites its own placeholders, such as DOTMULTI, so the last word takes all that is left.
        return " ".join(written[start:end] for start, end in pairwise([*ends[:-1], len(written)]))

    def join(self, words: Sequence[str]) -> str:
        if self.tool == "reversible":
            return join_marked(words, self._spacing())
        if self.tool == "moses":
            return _moses(self.lang).detokenize(words, self.truecased)
        text = " ".join(words)
        return text if self.tool in ("spaces", "none") else _NEEDLESS_SPACE.sub("", text)


class _ForParser(Segmenter):
    def unescaped(self, text: str) -> str:
        return undo_moses(text, self.lang)


_unmarked = cache(Segmenter.unmarked)


@cache
def _chinese(tool: str) -> Callable[[str], list[str]]:
    if tool == "rjieba":
        import rjieba

        return rjieba.cut
    # Its patterns have escapes that Python 3.12 warns of as it compiles them.
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        import jieba

    # jieba's own start-up keeps a cache in the shared temporary folder, where users collide.
    # Building the table is as quick as reading that cache.
    tokenizer = jieba.Tokenizer()
    tokenizer.FREQ, tokenizer.total = tokenizer.gen_pfdict(tokenizer.get_dict_file())
    tokenizer.initialized = True
    return tokenizer.lcut


@cache
def _moses(lang: str) -> "Moses":
    from fairseq_syntax.text.moses import Moses

    return Moses(lang)
