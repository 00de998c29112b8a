"""Indexes for recombination beside the data-bin, and synthetic pairs from them as subwords. No torch.

DATA_BIN/recombination/NAME/    the index, both subword models, and `store.json`
"""

import re
import shutil
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from fairseq_syntax.bitext.pairs import AlignedPair
from fairseq_syntax.bitext.recombination import Depth, Recombiner
from fairseq_syntax.bitext.reordering import ReorderingRules, order_tree
from fairseq_syntax.bitext.span_index import build_index
from fairseq_syntax.errors import InputError
from fairseq_syntax.storage import read_versioned, staged, write_versioned
from fairseq_syntax.text.parallel import load_in_worker, map_chunks
from fairseq_syntax.text.subwords import SUFFIXES, load_subwords, subword_tool
from fairseq_syntax.trees.layers import Layers, text_layers, to_layers
from fairseq_syntax.trees.projection import Attach

FORMAT_VERSION = 1
HEADER = "store.json"
_RULES = "reordering.json"

Drawn = tuple[Layers, Layers]  # Sources, with their trees if they have any, and targets.


def span_store_path(data_bin: Path, name: str) -> Path:
    if not re.fullmatch(r"\w[\w-]*", name):
        raise InputError(f"an index's name takes letters, digits, '-' and '_', not {name!r}")
    return data_bin / "recombination" / name


def write_span_store(
    pairs: Iterable[AlignedPair],
    path: Path,
    depth: Depth,
    control: bool,
    subwords: tuple[Path, Path],
    scheme: str,
    order_rules: Path | None = None,
) -> None:
    """Synthetic trees count as `scheme`. With `order_rules` each is replaced by its `order_tree`."""
    with staged(path) as draft:
        build_index(pairs, draft, depth, control)
        names = []
        for side, model in zip(("source", "target"), subwords, strict=True):
            names.append(side + SUFFIXES[subword_tool(model)])
            shutil.copyfile(model, draft / names[-1])
        if order_rules:
            shutil.copyfile(order_rules, draft / _RULES)
        write_versioned(draft / HEADER, FORMAT_VERSION, {"scheme": scheme, "subwords": names})


class SpanStore:
    def __init__(self, path: Path) -> None:
        if not (path / HEADER).is_file():
            raise InputError(f"there is no index {path}: add it with `fairseq-syntax index-spans`")
        header = read_versioned(path / HEADER, FORMAT_VERSION)
        self.path = path.absolute()
        self.recombiner = Recombiner(path)
        self.scheme: str | None = header["scheme"] if self.recombiner.has_trees else None
        self.source_subwords, self.target_subwords = (
            load_subwords(path / name) for name in header["subwords"]
        )
        self.order_rules = ReorderingRules.load(path / _RULES) if (path / _RULES).exists() else None

    def __reduce__(self) -> tuple[object, ...]:
        return load_in_worker(SpanStore, self.path)

    def real_pair(self, number: int) -> tuple[list[str], list[str]]:
        corpus = self.recombiner.corpus
        source, target = corpus.words(number, *corpus.positions(number))
        return self.source_subwords.encode(source), self.target_subwords.encode(target)

    def draw(self, seed: int, epoch: int, count: int, attach: Attach | None) -> Iterator[Drawn]:
        """In chunks, on all cores. With `attach`, the sources have their trees, projected that way."""
        return map_chunks(partial(self._draw, seed, epoch, attach), range(count))

    def _draw(self, seed: int, epoch: int, attach: Attach | None, numbers: list[int]) -> Drawn:
        if attach is None:
            pairs = [self.recombiner.draw_words(seed, epoch, number) for number in numbers]
            sources = text_layers([self.source_subwords.encode(source) for source, _ in pairs])
            targets = [target for _, target in pairs]
        else:
            parsed = [self.recombiner.draw_tree(seed, epoch, number) for number in numbers]
            trees = [tree for tree, _ in parsed]
            if rules := self.order_rules:
                trees = [order_tree(tree, rules.order(tree)) for tree in trees]
            sources = to_layers([(tree, self.source_subwords.split(tree.words)) for tree in trees], attach)
            targets = [target for _, target in parsed]
        return sources, text_layers(list(map(self.target_subwords.encode, targets)))
