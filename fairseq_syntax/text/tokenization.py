"""The kinds of BLEU, and how each turns text into tokens."""

import re
import string
from collections.abc import Sequence
from typing import Literal

from sacrebleu.metrics import BLEU

from fairseq_syntax.text.languages import WITHOUT_SPACES, base_language
from fairseq_syntax.text.segmenters import Segmenter

Metric = Literal["sacrebleu", "multi-bleu", "mteval-v11b", "mteval-v13a"]
# sacrebleu's other tokenisers download a model or need an extra package.
Tokenizer = Literal["13a", "zh", "intl", "char", "none", "moses"]

_HAN = "\u3400-\u9fff"
_HANGUL = "\uac00-\ud7af"
# Han, kana, Thai, Lao, Tibetan, Burmese and Khmer put no space between words.
UNSPACED = f"{_HAN}\u3040-\u30ff\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff"
# Not ? ! : or ;, before which French puts a space.
SPLIT_PUNCTUATION = r"\w [.,](?!\S)"
JOINED_PUNCTUATION = r"\w[.,](?!\S)"

# Segmented Chinese has a space at about every second place between two characters, and subtitles at a tenth.
_SEGMENTED_SHARE = 0.3
_TREEBANK_TOKENS = {"-LRB-": "(", "-RRB-": ")", "``": '"', "''": '"'}
_SPLIT_NEGATION = re.compile(r" (?=n['’]t\b)", re.IGNORECASE)
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def count_matches(pattern: str, lines: Sequence[str]) -> int:
    compiled = re.compile(pattern)
    return sum(len(compiled.findall(line)) for line in lines)


def is_tokenized(lines: Sequence[str]) -> bool:
    return count_matches(SPLIT_PUNCTUATION, lines) > count_matches(JOINED_PUNCTUATION, lines)


def form_of(lines: Sequence[str], lang: str) -> Literal["raw", "tokenized"] | None:
    """Whether the lines are raw or tokenised, or None if they do not show it.

    Segmented Chinese is tokenised.
    """
    if base_language(lang) in WITHOUT_SPACES:
        split = count_matches(f"[{UNSPACED}] (?=[{UNSPACED}])", lines)
        places = split + count_matches(f"[{UNSPACED}](?=[{UNSPACED}])", lines)
        return None if not places else "tokenized" if split > _SEGMENTED_SHARE * places else "raw"
    if is_tokenized(lines):
        return "tokenized"
    return "raw" if count_matches(JOINED_PUNCTUATION, lines) else None


def detokenize(line: str, lang: str) -> str:
    """Undo a segmenter's spaces, or the tokenisation of Moses or the Penn Treebank."""
    if base_language(lang) in WITHOUT_SPACES:
        return Segmenter(lang, "jieba").join(line.split())
    words = [_TREEBANK_TOKENS.get(word, word) for word in line.split()]
    return _SPLIT_NEGATION.sub("", Segmenter(lang, "moses").join(words))


def tokenizer_for_script(lines: Sequence[str]) -> Tokenizer:
    """Choose BLEU's tokeniser by the script of the lines.

    `13a` would take a Chinese clause, or a Korean noun with its particle, for one word.
    """
    characters = count_matches(f"[{UNSPACED}{_HANGUL}]", lines)
    if characters <= count_matches(rf"[^\W\d{UNSPACED}{_HANGUL}]+", lines):
        return "13a"
    return "zh" if count_matches(f"[{_HAN}]", lines) > 0.8 * characters else "char"


def default_tokenizer(metric: Metric, references: Sequence[str]) -> Tokenizer:
    if metric == "sacrebleu":
        return tokenizer_for_script(references)
    return "none" if metric == "multi-bleu" else "13a"


def moses_tokens(lines: Sequence[str]) -> list[str]:
    """Tokenise as Moses does English, without its escapes.

    Lines that are tokenised already are only unescaped, because a second pass would split `'s` again.
    """
    if is_tokenized(lines):
        from sacremoses import MosesDetokenizer

        unescape = MosesDetokenizer("en").unescape_xml
        return [unescape(line).replace(" @-@ ", "-") for line in lines]
    segmenter = Segmenter("en", "moses")
    return [" ".join(segmenter.split(line)) for line in lines]


def tokenize_lines(
    lines: Sequence[str], tokenizer: Tokenizer, lowercase: bool = False, metric: Metric = "sacrebleu"
) -> list[str]:
    """Each line with spaces between the tokens that BLEU counts."""
    if tokenizer == "moses":
        lines = moses_tokens(lines)
        tokenizer = "none"
    if lowercase:
        # The Perl scripts lower-case A to Z alone.
        lines = [line.lower() if metric == "sacrebleu" else line.translate(_ASCII_LOWER) for line in lines]
    split = BLEU(tokenize=tokenizer).tokenizer
    return [split(line.rstrip()) for line in lines]
