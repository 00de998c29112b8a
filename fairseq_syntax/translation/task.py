"""Translation with source trees as a second supervision."""

from argparse import Namespace
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fairseq import utils
from fairseq.dataclass import ChoiceEnum
from fairseq.tasks import register_task
from fairseq.tasks.translation import TranslationConfig, TranslationTask
from numpy.typing import NDArray
from omegaconf import II

from fairseq_syntax.data.input_trees import Names
from fairseq_syntax.data.syntax_dataset import SyntaxDataset, Treebank
from fairseq_syntax.errors import InputError
from fairseq_syntax.models.pretrained_parser import PretrainedParser
from fairseq_syntax.modules.flags import check_ranges
from fairseq_syntax.speedups.fused_adam import optimizer_step
from fairseq_syntax.speedups.memory import keep_freed_memory
from fairseq_syntax.speedups.precision import PrecisionConfig, in_precision
from fairseq_syntax.speedups.transformer import make_lean
from fairseq_syntax.translation.checks import check_translation_args
from fairseq_syntax.translation.soft_heads import soften
from fairseq_syntax.translation.tree_choice import TreeChoice
from fairseq_syntax.trees.controls import CONTROLS
from fairseq_syntax.trees.projection import DEFAULT_MIN_CONFIDENCE

TASK = "syntax_translation"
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
    word_dropout: float = field(
        default=0.0, metadata={"help": "share of the encoder's and the decoder's input that training hides"}
    )
    stock_dropout: bool = field(
        default=False, metadata={"help": "draw dropout masks as stock fairseq does, which is slower on a CPU"}
    )
    seed: int = II("common.seed")


@register_task(TASK, dataclass=SyntaxTranslationConfig)
class SyntaxTranslationTask(TranslationTask):
    """With a model that has no use for trees, such as `--arch transformer`, none is read."""

    cfg: SyntaxTranslationConfig

    def __init__(self, cfg: SyntaxTranslationConfig, src_dict: Any, tgt_dict: Any) -> None:
        super().__init__(cfg, src_dict, tgt_dict)
        check_ranges(cfg)
        self.trees = TreeChoice(cfg, src_dict)
        self.labels: dict[str, list[str]] = {}
        self.loss_names: list[str] = []
        self.input_names: Names | None = None
        self.teacher: PretrainedParser | None = None
        self.treebanks: list[Treebank] = []
        # Generation builds no criterion. It learns from no trees, and must skip no sentence silently.
        self.has_criterion = False

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> Any:
        if isinstance(cfg, Namespace) and not from_checkpoint:
            check_translation_args(cfg)
        model = super().build_model(cfg, from_checkpoint)
        make_lean(model, cheap_dropout=not self.cfg.stock_dropout)
        self.labels = getattr(model, "labels", {})
        self.loss_names = getattr(model, "loss_names", [])
        self.input_names = getattr(model, "input_names", None)
        if self.cfg.soft_heads and getattr(model, "has_heads", False) and not from_checkpoint:
            if str(self.cfg.tree_source) != "auto" or len(self.labels) > 1 or model.phrase_schemes:
                raise InputError("--soft-heads takes --tree-source auto and one dependency scheme")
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
        place = Path(folders[(epoch - 1) % len(folders) if training else 0]), split, len(pairs), self.labels
        auto, gold = (
            ([self.trees.for_input(*place)], []) if self.input_names else self.trees.for_losses(*place)
        )
        if training:
            self.treebanks, gold = gold, []
        self.datasets[split] = SyntaxDataset(pairs, self.src_dict.pad(), auto, gold, self.input_names)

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
        if self.cfg.word_dropout:
            sample["net_input"] = self._drop_words(sample["net_input"])
        criterion = in_precision(self.cfg, model, criterion)
        return super().train_step(sample, model, criterion, optimizer, update_num, ignore_grad)

    def optimizer_step(self, optimizer: Any, model: Any, update_num: int) -> None:
        optimizer_step(optimizer)

    def _drop_words(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """Tokens become unknown ones. Their trees stay, and so do padding and the end of sentence."""
        inputs = dict(inputs)
        for name, dictionary in (("src_tokens", self.src_dict), ("prev_output_tokens", self.tgt_dict)):
            drawn = torch.rand(inputs[name].shape, device=inputs[name].device) < self.cfg.word_dropout
            inputs[name] = inputs[name].masked_fill(
                drawn & (inputs[name] >= dictionary.nspecial), dictionary.unk()
            )
        return inputs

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
