"""Translation with source trees as a second supervision."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

import numpy as np
from fairseq import utils
from fairseq.dataclass import ChoiceEnum
from fairseq.tasks import register_task
from fairseq.tasks.translation import TranslationConfig, TranslationTask
from numpy.typing import NDArray
from omegaconf import II

from fairseq_syntax.data.binarize import load_source
from fairseq_syntax.data.control_trees import CONTROL_LABEL, ControlTrees
from fairseq_syntax.data.input_trees import Names
from fairseq_syntax.data.syntax_dataset import SchemeTrees, SourceTrees, SyntaxDataset, Treebank
from fairseq_syntax.data.tree_store import Kind, TreeStore, store_path, stored_schemes
from fairseq_syntax.errors import InputError
from fairseq_syntax.models.lean import make_lean
from fairseq_syntax.models.pretrained_parser import PretrainedParser
from fairseq_syntax.tasks.fused_adam import optimizer_step
from fairseq_syntax.tasks.memory import keep_freed_memory
from fairseq_syntax.tasks.precision import PrecisionConfig, in_precision
from fairseq_syntax.tasks.soft_heads import soften
from fairseq_syntax.trees.controls import CONTROLS
from fairseq_syntax.trees.projection import DEFAULT_MIN_CONFIDENCE

logger = logging.getLogger(__name__)

TreeSource: Any = ChoiceEnum(["auto", "gold", "both", *CONTROLS])


@dataclass
class SyntaxTranslationConfig(TranslationConfig, PrecisionConfig):
    tree_source: TreeSource = field(
        default="auto",
        metadata={
            "help": "auto: trees on the source sentences; gold: treebanks of other sentences; both; "
            "chain or random: control trees that hold no syntax"
        },
    )
    schemes: str = field(
        default="", metadata={"help": "comma-separated annotation schemes; default: all in the data-bin"}
    )
    gold_ratio: float = field(
        default=0.25, metadata={"help": "treebank tokens for each source token in a batch, over all schemes"}
    )
    min_confidence: float = field(
        default=DEFAULT_MIN_CONFIDENCE, metadata={"help": "arcs with a lower confidence are not trained on"}
    )
    pretrained_parser: str = field(
        default="", metadata={"help": "a stand-alone parser's model folder, for sawr and --soft-heads"}
    )
    soft_heads: bool = field(
        default=False, metadata={"help": "learn that parser's distribution over heads, not its one best arc"}
    )
    stock_dropout: bool = field(
        default=False, metadata={"help": "draw dropout masks as stock fairseq does, which is slower on a CPU"}
    )
    seed: int = II("common.seed")


@register_task("syntax_translation", dataclass=SyntaxTranslationConfig)
class SyntaxTranslationTask(TranslationTask):
    """With a model that has no use for trees, such as `--arch transformer`, none is read."""

    cfg: SyntaxTranslationConfig

    def __init__(self, cfg: SyntaxTranslationConfig, src_dict: Any, tgt_dict: Any) -> None:
        super().__init__(cfg, src_dict, tgt_dict)
        if not 0 <= cfg.min_confidence <= 1:
            raise InputError(f"--min-confidence must be from 0 to 1, not {cfg.min_confidence}")
        if cfg.gold_ratio <= 0:
            raise InputError(f"--gold-ratio must be above 0, not {cfg.gold_ratio}")
        self.labels: dict[str, list[str]] = {}
        self.learners: list[str] = []
        self.input_names: Names | None = None
        self.teacher: PretrainedParser | None = None
        self.treebanks: list[Treebank] = []
        # Generation builds no criterion. It learns from no trees, and must skip no sentence silently.
        self.has_criterion = False

    def training_labels(self) -> dict[str, list[str]]:
        """The relations of each scheme in use: a new model makes one parser head for each."""
        if (source := str(self.cfg.tree_source)) in CONTROLS:
            return {source: [CONTROL_LABEL]}
        labels: dict[str, set[str]] = {}
        for scheme, store in self._training_stores():
            labels.setdefault(scheme, set()).update(store.labels)
        return {scheme: sorted(labels[scheme]) for scheme in sorted(labels)}

    def input_tags(self) -> list[str]:
        """The tags for a new model that reads trees."""
        if str(self.cfg.tree_source) in ("gold", "both") or len(self.training_labels()) > 1:
            raise InputError(
                "a method that reads trees takes one on each source sentence: "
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

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> Any:
        model = super().build_model(cfg, from_checkpoint)
        make_lean(model, cheap_dropout=not self.cfg.stock_dropout)
        self.labels = getattr(model, "labels", {})
        self.learners = list(getattr(model, "learners", ()))
        self.input_names = getattr(model, "input_names", None)
        if self.cfg.soft_heads and getattr(model, "has_heads", False) and not from_checkpoint:
            if str(self.cfg.tree_source) != "auto" or len(self.labels) > 1:
                raise InputError("--soft-heads takes --tree-source auto and one of --schemes")
            self.teacher = PretrainedParser.load(self.cfg.pretrained_parser, self.src_dict)
        return model

    def build_criterion(self, cfg: Any) -> Any:
        criterion = super().build_criterion(cfg)
        if self.labels and not getattr(criterion, "trains_parser", False):
            raise InputError("this model's parser learns only with --criterion syntax_translation_loss")
        self.has_criterion = True
        keep_freed_memory()
        return criterion

    def load_dataset(self, split: str, epoch: int = 1, combine: bool = False, **kwargs: Any) -> None:
        super().load_dataset(split, epoch, combine, **kwargs)
        if not (self.has_criterion or self.input_names):
            return
        pairs, training = self.datasets[split], split == self.cfg.train_subset
        folders = utils.split_paths(self.cfg.data)
        folder = Path(folders[(epoch - 1) % len(folders) if training else 0])
        if self.input_names:
            auto = [self._input_trees(folder, split, len(pairs))]
            self.datasets[split] = SyntaxDataset(pairs, self.src_dict.pad(), auto, (), self.input_names)
            return
        source = str(self.cfg.tree_source)
        auto = [ControlTrees(source)] if source in CONTROLS and self.labels else []
        gold = []
        for kind, scheme in self._sources(folder) if self.labels else []:
            if (path := store_path(folder, scheme, kind, split)).is_dir() and scheme in self.labels:
                view = scheme, TreeStore(path, self.src_dict), self.labels[scheme], self.cfg.min_confidence
                logger.info("%s: %d trees", path, len(view[1]))
                if kind == "auto":
                    self._check_aligned(view[1], folder, split, len(pairs))
                    auto.append(SchemeTrees(*view))
                else:
                    gold.append(
                        self._checked(Treebank(*view, self.cfg.max_source_positions, self.src_dict.pad()))
                    )
        if training:
            self.treebanks, gold = gold, []
        self.datasets[split] = SyntaxDataset(pairs, self.src_dict.pad(), auto, held_out=gold)

    def _input_trees(self, folder: Path, split: str, pairs: int) -> SourceTrees:
        """The model's own scheme decides, since fairseq-generate is not given the training's flags."""
        ((scheme, labels),) = self.labels.items()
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

    def filter_indices_by_size(
        self, indices: NDArray, dataset: Any, max_positions: Any = None, ignore_invalid_inputs: bool = False
    ) -> NDArray:
        """A validation sentence past the model's limit is skipped with a warning, and training goes on."""
        skip = ignore_invalid_inputs or self.has_criterion
        return super().filter_indices_by_size(indices, dataset, max_positions, skip)

    def train_step(
        self,
        sample: dict[str, Any],
        model: Any,
        criterion: Any,
        optimizer: Any,
        update_num: int,
        ignore_grad: bool = False,
    ) -> Any:
        sample = {**sample, "update": update_num}
        if self.treebanks:
            sample["trees"] = sample["trees"] + self._draw_gold(sample, update_num)
        if self.teacher:
            (trees,), tokens = sample["trees"], sample["net_input"]["src_tokens"]
            sample["trees"] = [{**trees, "arcs": soften(self.teacher, tokens, trees["arcs"])}]
        criterion = in_precision(self.cfg, model, criterion)
        return super().train_step(sample, model, criterion, optimizer, update_num, ignore_grad)

    def optimizer_step(self, optimizer: Any, model: Any, update_num: int) -> None:
        optimizer_step(optimizer)

    def _draw_gold(self, sample: dict[str, Any], update_num: int) -> list[Any]:
        """Treebank sentences join a translation batch, and never form one of their own.

        So a joint model makes the baseline's updates, and every head has a gradient on every worker.
        The draw depends on nothing that resuming or the number of workers could change.
        """
        rng = np.random.default_rng([self.cfg.seed, update_num, int(sample["id"].min())])
        lengths = sample["net_input"]["src_lengths"]
        tokens = round(self.cfg.gold_ratio * int(lengths.sum()) / len(self.treebanks))
        batches = [treebank.draw(tokens, rng) for treebank in self.treebanks]
        return utils.apply_to_sample(lambda tensor: tensor.to(lengths.device), batches)
