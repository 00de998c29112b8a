"""Using a parser: trees for the corpus, trees into the data-bin, and attachment scores."""

import logging
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path

from fairseq_syntax.data.binarize import binarize_trees
from fairseq_syntax.data.tree_store import Kind
from fairseq_syntax.evaluation.parser_analysis import detailed_scores, principal_components
from fairseq_syntax.inference.pack import pack_parser
from fairseq_syntax.inference.parser import Parser, calibrate
from fairseq_syntax.inference.phrase_parser import PhraseParser, open_parser
from fairseq_syntax.runner.steps import stage
from fairseq_syntax.storage import staged
from fairseq_syntax.study.checkpoints import best_checkpoint
from fairseq_syntax.study.records import Findings, read_record, write_record
from fairseq_syntax.study.stages.adaptation import ADDED
from fairseq_syntax.study.stages.corpus import splits_in
from fairseq_syntax.study.stages.given_bin import split_size, subword_rows, training_parts
from fairseq_syntax.study.stages.training import training_summary
from fairseq_syntax.text.lines import read_lines, write_lines
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import SubwordModel, load_subwords
from fairseq_syntax.text.test_sets import load_test_set
from fairseq_syntax.trees.alignment import align, unaligned
from fairseq_syntax.trees.attachment_scores import attachment_scores
from fairseq_syntax.trees.bracket_scores import bracket_scores
from fairseq_syntax.trees.confidence import Confidence
from fairseq_syntax.trees.conll import read_trees
from fairseq_syntax.trees.constituency import PhraseTree
from fairseq_syntax.trees.corpus import aligned_trees
from fairseq_syntax.trees.files import (
    BRACKETS,
    CONLLU,
    any_tree_layers,
    read_any_trees,
    read_constituency_trees,
    write_any_trees,
)
from fairseq_syntax.trees.layers import sentence_layers
from fairseq_syntax.trees.tree import Tree

logger = logging.getLogger(__name__)


@stage("parsing.pack")
def pack(
    checkpoints: Path,
    log: Path,
    segmenter: Segmenter,
    out: Path,
    record: Path,
    data: Path | None = None,
    projective: bool | None = None,
    calibrated: bool | None = None,
    bert_cache: Path | None = None,
    link: bool | None = None,
) -> None:
    """Pack the checkpoint with the best validation LAS. With the training's `data`, also score it there."""
    pack_parser([best_checkpoint(checkpoints)], segmenter, out, link=bool(link))
    summary = training_summary(checkpoints, log)
    if data:
        parser = Parser(out, bert_cache=bert_cache)
        valid = data / "valid.conllu"
        if calibrated:
            calibrate(parser, list(read_trees(valid)), bool(projective))
        scores = score_treebank(parser, valid, bool(projective))
        summary |= {"added": 0, "valid_uas": scores["uas"], "valid_las": scores["las"]}
        note = f"validation UAS {scores['uas']:.2f}, LAS {scores['las']:.2f}"
        if (data / ADDED).exists():
            summary |= read_record(data / ADDED)
            note = f"{summary['added']} sentences added; {note}"
        logger.info("%s: %s", out.parent, note)
    write_record(record, summary)


def suffix_of(parser: Parser | PhraseParser) -> str:
    return BRACKETS if isinstance(parser, PhraseParser) else CONLLU


@stage("parsing.parse_corpus")
def parse_corpus(
    model: Path,
    words: Path,
    lang: str,
    projective: bool,
    out: Path,
    confidence: Confidence | None = None,
    bert_cache: Path | None = None,
    raw: bool | None = None,
) -> None:
    """Parse each split. Text that is `raw` is first segmented as the parser's training text was."""
    parser = open_parser(model, confidence=confidence, bert_cache=bert_cache)
    split_line = parser.segmenter.split if raw else str.split
    with staged(out) as draft:
        for split in splits_in(words, lang):
            sentences = enumerate(map(split_line, read_lines(words / f"{split}.{lang}")), 1)
            write_any_trees(
                draft / f"{split}{suffix_of(parser)}", parser.parse(sentences, projective, workers=None)
            )


