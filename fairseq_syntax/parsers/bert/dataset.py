"""Lines of text as BERT's pieces."""

from collections.abc import Iterable, Sequence
from typing import Any

from fairseq_syntax.parsers.bert.pretrained import BertPieces
from fairseq_syntax.parsers.sized_dataset import SizedDataset
from fairseq_syntax.text.parallel import chunked


class PieceDataset(SizedDataset):
    """A line that is too long for the model becomes several items."""

    def __init__(self, lines: Iterable[str], pieces: BertPieces) -> None:
        self.pieces = pieces
        runs = [run for line in lines for run in chunked(pieces.of_line(line), pieces.window)]
        super().__init__(runs, [len(run) + 2 for run in runs])

    def collater(self, runs: Sequence[list[int]]) -> dict[str, Any]:
        if not runs:
            return {}
        return {"nsentences": len(runs), "ntokens": sum(map(len, runs)), "net_input": self.pieces.pad(runs)}
