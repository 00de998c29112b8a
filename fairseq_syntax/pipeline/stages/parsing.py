"""Using a parser: trees for the corpus, trees into the data-bin, and attachment scores."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fairseq_syntax.data.binarize import binarize_trees
from fairseq_syntax.data.tree_store import Kind
from fairseq_syntax.inference.pack import pack_parser
from fairseq_syntax.inference.parser import Parser
from fairseq_syntax.pipeline.records import write_record
from fairseq_syntax.pipeline.stages.training import training_summary
from fairseq_syntax.storage import staged
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import load_subwords
from fairseq_syntax.trees.conll import read_trees, write_trees
from fairseq_syntax.trees.layers import file_layers
from fairseq_syntax.trees.scores import attachment_scores


def pack(checkpoints: Path, log: Path, segmenter: Segmenter, out: Path, record: Path) -> None:
    """The checkpoint with the best validation LAS."""
    best = checkpoints / "checkpoint_best.pt"
    pack_parser([best if best.exists() else checkpoints / "checkpoint_last.pt"], segmenter, out)
    write_record(record, training_summary(checkpoints, log))


def parse_corpus(model: Path, words: Path, lang: str, projective: bool, out: Path) -> None:
    parser = Parser(model)
    with staged(out) as draft:
        for split in ("train", "valid"):
            sentences = enumerate(map(str.split, read_lines(words / f"{split}.{lang}")), 1)
            write_trees(draft / f"{split}.conllu", parser.parse(sentences, projective, workers=None))


def store(
    splits: Mapping[str, Sequence[Path]],
    scheme: str,
    kind: Kind,
    langs: tuple[str, str],
    subwords: Path,
    data_bin: Path,
) -> None:
    model = load_subwords(subwords)
    for split, paths in splits.items():
        chunks = (chunk for path in paths for chunk in file_layers(path, model))
        binarize_trees(data_bin, langs, scheme, kind, split, chunks)


def score_treebank(parser: Parser, path: Path, projective: bool = False) -> dict[str, Any]:
    """On gold words, with punctuation."""
    gold = list(read_trees(path))
    predicted = parser.parse(((tree.line, tree.words) for tree in gold), projective)
    return asdict(attachment_scores(zip(predicted, gold, strict=True)))


def evaluate(model: Path, treebanks: Mapping[str, Path], scheme: str, projective: bool, out: Path) -> None:
    parser = Parser(model)
    scores = [
        {"treebank": name, "scheme": scheme, **score_treebank(parser, path, projective)}
        for name, path in treebanks.items()
    ]
    write_record(out, {"parsing": scores})