@stage("parsing.add_test_trees")
def add_test_trees(
    model: Path,
    test_set: Path,
    split: str,
    scheme: str,
    segmenters: tuple[Segmenter, Segmenter],
    subwords: Path,
    data_bin: Path,
    projective: bool,
    confidence: Confidence | None = None,
    bert_cache: Path | None = None,
) -> None:
    """Parse a test set straight into the data-bin, because CoNLL-U cannot hold a blank line's tree."""
    parser = Parser(model, confidence=confidence, bert_cache=bert_cache)
    subword_model = load_subwords(subwords)
    trees = parser.parse(enumerate(map(segmenters[0].split, load_test_set(test_set)[0]), 1), projective)
    chunks = sentence_layers((tree, subword_model.split(tree.words)) for tree in trees)
    binarize_trees(data_bin, (segmenters[0].lang, segmenters[1].lang), scheme, "auto", split, chunks)


@stage("parsing.store")
def store(
    splits: Mapping[str, Sequence[Path]],
    scheme: str,
    kind: Kind,
    langs: tuple[str, str],
    subwords: Path,
    data_bin: Path,
    joiner: Segmenter | None = None,
) -> None:
    """Add trees to the data-bin.

    A subword model that takes raw text gets their words as `joiner` joins them.
    """
    model = load_subwords(subwords, raw=joiner is not None)
    for split, paths in splits.items():
        if joiner:
            trees = (tree for path in paths for tree in read_any_trees(path))
            chunks = sentence_layers(_over_raw_subwords(tree, joiner, model) for tree in trees)
        else:
            chunks = (chunk for path in paths for chunk in any_tree_layers(path, model))
        binarize_trees(data_bin, langs, scheme, kind, split, chunks)


def _over_raw_subwords(
    tree: Tree | PhraseTree, joiner: Segmenter, model: SubwordModel
) -> tuple[Tree | PhraseTree, list[Sequence[str]]]:
    subwords = model.encode([joiner.join(tree.words)])
    return (align(tree, subwords) or unaligned(tree, subwords))[:2]


@stage("parsing.store_aligned")
def store_aligned(trees: Mapping[str, Path], scheme: str, langs: tuple[str, str], data_bin: Path) -> None:
    """Add trees over the subwords that the data-bin already has, which may cross their words' boundaries."""
    for split, path in trees.items():
        parts = training_parts(data_bin, langs) if split == "train" else [split]
        with tempfile.TemporaryDirectory() as scratch:
            text = Path(scratch) / f"{split} of {data_bin.name}"
            write_lines(text, map(" ".join, subword_rows(data_bin, parts, langs, langs[0])))
            sentences = (alignment[:2] for alignment in aligned_trees(path, text))
            for part in parts:
                # The last part reads on to the end, where trees that are left over are an error.
                size = None if part == parts[-1] else split_size(data_bin, part, langs)
                binarize_trees(
                    data_bin, langs, scheme, "auto", part, sentence_layers(islice(sentences, size))
                )


def score_treebank(parser: Parser | PhraseParser, path: Path, projective: bool = False) -> Findings:
    """Score the parser on gold words.

    Attachment scores count punctuation. Bracket scores leave it out, and find it by the gold tags.
    """
    if isinstance(parser, PhraseParser):
        phrases = list(read_constituency_trees(path))
        start = time.perf_counter()
        parsed = zip(list(parser.parse((tree.line, tree.words) for tree in phrases)), phrases, strict=True)
        speed = {"sentences_per_second": round(len(phrases) / (time.perf_counter() - start), 1)}
        scores = bracket_scores((replace(phrase_tree, tags=tree.tags), tree) for phrase_tree, tree in parsed)
        # Its tagging accuracy would be that of the gold tags.
        return {
            key: scores[key] for key in ("precision", "recall", "f1", "complete_match", "sentences")
        } | speed
    gold = list(read_trees(path))
    predicted = parser.parse(((tree.line, tree.words) for tree in gold), projective)
    return asdict(attachment_scores(zip(predicted, gold, strict=True)))


@stage("parsing.evaluate")
def evaluate(
    model: Path,
    treebanks: Mapping[str, Path],
    scheme: str,
    projective: bool,
    out: Path,
    confidence: Confidence | None = None,
    bert_cache: Path | None = None,
    training: Path | None = None,
) -> None:
    parser = open_parser(model, confidence=confidence, bert_cache=bert_cache)
    scores = []
    for name, path in treebanks.items():
        if isinstance(parser, Parser):
            treebank_scores = detailed_scores(parser, path, projective)
        else:
            treebank_scores = score_treebank(parser, path)
        scores.append({"treebank": name, "scheme": scheme, **treebank_scores})
    domains = {}
    if training and treebanks and isinstance(parser, Parser) and parser.has_scores:
        domains = principal_components(parser, {"training trees": training, **treebanks})
    write_record(out, {"parsing": scores, "domains": domains})
