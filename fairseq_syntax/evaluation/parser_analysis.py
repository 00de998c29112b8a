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
from fairseq_syntax.trees.calibration import calibrated, outcomes, reliability
from fairseq_syntax.trees.conll import read_trees
from fairseq_syntax.trees.scores import attachment_scores, relation_scores

_SENTENCES, _POINTS = 100, 400  # Of each domain.


def detailed_scores(parser: Parser, path: Path, projective: bool) -> dict[str, Any]:
    """On gold words, with punctuation."""
    gold, rows = list(read_trees(path)), []
    for kind in parser.confidences:
        pairs = list(zip(parser.parse_uncalibrated(gold, kind, projective), gold, strict=True))
        confidences, right = outcomes(pairs)
        curve = parser.calibration.curves.get(kind)
        versions = [confidences, *([calibrated(confidences, curve)] if curve else [])] if len(right) else []
        for is_calibrated, values in enumerate(versions):
            used = kind == parser.confidence and values is versions[-1]
            names = {"confidence": kind, "calibrated": bool(is_calibrated), "used": used}
            rows.append(names | asdict(reliability(values, right)))
    return asdict(attachment_scores(pairs)) | {
        "las_without_subtypes": attachment_scores(pairs, subtypes=False).las,
        "relations": [asdict(scores) for scores in relation_scores(pairs)],
        "calibration": rows,
    }


@torch.inference_mode()
def principal_components(parser: Parser, domains: Mapping[str, Path]) -> dict[str, list[list[float]]]:
    """Some words of each domain, on the two main axes of the states that the head reads."""
    states = {}
    for name, path in domains.items():
        usable = (tree.words for tree in read_trees(path) if len(tree) <= MAX_WORDS)
        sample = heapq.nsmallest(_SENTENCES, usable, key=lambda words: fingerprint("".join(words)))
        sentences = [[*map(parser.normalize, words)] for words in sample]
        rows = [
            row[: len(words)].float().cpu().numpy()
            for batch in chunked(filter(parser.encoder.fits, sentences), 20)
            for row, words in zip(parser.encoder.encode(batch)[0], batch, strict=True)
        ]
        if not rows:
            return {}
        states[name] = np.random.default_rng(1).permutation(np.concatenate(rows))[:_POINTS]
    everything = np.concatenate(list(states.values()))
    middle = everything.mean(axis=0)
    axes = np.linalg.svd(everything - middle, full_matrices=False).Vh[:2].T
    return {name: ((rows - middle) @ axes).astype(float).round(3).tolist() for name, rows in states.items()}
