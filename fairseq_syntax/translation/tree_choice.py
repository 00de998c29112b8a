"""Which of a data-bin's trees a translation task's flags ask for."""

import logging
from pathlib import Path
from typing import get_args

from fairseq import utils
from fairseq.data import Dictionary

from fairseq_syntax.data.binarize import check_text, is_of_target, load_source, split_parts
from fairseq_syntax.data.syntax_dataset import (
    CONTROL_LABEL,
    ControlTrees,
    PartedTrees,
    SchemeTrees,
    SourceTrees,
    Treebank,
)
from fairseq_syntax.data.tree_store import (
    HEADER,
    MIN_PASSING_SHARE,
    Kind,
    TreeStore,
    passing_share,
    store_path,
    stored_schemes,
)
from fairseq_syntax.errors import InputError
from fairseq_syntax.models.abilities import Abilities
from fairseq_syntax.models.schemes import Labels, Schemes
from fairseq_syntax.translation.checks import ONE_INPUT_TREE
from fairseq_syntax.translation.config import SyntaxTranslationConfig
from fairseq_syntax.trees.control_trees import BALANCED, CONTROLS

logger = logging.getLogger(__name__)


class TreeChoice:
    def __init__(self, cfg: SyntaxTranslationConfig, src_dict: Dictionary) -> None:
        self.cfg = cfg
        self.src_dict = src_dict
        self.langs = cfg.source_lang, cfg.target_lang

    def training_schemes(self, abilities: Abilities) -> Schemes:
        """The schemes, labels and tags of the training trees, for a new model with these `abilities`."""
        source = str(self.cfg.tree_source)
        if not abilities.needs_trees:
            return Schemes()
        if source == BALANCED:
            return Schemes(constituency={source: [CONTROL_LABEL]})
        if source in CONTROLS:
            return Schemes({source: [CONTROL_LABEL]}, input_tags=[] if abilities.reads_trees else None)
        stores: list[tuple[str, TreeStore]] = []
        for folder in map(Path, utils.split_paths(self.cfg.data)):
            for kind, scheme in self._sources(folder):
                parts = self._training_stores(folder, scheme, kind)
                stores += [(scheme, store) for store in parts]
                if kind == "auto" and abilities.learns_trees:
                    self._check_enough_arcs(parts)
        dependency = _labels([(scheme, store) for scheme, store in stores if not store.has_phrases])
        constituency = _labels([(scheme, store) for scheme, store in stores if store.has_phrases])
        if both := sorted(dependency.keys() & constituency.keys()):
            raise InputError(
                f"scheme {both[0]} has both dependency and constituency trees: give each its own name"
            )
        if not abilities.reads_trees:
            return Schemes(dependency, constituency if abilities.has_head else {})
        if len(dependency) != 1 or constituency:
            raise InputError(ONE_INPUT_TREE)
        return Schemes(dependency, input_tags=sorted({tag for _, store in stores for tag in store.tags}))

    def for_losses(
        self, folder: Path, split: str, combine: bool, known: Labels
    ) -> tuple[list[SourceTrees], list[Treebank]]:
        """The trees on a split's own pairs, and its treebanks, for a model with the `known` labels.

        With `combine`, the split has its further parts too.
        """
        if not known:
            return [], []
        if (source := str(self.cfg.tree_source)) in CONTROLS:
            return [ControlTrees(source)], []
        auto: list[SourceTrees] = []
        gold = []
        for kind, scheme in self._sources(folder):
            if scheme not in known:
                continue
            if kind == "gold" and (treebank := self._open(folder, scheme, kind, split, known[scheme])):
                gold.append(self._treebank(treebank))
            if kind == "auto" and (trees := self._on_pairs(folder, scheme, split, combine, known[scheme])):
                auto.append(trees)
        return auto, gold

    def for_input(self, folder: Path, split: str, combine: bool, known: Labels) -> SourceTrees:
        """The model's own scheme decides, since fairseq-generate is not given the training's flags."""
        ((scheme, labels),) = known.items()
        if scheme in CONTROLS:
            return ControlTrees(scheme)
        if trees := self._on_pairs(folder, scheme, split, combine, labels):
            return trees
        path = store_path(folder, scheme, "auto", split)
        raise InputError(
            f"this model reads the source's trees, but {path} is missing. Parse the {split} split and "
            "add it with `fairseq-syntax binarize-trees`, or give raw text to `fairseq-syntax translate`"
        )

    def _on_pairs(
        self, folder: Path, scheme: str, split: str, combine: bool, labels: list[str]
    ) -> SourceTrees | None:
        names = split_parts(folder, self.langs, split) if combine else [split]
        parts = [self._open(folder, scheme, "auto", name, labels) for name in names]
        if not any(parts):
            return None
        sizes = []
        for name, trees in zip(names, parts, strict=True):
            text = load_source(folder, self.langs, name, self.src_dict)
            sizes.append(len(text))
            if trees:
                check_text(trees.store, text, self.src_dict, str(trees.store.path))
            else:
                logger.warning("%s has no %s trees: its %d pairs go without", name, scheme, len(text))
        return parts[0] if len(parts) == 1 else PartedTrees(parts, sizes, self.cfg.upsample_primary)

    def _open(
        self, folder: Path, scheme: str, kind: Kind, split: str, labels: list[str]
    ) -> SchemeTrees | None:
        if not (path := store_path(folder, scheme, kind, split)).is_dir():
            return None
        store = self._store(folder, path)
        logger.info("%s: %d trees", path, len(store))
        return SchemeTrees(scheme, store, labels, self.cfg.min_confidence)

    def _is_of_target(self, folder: Path, scheme: str, kind: Kind) -> bool:
        """Such trees serve --target-syntax, and count as the source's only where --schemes names them."""
        path = store_path(folder, scheme, kind, self.cfg.train_subset)
        is_named = scheme in self.cfg.schemes.split(",")
        return not is_named and (path / HEADER).is_file() and is_of_target(folder, path, self.langs)

    def _store(self, folder: Path, path: Path) -> TreeStore:
        if (path / HEADER).is_file() and is_of_target(folder, path, self.langs):
            source, target = self.langs
            raise InputError(
                f"{path} holds trees of {target}, but the source is {source}. Swap -s and -t, or add trees "
                f"of {source} with `fairseq-syntax binarize-trees --scheme NAME`, and give --schemes NAME"
            )
        return TreeStore(path, self.src_dict)

    def _training_parts(self, folder: Path, kind: Kind) -> list[str]:
        train = self.cfg.train_subset
        return split_parts(folder, self.langs, train) if kind == "auto" else [train]

    def _training_stores(self, folder: Path, scheme: str, kind: Kind) -> list[TreeStore]:
        paths = (store_path(folder, scheme, kind, part) for part in self._training_parts(folder, kind))
        return [self._store(folder, path) for path in paths if path.is_dir()]

    def _sources(self, folder: Path) -> list[tuple[Kind, str]]:
        """The kinds and schemes of training trees that the flags ask for."""
        wanted = [scheme for scheme in self.cfg.schemes.split(",") if scheme]
        sources: list[tuple[Kind, str]] = []
        for kind in get_args(Kind):
            if str(self.cfg.tree_source) in (kind, "both"):
                parts = self._training_parts(folder, kind)
                stored = sorted({scheme for part in parts for scheme in stored_schemes(folder, kind, part)})
                stored = [one for one in stored if not self._is_of_target(folder, one, kind)] or stored
                chosen = [(kind, scheme) for scheme in stored if scheme in (wanted or stored)]
                if not chosen:
                    raise InputError(
                        f"{folder} has no {kind} trees for training{' of those schemes' if stored else ''}: "
                        "add them with `fairseq-syntax binarize-trees`, or change --tree-source or --schemes"
                    )
                sources += chosen
        if missing := sorted(set(wanted) - {scheme for _, scheme in sources}):
            raise InputError(f"--schemes names {missing[0]!r}, but {folder} has no such training trees")
        return sources

    def _check_enough_arcs(self, parts: list[TreeStore]) -> None:
        """Or the model would be its baseline in all but name, and syntax would seem to be no use.

        One good part is enough: the others might as well have no trees.
        """
        threshold = self.cfg.min_confidence
        shares = {store.path: passing_share(store.path, threshold) for store in parts}
        path = max(shares, key=lambda part: shares[part] or 0)
        if threshold and (share := shares[path]) is not None and share < MIN_PASSING_SHARE:
            raise InputError(
                f"only {share:.1%} of the words in {path} have an arc that passes --min-confidence "
                f"{threshold}, so the model would learn almost no syntax. Use a better parser, or lower "
                "--min-confidence (min_confidence in a recipe); 0 keeps every arc"
            )

    def _treebank(self, trees: SchemeTrees) -> Treebank:
        treebank = Treebank(trees, self.cfg.max_source_positions, self.src_dict.pad())
        if not len(treebank.by_length):
            raise InputError(f"every sentence in {trees.store.path} is past --max-source-positions")
        if skipped := len(trees.store) - len(treebank.by_length):
            logger.warning("%s: %d sentences past --max-source-positions", trees.store.path, skipped)
        return treebank


def _labels(stores: list[tuple[str, TreeStore]]) -> dict[str, list[str]]:
    """Each scheme's labels over all of its stores."""
    labels: dict[str, set[str]] = {}
    for scheme, store in stores:
        labels.setdefault(scheme, set()).update(store.labels)
    return {scheme: sorted(labels[scheme]) for scheme in sorted(labels)}
