"""A file of raw lines, segmented lines, test-set markup or trees to CoNLL-U or brackets."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import tee
from pathlib import Path
from typing import Literal, NamedTuple

from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.parser import WINDOW, Parser
from fairseq_syntax.inference.phrase_parser import PhraseParser
from fairseq_syntax.parsers.outside.parser import OutsideParser, Segmented
from fairseq_syntax.text.lines import MAX_LINE_CHARS, read_lines, squeeze
from fairseq_syntax.text.segmenters import Segmenter, undo_moses
from fairseq_syntax.text.test_sets import MAX_FILE_CHARS, source_lines
from fairseq_syntax.trees.brackets import parse_brackets
from fairseq_syntax.trees.conll import COLUMNS_COMMENT, Block, parse_blocks
from fairseq_syntax.trees.constituency import MAX_PHRASE_WORDS, PhraseTree, strip_annotations
from fairseq_syntax.trees.faults import list_lines
from fairseq_syntax.trees.files import format_any_tree
from fairseq_syntax.trees.tree import Tree
from fairseq_syntax.trees.ud_output import format_parsed_block, format_parsed_text, text_of

InputFormat = Literal["raw", "segmented", "conllu", "brackets"]

# Seven columns or more. With spaces for tabs they are no raw text either, and the reader will say so.
_CONLL_ROW = re.compile(r"\s*[0-9]+([-.][0-9]+)?((\t[^\t]*){6}|(?=.* _ )( +\S+){6})")
# Raw text may open with a bracket too, but not with a label and a second one.
_TREE_START = re.compile(r"\s*\(\s*([A-Z][A-Z0-9=-]*)?\s*(\(|$)")


class _Sentence(NamedTuple):
    line: int
    words: list[str]
    text: str = ""
    tags: list[str | None] | None = None  # Those of a constituency tree that was given.
    block: Block | None = None
    is_too_long: bool = False
    is_raw: bool = False


def parse_file(
    parser: Parser | PhraseParser,
    path: Path,
    input_format: InputFormat | None = None,
    encoding: str = "utf-8",
    projective: bool = False,
    window: int = WINDOW,
    workers: int | None = 1,
    unparsed: list[int] | None = None,
    outside: OutsideParser | None = None,
) -> Iterator[str]:
    """The text of each tree. The lines of sentences that are too long for one are added to `unparsed`.

    Between brackets a blank line stays. CoNLL-U has no place for it, so `sent_id` is the number of the line.
    An `outside` parser finds the words of raw text.
    """
    found = _read_sentences(path, input_format, encoding, parser.segmenter)
    if outside:
        segmented = _outside_trees(outside, found, workers, parse_words=False)
        found = (sentence._replace(words=tree.words) for sentence, tree in segmented)
    sentences, ahead = tee(found)
    numbered = ((sentence.line, [] if sentence.is_too_long else sentence.words) for sentence in ahead)
    trees: Iterator[Tree | PhraseTree] = parser.parse(numbered, projective, window, workers)
    for sentence, tree in zip(sentences, trees, strict=True):
        if sentence.is_too_long:
            tree = tree.unparsed(sentence.words, sentence.line)
        if unparsed is not None and (sentence.is_too_long or _is_unparsed(parser, tree)):
            unparsed.append(sentence.line)
        yield _format(sentence, tree, path)


def parse_file_outside(
    parser: OutsideParser,
    path: Path,
    input_format: InputFormat | None = None,
    encoding: str = "utf-8",
    workers: int | None = None,
    unparsed: list[int] | None = None,
) -> Iterator[str]:
    """As `parse_file`, by a parser that finds the words of raw text itself."""
    sentences = _read_sentences(path, input_format, encoding, Segmenter("", "spaces"))
    for sentence, tree in _outside_trees(parser, sentences, workers, parse_words=True):
        if sentence.is_too_long and unparsed is not None:
            unparsed.append(sentence.line)
        yield _format(sentence, tree, path)


def _outside_trees(
    parser: OutsideParser, sentences: Iterator[_Sentence], workers: int | None, parse_words: bool
) -> Iterator[tuple[_Sentence, Tree]]:
    """Sentences that have their words already are parsed only with `parse_words`."""
    plain = (one._replace(text=undo_moses(one.text, "en")) if one.is_raw else one for one in sentences)
    sentences, ahead, opening = tee(plain, 3)
    is_raw = next((sentence.is_raw for sentence in opening if not sentence.is_too_long), False)
    del opening  # Or the tee would keep every sentence.
    usable = (sentence for sentence in ahead if not sentence.is_too_long)
    if is_raw:
        trees = parser.parse_lines(((sentence.line, sentence.text) for sentence in usable), workers)
    elif parse_words:
        trees = parser.parse_words(map(_segmented, usable), workers)
    else:
        trees = (Tree.unparsed(sentence.words, sentence.line) for sentence in usable)
    for sentence in sentences:
        yield sentence, Tree.unparsed(sentence.words, sentence.line) if sentence.is_too_long else next(trees)


def _segmented(sentence: _Sentence) -> Segmented:
    return Segmented(sentence.line, sentence.words, text_of(sentence.block) if sentence.block else "")


def _format(sentence: _Sentence, tree: Tree | PhraseTree, path: Path) -> str:
    if sentence.tags:
        tree = replace(tree, tags=sentence.tags)
    if isinstance(tree, PhraseTree):
        return format_any_tree(tree)
    if sentence.block:
        return format_parsed_block(tree, sentence.block, path)
    return format_parsed_text(tree, sentence.text) if tree.words else ""


def describe_unparsed(lines: Sequence[int]) -> str:
    return f"too long to parse, and written with no arc or phrase: {list_lines(lines)}. The others are whole."


def _is_unparsed(parser: Parser | PhraseParser, tree: Tree | PhraseTree) -> bool:
    if isinstance(tree, Tree):
        return None in tree.heads
    if tree.spans or not tree.words:
        return False
    # A parser may also have found no phrase.
    words = [parser.segmenter.normalize(word) for word in tree.words]
    return len(words) > MAX_PHRASE_WORDS or not parser.encoder.fits(words)


def _read_sentences(
    path: Path, input_format: InputFormat | None, encoding: str, segmenter: Segmenter
) -> Iterator[_Sentence]:
    # XML, or many trees, may stand on one line.
    lines: Iterator[str] = read_lines(path, encoding, limit=MAX_FILE_CHARS, cut=True)
    if input_format is None:
        lines, input_format = _recognize(lines)
    if input_format == "conllu":
        for tree, block in parse_blocks(lines, path, limit=None):
            yield _Sentence(tree.line, tree.words, block=block)
    elif input_format == "brackets":
        for given in (strip_annotations(tree) for tree, _ in parse_brackets(lines, path)):
            yield _Sentence(given.line, given.words, tags=given.tags)
    elif input_format == "raw" and segmenter.is_raw:
        raise InputError("this model has no word segmenter: give it words, with --input-format segmented")
    else:
        segmenter = segmenter.as_written()
        for number, line in enumerate(source_lines(lines, path), 1):
            text = squeeze(line)
            if input_format == "segmented" or len(line) > MAX_LINE_CHARS:
                yield _Sentence(number, text.split(), text, is_too_long=len(line) > MAX_LINE_CHARS)
            else:
                text = unicodedata.normalize("NFC", text)  # As UD asks.
                yield _Sentence(number, segmenter.split(text), segmenter.normalize(text), is_raw=True)


def _recognize(lines: Iterator[str]) -> tuple[Iterator[str], InputFormat]:
    """By the first line that is no comment or tag. The lines are returned whole."""
    lines, ahead = tee(lines)
    for line in ahead:
        if COLUMNS_COMMENT.match(line) or _CONLL_ROW.match(line):
            return lines, "conllu"
        if line.strip() and not line.startswith(("#", '"#', "<", "*x*")):
            return lines, "brackets" if _TREE_START.match(line) else "raw"
    return lines, "raw"
