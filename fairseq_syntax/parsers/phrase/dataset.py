"""Phrase trees for the stand-alone phrase parser."""

from collections.abc import Sequence
from typing import Any

import torch

from fairseq_syntax.modules.biaffine import IGNORED
from fairseq_syntax.parsers.bert.features import BertFeatures
from fairseq_syntax.parsers.dependency.dataset import ParserVocabulary, pad_rows
from fairseq_syntax.parsers.sized_dataset import SizedDataset
from fairseq_syntax.trees.binarization import EMPTY, binarize
from fairseq_syntax.trees.phrases import PhraseTree


class PhraseDataset(SizedDataset):
    def __init__(
        self, trees: Sequence[PhraseTree], vocabulary: ParserVocabulary, bert: BertFeatures | None = None
    ) -> None:
        super().__init__(trees, [len(tree) + 1 for tree in trees])
        self.vocabulary, self.bert = vocabulary, bert
        self.chain_ids = {chain: number for number, chain in enumerate([EMPTY, *vocabulary.labels])}

    def collater(self, trees: Sequence[PhraseTree]) -> dict[str, Any]:
        if not trees:
            return {}
        nodes = [(row, node) for row, tree in enumerate(trees) for node in binarize(tree)]
        tags = [
            [*(self.vocabulary.tag_ids.get(tag, IGNORED) for tag in tree.tags), IGNORED] for tree in trees
        ]
        return {
            "nsentences": len(trees),
            "ntokens": sum(map(len, trees)),
            "net_input": self.vocabulary.encode([tree.words for tree in trees], self.bert),
            "nodes": torch.tensor([(row, *node[:3]) for row, node in nodes]),
            "labels": torch.tensor([self.chain_ids.get(node.chain, IGNORED) for _, node in nodes]),
            "tags": torch.from_numpy(pad_rows(tags, IGNORED)),
            "trees": trees,
        }
