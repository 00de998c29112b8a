"""Which of a data-bin's trees a translation task's flags ask for."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from fairseq import utils
from fairseq.data import Dictionary

from fairseq_syntax.data.binarize import check_text, load_source
from fairseq_syntax.data.syntax_dataset import CONTROL_LABEL, ControlTrees, SchemeTrees, SourceTrees, Treebank
from fairseq_syntax.data.tree_store import (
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
from fairseq_syntax.trees.control_trees import CONTROLS

if TYPE_CHECKING:
    from fairseq_syntax.translation.task import SyntaxTranslationConfig

logger = logging.getLogger(__name__)


class TreeChoice:
    def __init__(self, cfg: "SyntaxTranslationConfig", src_dict: Dictionary) -> None:
        self.cfg = cfg
        self.src_dict = src_dict

    def training_schemes(self, abilities: Abilities) -> Schemes:
        """The schemes, labels and tags of the training trees, for a new model with these `abilities`."""
        source = str(self.cfg.tree_source)
        if not abilities.needs_trees:
            return Schemes()
        if source in CONTROLS:
            return Schemes({source: [CONTROL_LABEL]}, input_tags=[] if abilities.reads_trees else None)
        stores = [
            (kind, scheme, TreeStore(store_path(folder, scheme, kind, self.cfg.train_subset), self.src_dict))
            for folder in map(Path, utils.split_paths(self.cfg.data))
            for kind, scheme in self._sources(folder)
        ]
        dependency = _labels([(scheme, store) for _, scheme, store in stores if not store.has_phrases])
        constituency = _labels([(scheme, store) for _, scheme, store in stores if store.has_phrases])
        if both := sorted(dependency.keys() & constituency.keys()):
            raise InputError(
                f"scheme {both[0]} has both dependency and constituency trees: give each its own name"
            )
        for kind, _, store in stores:
            if kind == "auto" and abilities.learns_trees:
                self._check_enough_arcs(store.path)
        if not abilities.reads_trees:
            return Schemes(dependency, constituency if abilities.has_head else {})
        if len(dependency) != 1 or constituency:
            raise InputError(ONE_INPUT_TREE)
        return Schemes(dependency, input_tags=sorted({tag for *_, store in stores for tag in store.tags}))

    def for_losses(
        self, folder: Path, split: str, pairs: int, known: Labels
    ) -> tuple[list[SourceTrees], list[Treebank]]:
        """The trees on a split's own `pairs`, and its treebanks, for a model with the `known` labels."""
        if not known:
            return [], []
        if (source := str(self.cfg.tree_source)) in CONTROLS:
            return [ControlTrees(source)], []
        auto: list[SourceTrees] = []
        gold = []
        for kind, scheme in self._sources(folder):
            if (path := store_path(folder, scheme, kind, split)).is_dir() and scheme in known:
                trees = SchemeTrees(
                    scheme, TreeStore(path, self.src_dict), known[scheme], self.cfg.min_confidence
                )
                logger.info("%s: %d trees", path, len(trees.store))
                if kind == "auto":
                    self._check_aligned(trees.store, folder, split, pairs)
                    auto.append(trees)
                else:
                    gold.append(self._treebank(trees))
        return auto, gold

    def for_input(self, folder: Path, split: str, pairs: int, known: Labels) -> SourceTrees:
        """The model's own scheme decides, since fairseq-generate is not given the training's flags."""
        ((scheme, labels),) = known.items()
        if scheme in CONTROLS:
            return ControlTrees(scheme)
        if not (path := store_path(folder, scheme, "auto", split)).is_dir():
            raise InputError(
                f"this model reads the source's trees, but {path} is missing. Parse the {split} split and "
                "add it with `fairseq-syntax binarize-trees`, or give raw text to `fairseq-syntax translate`"
            )
        store = TreeStore(path, self.src_dict)
        self._check_aligned(store, folder, split, pairs)
        return SchemeTrees(scheme, store, labels, self.cfg.min_confidence)

    def _sources(self, folder: Path) -> list[tuple[Kind, str]]:
        """The kinds and schemes of training trees that the flags ask for."""
        wanted = [scheme for scheme in self.cfg.schemes.split(",") if scheme]
        sources: list[tuple[Kind, str]] = []
        for kind in get_args(Kind):
            if str(self.cfg.tree_source) in (kind, "both"):
                stored = stored_schemes(folder, kind, self.cfg.train_subset)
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

    def _check_enough_arcs(self, path: Path) -> None:
        """Or the model would be its baseline in all but name, and syntax would seem to be no use."""
        threshold = self.cfg.min_confidence
        share = passing_share(path, threshold)
        if threshold and share is not None and share < MIN_PASSING_SHARE:
            raise InputError(
                f"only {share:.1%} of the words in {path} have an arc that passes --min-confidence "
                f"{threshold}, so the model would learn almost no syntax. Use a better parser, or lower "
                "--min-confidence (min_confidence in a recipe); 0 keeps every arc"
            )

    def _check_aligned(self, store: TreeStore, folder: Path, split: str, pairs: int) -> None:
        text = load_source(folder, (self.cfg.source_lang, self.cfg.target_lang), split, self.src_dict)
        check_text(store, text, self.src_dict, str(store.path))
        if pairs != len(store):
            raise InputError(
                f"{store.path} has {len(store)} trees, but all parts of {split} have {pairs} pairs"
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
