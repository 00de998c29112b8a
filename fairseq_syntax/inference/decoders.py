"""One batch of sentences to arcs: by a search over the biaffine head's scores, or by transitions."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from fairseq_syntax.inference.word_encoders import ParserEncoder, Sentences, WordEncoder
from fairseq_syntax.modules.biaffine import IGNORED
from fairseq_syntax.modules.roots import root_first
from fairseq_syntax.trees.calibration import Confidence
from fairseq_syntax.trees.marginals import arc_marginals
from fairseq_syntax.trees.projection import SUBWORD_LABEL
from fairseq_syntax.trees.search import best_trees


class Parses(NamedTuple):
    """Each is (batch, words) or wider. What stands past a sentence's end is meaningless."""

    heads: NDArray
    labels: NDArray
    confidences: NDArray
    tags: list[list[str | None]]


@torch.inference_mode()
def by_search(encoder: WordEncoder, sentences: Sentences, projective: bool, confidence: Confidence) -> Parses:
    head, lengths = encoder.head, np.array([len(words) for words in sentences])
    states, tags = encoder.encode(sentences)
    sizes = torch.from_numpy(lengths).to(states.device)
    features = head.features(root_first(states, sizes))
    mask = torch.arange(states.size(1), device=states.device) <= sizes[:, None]
    log_probs = head.score_arcs(features, mask).log_softmax(dim=2).cpu().numpy()
    heads = best_trees(log_probs, lengths, projective)
    table = arc_marginals(log_probs, lengths) if confidence == "marginal" else log_probs[:, 1:]
    chosen = np.take_along_axis(table, heads[:, :, None], axis=2)[:, :, 0].astype(float)

    is_word = np.arange(heads.shape[1]) < lengths[:, None]
    asked = np.pad(np.where(is_word, heads, IGNORED), ((0, 0), (1, 0)), constant_values=IGNORED)
    label_scores = head.score_labels(features, torch.from_numpy(asked).to(states.device))
    if SUBWORD_LABEL in encoder.labels:
        label_scores[:, encoder.labels.index(SUBWORD_LABEL)] = -torch.inf
    labels = np.zeros_like(heads)
    labels[is_word] = label_scores.cpu().numpy().argmax(axis=1)
    return Parses(heads, labels, chosen if confidence == "marginal" else np.exp(chosen), tags)


@torch.inference_mode()
def by_transitions(encoder: ParserEncoder, sentences: Sentences) -> Parses:
    tables, tags = encoder.encode(sentences)
    heads, labels, confidences = encoder.model.decode(tables, np.array([len(words) for words in sentences]))
    return Parses(heads, labels, confidences, tags)
