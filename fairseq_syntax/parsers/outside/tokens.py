"""Our words as the tokens that a ready parser was trained on, and its tree over our words again."""

import html
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.trees.tree import Tree

_CLITICS = {"s", "t", "d", "m", "re", "ve", "ll"}
_ESCAPE = re.compile("&(?:apos|quot|amp|lt|gt|#91|#93|#124);")
_SPLIT_NEGATION = re.compile(r" (?=n't\b)", re.IGNORECASE)
_SPLIT_STOP = re.compile(r"\w [.,?!](?!\S)")
_JOINED_STOP = re.compile(r"\w[,?!](?!\S)|\w\.$")
_ASCII_QUOTE = re.compile(r"\"|(?<![A-Za-z])'|'(?![A-Za-z])")


class Token(NamedTuple):
    text: str
    words: int = 1  # How many of our words it stands for.


def quotes_apart(text: str) -> str:
    """Put spaces around ASCII quotation marks, which a Chinese segmenter would glue to words."""
    return " ".join(_ASCII_QUOTE.sub(r" \g<0> ", text).split())


def treebank_tokens(words: Sequence[str], lang: str) -> list[Token]:
    """Convert our words to a treebank's tokens.

    Moses writes `didn 't`, `didn ’ t` or `didn &apos;t` where an English treebank has `did n't`.
    """
    tokens: list[Token] = []
    for word in words:
        token = Token("-" if word == "@-@" else _ESCAPE.sub(lambda match: html.unescape(match[0]), word))
        if lang == "en" and len(tokens) > 1 and tokens[-1].text == "’" and word.lower() in _CLITICS:
            tokens.pop()
            token = Token(f"'{word}", 2)
        if (
            lang == "en"
            and token.text.lower() == "'t"
            and tokens
            and tokens[-1].text[1:].endswith(("n", "N"))
        ):
            verb = tokens.pop()
            tokens.append(verb._replace(text=verb.text[:-1]))
            token = token._replace(text=verb.text[-1] + token.text)
        tokens.append(token)
    return tokens


def spaces_after(tokens: Sequence[str], written: str, lang: str) -> list[bool]:
    """Whether a space follows each token, which spaCy's English parser reads.

    That is taken from the `written` line. Where there is none, or it is tokenised, Moses's rules restore it.
    """
    if is_tokenized_line(written) or (spaces := _spaces_in(written, tokens)) is None:
        restored = _SPLIT_NEGATION.sub("", Segmenter(lang, "moses").join(tokens))
        spaces = _spaces_in(restored, tokens)
    return spaces or [True] * len(tokens)


def is_tokenized_line(line: str) -> bool:
    """Whether the line's punctuation stands apart throughout. An abbreviation may keep its stop."""
    return bool(_SPLIT_STOP.search(line)) and not _JOINED_STOP.search(line)


def _spaces_in(line: str, tokens: Sequence[str]) -> list[bool] | None:
    """Whether a space follows each token in `line`, or None if the tokens do not spell it.

    `treebank_tokens` may have straightened their apostrophes.
    """
    line = " ".join(line.replace("’", "'").split())
    spaces = []
    end = 0
    for token in tokens:
        if not line.startswith(token.replace("’", "'"), end):
            return None
        end += len(token)
        spaces.append(line.startswith(" ", end))
        end += spaces[-1]
    return spaces


def over_words(tree: Tree, tokens: Sequence[Token], words: list[str]) -> Tree:
    """Convert a tree over `tokens` back to our `words`.

    A token's last word takes its arcs, and an apostrophe before that word depends on it.
    """
    if len(tokens) == len(words):
        return replace(tree, words=words)
    last_words = list(accumulate((token.words for token in tokens), initial=0))
    wider = Tree(words, [], [], [None] * len(words), [])
    for index, token in enumerate(tokens):
        head = tree.heads[index]
        apostrophes = token.words - 1
        wider.heads.extend([last_words[index + 1]] * apostrophes + [head and last_words[head]])
        wider.labels.extend(["punct"] * apostrophes + [tree.labels[index]])
        wider.tags.extend(["PUNCT"] * apostrophes + [tree.tags[index]])
    return wider
