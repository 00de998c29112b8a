"""Which of a data-bin's trees a translation task's flags ask for."""

import logging
from pathlib import Path
from typing import Any, get_args

from fairseq import utils

from fairseq_syntax.data.binarize import load_source
from fairseq_syntax.data.control_trees import CONTROL_LABEL, ControlTrees
from fairseq_syntax.data.syntax_dataset import SchemeTrees, SourceTrees, Treebank
from fairseq_syntax.data.tree_store import Kind, TreeStore, store_path, stored_schemes
from fairseq_syntax.errors import InputError
from fairseq_syntax.trees.controls import CONTROLS

logger = logging.getLogger(__name__)

Labels = dict[str, list[str]]  # Each scheme's relations.


class TreeChoice:
    def __init__(self, cfg: Any, src_dict: Any) -> None:
        self.cfg, self.src_dict = cfg, src_dict

    def training_labels(self, phrases: bool = False) -> Labels:
        """The labels of each dependency or phrase scheme in use. A new model has a head for each."""
        if (source := str(self.cfg.tree_source)) in CONTROLS:
            return {} if phrases else {source: [CONTROL_LABEL]}
        labels: dict[str, set[str]] = {}
        kinds: dict[str, bool] = {}
        for scheme, store in self._training_stores():
            if kinds.setdefault(scheme, store.has_phrases) != store.has_phrases:
                raise InputError(
                    f"scheme {scheme} has both dependency and phrase trees: give each its own name"
                )
            if store.has_phrases == phrases:
                labels.setdefault(scheme, set()).update(store.labels)
        return {scheme: sorted(labels[scheme]) for scheme in sorted(labels)}

    def input_tags(self) -> list[str]:
        """The tags for a new model that reads trees."""
        schemes = [len(self.training_labels(phrases)) for phrases in (False, True)]
        if str(self.cfg.tree_source) in ("gold", "both") or schemes != [1, 0]:
            raise InputError(
                "a method that reads trees takes one dependency tree on each source sentence: "
                "use --tree-source auto or a control, and one of --schemes"
            )
        return sorted({tag for _, store in self._training_stores() for tag in store.header["tags"]})

    def _training_stores(self) -> list[tuple[str, TreeStore]]:
        return [
            (scheme, TreeStore(store_path(folder, scheme, kind, self.cfg.train_subset), self.src_dict))
            for folder in map(Path, utils.split_paths(self.cfg.data))
            for kind, scheme in self._sources(folder)
        ]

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
        for scheme in set(wanted) - {scheme for _, scheme in sources} if sources else ():
            raise InputError(f"--schemes names {scheme!r}, but {folder} has no such training trees")
        return sources

    def for_losses(
        self, folder: Path, split: str, pairs: int, known: Labels
    ) -> tuple[list[SourceTrees], list[Treebank]]:
        """The trees on a split's own `pairs`, and its treebanks, for a model with the `known` labels."""
        source = str(self.cfg.tree_source)
        auto: list[SourceTrees] = [ControlTrees(source)] if source in CONTROLS and known else []
        gold = []
        for kind, scheme in self._sources(folder) if known else []:
            if (path := store_path(folder, scheme, kind, split)).is_dir() and scheme in known:
                view = scheme, TreeStore(path, self.src_dict), known[scheme], self.cfg.min_confidence
                logger.info("%s: %d trees", path, len(view[1]))
                if kind == "auto":
                    self._check_aligned(view[1], folder, split, pairs)
                    auto.append(SchemeTrees(*view))
                else:
                    gold.append(
                        self._checked(Treebank(*view, self.cfg.max_source_positions, self.src_dict.pad()))
                    )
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
        self._check_aligned(store := TreeStore(path, self.src_dict), folder, split, pairs)
        return SchemeTrees(scheme, store, labels, self.cfg.min_confidence)

    def _check_aligned(self, store: TreeStore, folder: Path, split: str, pairs: int) -> None:
        text = load_source(folder, (self.cfg.source_lang, self.cfg.target_lang), split, self.src_dict)
        store.check_text(text, self.src_dict, str(store.path))
        if pairs != len(store):
            raise InputError(
                f"{store.path} has {len(store)} trees, but all parts of {split} have {pairs} pairs"
            )

    @staticmethod
    def _checked(treebank: Treebank) -> Treebank:
        if not len(treebank.by_length):
            raise InputError(f"every sentence in {treebank.store.path} is past --max-source-positions")
        if skipped := len(treebank.store) - len(treebank.by_length):
            logger.warning("%s: %d sentences past --max-source-positions", treebank.store.path, skipped)
        return treebank
