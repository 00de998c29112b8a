"""What the report says of a stand-alone parser."""

import heapq
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fairseq_syntax.inference.parser import MAX_WORDS, Parser
from fairseq_syntax.text.parallel import chunked
from fairseq_syntax.text.splits import fingerprint
from fairseq_syntax.trees.attachment_scores import attachment_scores, relation_scores
from fairseq_syntax.trees.confidence import arc_outcomes, calibrated, reliability
from fairseq_syntax.trees.conll import read_trees

_SENTENCES_PER_DOMAIN = 100
_WORDS_PER_DOMAIN = 400
_BATCH_SENTENCES = 20


def detailed_scores(parser: Parser, path: Path, projective: bool) -> dict[str, Any]:
    """Attachment scores, scores by relation and calibration, on gold words and with punctuation."""
    gold = list(read_trees(path))
    rows = []
    for kind in parser.confidences:
        pairs = list(zip(parser.parse_uncalibrated(gold, kind, projective), gold, strict=True))
        confidences, is_right = arc_outcomes(pairs)
        if not len(is_right):
            continue
        curve = parser.calibration.curves.get(kind)
        is_default = kind == parser.confidence
        row = {"confidence": kind, "calibrated": False, "used": is_default and not curve}
        rows.append(row | asdict(reliability(confidences, is_right)))
        if curve:
            row = {"confidence": kind, "calibrated": True, "used": is_default}
            rows.append(row | asdict(reliability(calibrated(confidences, curve), is_right)))
    return asdict(attachment_scores(pairs)) | {
        "las_without_subtypes": attachment_scores(pairs, subtypes=False).las,
        "relations": [asdict(scores) for scores in relation_scores(pairs)],
        "calibration": rows,
    }


@torch.inference_mode()
def principal_components(parser: Parser, domains: Mapping[str, Path]) -> dict[str, list[list[float]]]:
    """A sample of each domain's words, on the first two principal components of the parser's word states."""
    states = {}
    for name, path in domains.items():
        usable = (tree.words for tree in read_trees(path) if len(tree) <= MAX_WORDS)
        sample = heapq.nsmallest(_SENTENCES_PER_DOMAIN, usable, key=lambda words: fingerprint("".join(words)))
        sentences = [[*map(parser.normalize, words)] for words in sample]
        rows = [
            row[: len(words)].float().cpu().numpy()
            for batch in chunked(filter(parser.encoder.fits, sentences), _BATCH_SENTENCES)
            for row, words in zip(parser.encoder.encode(batch)[0], batch, strict=True)
        ]
        if not rows:
            return {}
        states[name] = np.random.default_rng(1).permutation(np.concatenate(rows))[:_WORDS_PER_DOMAIN]
    everything = np.concatenate(list(states.values()))
    mean = everything.mean(axis=0)
    axes = np.linalg.svd(everything - mean, full_matrices=False).Vh[:2].T
    return {name: ((rows - mean) @ axes).astype(float).round(3).tolist() for name, rows in states.items()}
