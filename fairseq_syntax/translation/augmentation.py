"""Training pairs that differ in each epoch: recombined, concatenated, with things to copy, and resplit.

An epoch depends on the seed and its number alone, so a resumed training goes on exactly. It has as many
pairs as `train`, beside those of `--parts`, and leaves `train1` and later parts as they are.
"""

from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from fairseq.data import Dictionary
from fairseq.dataclass import FairseqDataclass
from numpy.typing import NDArray

from fairseq_syntax.bitext.subword_aligner import SubwordAligner
from fairseq_syntax.data.batches import renumbering
from fairseq_syntax.data.sentences import Sentences, Spool
from fairseq_syntax.data.span_store import SpanStore, span_store_path
from fairseq_syntax.data.subword_dropout import SubwordSplits
from fairseq_syntax.data.tree_store import TreeStore
from fairseq_syntax.errors import InputError
from fairseq_syntax.translation.copying import Change, CopyTeacher
from fairseq_syntax.trees.layers import NO_HEAD, NO_NAME, Layers

PAIRS_AT_ONCE = 50_000  # It bounds the memory of the arrays in between.
_CHECKED_PAIRS = 200


@dataclass
class AugmentationConfig(FairseqDataclass):
    recombine: str = field(
        default="", metadata={"help": "train on synthetic pairs too, from this index of the data-bin"}
    )
    recombine_share: float = field(default=2 / 3, metadata={"help": "their share of the first epoch"})
    recombine_final_share: float = field(default=0.0, metadata={"help": "their share after the decay"})
    recombine_decay: str = field(
        default="", metadata={"help": "FIRST-LAST: the share moves linearly to the final one in these epochs"}
    )
    subword_dropout: float = field(
        default=0.0, metadata={"help": "the chance that training splits a subword in two, on either side"}
    )
    concatenate: float = field(
        default=0.0, metadata={"help": "the share of training pairs that have another one appended"}
    )
    copying: float = field(
        default=0.0,
        metadata={"help": "the share of training pairs that get placeholders; numbers then vary too"},
    )
    parts: str = field(
        default="",
        metadata={"help": "further splits to train on, with weights against train's: news=1,web=0.2"},
    )
    tagged_parts: str = field(
        default="", metadata={"help": "those of them whose sources are synthetic, and get a tag"}
    )
    final_updates: int = field(
        default=0, metadata={"help": "the last updates, up to two fifths of --max-update, go without --parts"}
    )


def changes_each_epoch(cfg: AugmentationConfig | Namespace) -> bool:
    return _mixes_pairs(cfg) or bool(cfg.copying or cfg.parts)


def _mixes_pairs(cfg: AugmentationConfig | Namespace) -> bool:
    return bool(cfg.recombine or cfg.subword_dropout or cfg.concatenate)


def synthetic_share(cfg: AugmentationConfig, epoch: int) -> float:
    if not cfg.recombine_decay:
        return cfg.recombine_share
    epochs = list(map(int, cfg.recombine_decay.split("-")))
    return float(np.interp(epoch, epochs, [cfg.recombine_share, cfg.recombine_final_share]))


class Pairs(NamedTuple):
    source: Sentences
    target: Sentences
    trees: Mapping[str, Sentences]  # Of the source, by scheme.

    def take(self, ids: NDArray) -> "Pairs":
        trees = {scheme: layers.take(ids) for scheme, layers in self.trees.items()}
        return Pairs(self.source.take(ids), self.target.take(ids), trees)

    def joined(self, continues: NDArray) -> "Pairs":
        trees = {scheme: layers.joined(continues) for scheme, layers in self.trees.items()}
        return Pairs(self.source.joined(continues), self.target.joined(continues), trees)

    def tagged(self, tag: int) -> "Pairs":
        trees = {scheme: layers.with_last(tag) for scheme, layers in self.trees.items()}
        return Pairs(self.source.with_last(tag), self.target, trees)


def gathered(parts: Iterable[Pairs], schemes: Iterable[str]) -> Pairs:
    with ExitStack() as files:
        source, target = Spool(files), Spool(files)
        trees = {scheme: Spool(files) for scheme in schemes}
        for part in parts:
            source.add(part.source)
            target.add(part.target)
            for scheme, spool in trees.items():
                spool.add(part.trees[scheme])
        mapped = {scheme: spool.sentences() for scheme, spool in trees.items()}
        return Pairs(source.sentences(), target.sentences(), mapped)


