"""Self-training and tri-training: the unlabelled text, each round's new trees, and the best round."""

import heapq
import logging
import shutil
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.parser import Parser
from fairseq_syntax.runner.steps import stage
from fairseq_syntax.storage import staged
from fairseq_syntax.study.records import MODEL, TRAINING, read_record, write_record
from fairseq_syntax.text.files import segment_lines
from fairseq_syntax.text.lines import read_lines, write_lines
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.splits import fingerprint
from fairseq_syntax.trees.confidence import Confidence, agreed_trees, most_confident_trees
from fairseq_syntax.trees.conll import read_trees, write_trees
from fairseq_syntax.trees.corpus import DEFAULT_MAX_WORDS
from fairseq_syntax.trees.files import read_any_trees
from fairseq_syntax.trees.tree import Tree

logger = logging.getLogger(__name__)

ADDED = "added.json"
_VALID_SHARE, _MAX_VALID = 0.02, 1000


@stage("adaptation.gather")
def gather(
    files: Sequence[Path], raw: tuple[Segmenter, str] | None, held_out: Sequence[Path], limit: int, out: Path
) -> None:
    """Write a fixed random sample of `limit` distinct sentences, none of which is in a `held_out` treebank.

    `raw` is the segmenter and encoding of files that are not segmented yet.
    """
    seen = {fingerprint("".join(tree.words)) for path in held_out for tree in read_any_trees(path)}

    def words_of(path: Path) -> Iterator[str]:
        if raw is None:
            return read_lines(path)
        segmenter, encoding = raw
        return segment_lines(read_lines(path, encoding), segmenter)

    def sentences() -> Iterator[tuple[int, str]]:
        for path in files:
            for line in words_of(path):
                if line and line.count(" ") < DEFAULT_MAX_WORDS and (mark := fingerprint(line)) not in seen:
                    seen.add(mark)
                    yield mark, line

    lines = [line for _, line in heapq.nsmallest(limit, sentences())]
    if len(lines) < 2:
        raise InputError(f"{', '.join(map(str, files))}: fewer than two unlabelled sentences are usable")
    cut = min(max(1, round(_VALID_SHARE * len(lines))), _MAX_VALID)
    with staged(out) as draft:
        write_trees(draft / "text.conllu", (Tree.unparsed(line.split()) for line in lines))
        write_lines(draft / "valid.txt", lines[:cut])
        write_lines(draft / "train.txt", lines[cut:])
    logger.info("unlabelled text: %d sentences", len(lines))


@stage("adaptation.label")
def label(
    model: Path,
    trees: Path,
    projective: bool,
    out: Path,
    confidence: Confidence | None = None,
    bert_cache: Path | None = None,
) -> None:
    parser = Parser(model, confidence=confidence, bert_cache=bert_cache)
    sentences = ((tree.line, tree.words) for tree in read_trees(trees))
    write_trees(out, parser.parse(sentences, projective, workers=None))


@stage("adaptation.select")
def select(gold: Path, parses: Sequence[Path], share: float | None, out: Path) -> None:
    """Write the `gold` trees, and add those that all `parses` agree on, or else the surest `share` of one."""
    readers = [read_trees(path) for path in parses]
    added = most_confident_trees(readers[0], share) if share else list(agreed_trees(readers))
    with staged(out) as draft:
        write_trees(draft / "train.conllu", chain(read_trees(gold / "train.conllu"), added))
        shutil.copyfile(gold / "valid.conllu", draft / "valid.conllu")
        write_record(draft / ADDED, {"added": len(added)})


@stage("adaptation.keep_best")
def keep_best(rounds: Sequence[Path], out: Path, record: Path) -> None:
    """Keep the earliest round with the best validation LAS. Round 0 has not seen the unlabelled text."""
    records = [read_record(folder / TRAINING) for folder in rounds]
    best = max(range(len(rounds)), key=lambda number: records[number]["valid_las"])
    with staged(out) as draft:
        shutil.copytree(rounds[best] / MODEL, draft)
    history = [
        {"round": number, **{key: scores[key] for key in ("added", "valid_uas", "valid_las")}}
        for number, scores in enumerate(records)
    ]
    write_record(record, records[best] | {"rounds": history, "best_round": best})
    logger.info("%s: round %d is best", out.parent, best)