class Augmenter:
    """`limits` are the most tokens that a source and a target may have. Placeholders need an `aligner`.

    `with_features` gives pairs the further layers that go through each change with their tokens.
    """

    def __init__(
        self,
        cfg: AugmentationConfig,
        seed: int,
        dictionaries: tuple[Dictionary, Dictionary],
        limits: tuple[int, int],
        teacher: CopyTeacher | None = None,
        aligner: SubwordAligner | None = None,
        with_features: Callable[[Pairs], Pairs] = lambda pairs: pairs,
    ) -> None:
        self.with_features = with_features
        self.teacher = teacher
        self.aligner = aligner
        self.cfg = cfg
        self.seed = seed
        self.dictionaries = dictionaries
        self.limits = limits
        if cfg.subword_dropout:
            self.splits = [SubwordSplits(dictionary.symbols) for dictionary in dictionaries]
            if not any(splits.counts.any() for splits in self.splits):
                raise InputError(
                    "--subword-dropout needs subwords from BPE or SentencePiece, not whole words"
                )

    def epoch(
        self,
        epoch: int,
        folder: Path,
        source: Sentences,
        target: Sentences,
        stores: Mapping[str, TreeStore],
        further: Iterable[Pairs] = (),
        synthetic: Iterable[Pairs] = (),
    ) -> Pairs:
        """`stores` hold the trees of `source`, by scheme. The `synthetic` pairs get a tag."""
        real = Pairs(source, target, {scheme: store.sentences() for scheme, store in stores.items()})
        sample = real.take(np.arange(min(len(source), PAIRS_AT_ONCE)))
        self.attachments = {scheme: trees.attachment() for scheme, trees in sample.trees.items()}
        rng = np.random.default_rng([self.seed, epoch])
        plain = (self._varied(part, rng) for part in chain(self._parts(epoch, folder, real, stores), further))
        # Every dictionary has this symbol, and no source does.
        tag = self.dictionaries[0].bos()
        return gathered(chain(plain, (self._varied(part, rng).tagged(tag) for part in synthetic)), stores)

    def _varied(self, pairs: Pairs, rng: np.random.Generator) -> Pairs:
        pairs = self.with_features(pairs)
        if self.cfg.concatenate:
            pairs = self._concatenated(pairs, rng)
        if self.teacher:
            pairs = self._with_copies(pairs, self.teacher, rng)
        return self._split(pairs, rng) if self.cfg.subword_dropout else pairs

    def _parts(
        self, epoch: int, folder: Path, real: Pairs, stores: Mapping[str, TreeStore]
    ) -> Iterator[Pairs]:
        """The synthetic pairs, then as many real ones as fill the epoch."""
        missing = len(real.source)
        if self.cfg.recombine:
            for part in self._synthetic(epoch, folder, real, stores):
                missing -= len(part.source)
                yield part
        ids = self._real_ids(epoch, len(real.source), missing)
        for start in range(0, len(ids), PAIRS_AT_ONCE):
            yield real.take(ids[start : start + PAIRS_AT_ONCE])

    def _real_ids(self, epoch: int, total: int, count: int) -> NDArray:
        """Epochs go on through one random order, so that every real pair is seen equally often."""
        if not _mixes_pairs(self.cfg):  # A pair's number then stays, and with it its random control tree.
            return np.arange(total)
        if not self.cfg.recombine:
            return np.random.default_rng([self.seed, epoch, 1]).permutation(total)
        seen = sum(total - round(total * synthetic_share(self.cfg, earlier)) for earlier in range(1, epoch))
        return np.random.default_rng(self.seed).permutation(total)[(seen + np.arange(count)) % total]

    def _synthetic(
        self, epoch: int, folder: Path, real: Pairs, stores: Mapping[str, TreeStore]
    ) -> Iterator[Pairs]:
        index = SpanStore(span_store_path(folder, self.cfg.recombine))
        self._check_corpus(index, real)
        if phrases := [scheme for scheme, store in stores.items() if store.has_phrases]:
            raise InputError(
                f"synthetic pairs have no constituency trees: leave {phrases[0]} out of --schemes"
            )
        if stores and index.scheme and index.scheme not in stores:
            raise InputError(
                f"{index.path} has {index.scheme} trees, and the model takes {', '.join(stores)}: "
                "give `index-spans` the --scheme that `binarize-trees` had"
            )
        count = round(len(real.source) * synthetic_share(self.cfg, epoch))
        attach = self.attachments.get(index.scheme or "")
        for sources, targets in index.draw(self.seed, epoch, count, attach):
            source, target = map(_numbered, (sources, targets), self.dictionaries)
            trees = {
                scheme: stored_trees(source, sources if scheme == index.scheme else None, store)
                for scheme, store in stores.items()
            }
            # A word that has changed its case may have subwords that the dictionary lacks.
            is_unknown = target.layers["tokens"] == self.dictionaries[1].unk()
            is_usable = ~np.logical_or.reduceat(is_unknown, target.starts)
            is_usable &= self._fits(source.sizes, target.sizes)
            if is_usable.any():
                yield Pairs(source, target, trees).take(np.flatnonzero(is_usable))

    def _check_corpus(self, index: SpanStore, real: Pairs) -> None:
        """An index of other text could bring test sentences into training."""
        total = len(real.source)
        remedy = "run `index-spans` on the text and the subword models that made the data-bin's train"
        if len(index.recombiner.corpus) != total:
            raise InputError(f"{index.path} has {len(index.recombiner.corpus)} pairs, not {total}: {remedy}")
        for number in range(0, total, max(1, total // _CHECKED_PAIRS)):
            stored = real.take(np.array([number]))
            sides = zip(index.real_pair(number), stored[:2], self.dictionaries, strict=True)
            for subwords, text, dictionary in sides:
                if list(map(dictionary.index, subwords)) != text.layers["tokens"][:-1].tolist():
                    raise InputError(f"{index.path} does not match train at pair {number + 1}: {remedy}")

    def _fits(self, source_sizes: NDArray, target_sizes: NDArray) -> NDArray:
        return (source_sizes <= self.limits[0]) & (target_sizes <= self.limits[1])

    def _concatenated(self, pairs: Pairs, rng: np.random.Generator) -> Pairs:
        count = len(pairs.source)
        partners = rng.integers(count, size=count)
        has_partner = rng.random(count) < self.cfg.concatenate
        has_partner &= self._fits(*(side.sizes + side.sizes[partners] - 1 for side in pairs[:2]))
        chosen = np.stack([np.ones(count, dtype=bool), has_partner], axis=1)
        ids = np.stack([np.arange(count), partners], axis=1)[chosen]
        return pairs.take(ids).joined(np.tile([False, True], (count, 1))[chosen])

    def _with_copies(self, pairs: Pairs, teacher: CopyTeacher, rng: np.random.Generator) -> Pairs:
        if teacher.has_placeholders:
            assert self.aligner
            tokens, target = teacher.with_placeholders(*pairs[:2], self.cfg.copying, self.aligner, rng)
            trees = {scheme: layers.with_tokens(tokens) for scheme, layers in pairs.trees.items()}
            pairs = Pairs(pairs.source.with_replacements(tokens), target, trees)
        if teacher.has_single_digits:
            pairs = self._changed(pairs, *teacher.with_other_numbers(*pairs[:2], self.limits, rng))
        return pairs

    def _split(self, pairs: Pairs, rng: np.random.Generator) -> Pairs:
        source, target = (
            self._draw_splits(*side, rng) for side in zip(pairs[:2], self.splits, self.limits, strict=True)
        )
        return self._changed(pairs, source, target)

    def _changed(self, pairs: Pairs, source: Change, target: Change) -> Pairs:
        trees = {name: layers.split(*source, self.attachments[name]) for name, layers in pairs.trees.items()}
        return Pairs(pairs.source.split(*source), pairs.target.split(*target), trees)

    def _draw_splits(
        self, text: Sentences, splits: SubwordSplits, limit: int, rng: np.random.Generator
    ) -> Change:
        """A sentence that would grow past the `limit` stays as it is, or fairseq would skip it."""
        old = text.layers["tokens"]
        counts, tokens = splits.draw(old, self.cfg.subword_dropout, rng)
        stays = np.repeat(np.add.reduceat(counts, text.starts) > limit, text.sizes)
        drawn = tokens[np.repeat(~stays, counts)]
        counts[stays] = 1
        tokens = np.repeat(old, counts)
        tokens[np.repeat(~stays, counts)] = drawn
        return Change(counts, tokens)


def _numbered(layers: Layers, dictionary: Dictionary) -> Sentences:
    ids = [dictionary.eos() if name is None else dictionary.index(name) for name in layers.names["tokens"]]
    tokens = np.array(ids, dtype=np.int32)[layers.arrays["tokens"]]
    return Sentences(layers.arrays["sizes"].astype(np.int32), {"tokens": tokens})


def stored_trees(source: Sentences, drawn: Layers | None, store: TreeStore) -> Sentences:
    """With the numbers of `store`. With nothing `drawn`, there is no arc and each subword is a word."""
    tokens = source.layers["tokens"]
    if drawn:
        layers = {name: drawn.arrays[name] for name in ("heads", "confidences", "word_ends")}
        for name in ("labels", "tags"):
            layers[name] = renumbering(drawn.names[name], store.header[name])[drawn.arrays[name]]
    else:
        blank = {"heads": NO_HEAD, "confidences": 1, "word_ends": True, "labels": NO_NAME, "tags": NO_NAME}
        layers = {name: np.full(len(tokens), value) for name, value in blank.items()}
        layers["word_ends"][source.starts + source.sizes - 1] = False
    layers["tokens"] = tokens
    return Sentences(
        source.sizes, {name: layers[name].astype(store.header["layers"][name]) for name in layers}
    )
