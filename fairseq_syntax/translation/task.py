"""Translation with source trees as a second supervision."""

import gc
import logging
import math
from argparse import Namespace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any  # noqa: UP035  (fairseq reads a flag's type from its name)

import numpy as np
import torch
from fairseq import metrics, utils
from fairseq.criterions import FairseqCriterion
from fairseq.data import ConcatDataset, Dictionary, FairseqDataset, LanguagePairDataset
from fairseq.data.iterators import EpochBatchIterator
from fairseq.models import BaseFairseqModel
from fairseq.optim import FairseqOptimizer
from fairseq.sequence_generator import SequenceGenerator
from fairseq.tasks import register_task
from fairseq.tasks.translation import TranslationTask
from numpy.typing import NDArray
from omegaconf import DictConfig
from sacrebleu.metrics import BLEUScore
from torch import Tensor

from fairseq_syntax.bitext.subword_aligner import SubwordAligner
from fairseq_syntax.data.batches import to_device
from fairseq_syntax.data.binarize import load_source
from fairseq_syntax.data.checkpoint_files import refuse_code
from fairseq_syntax.data.epoch_position import PortableIterator
from fairseq_syntax.data.flat_text import as_sentences, with_first_part
from fairseq_syntax.data.syntax_dataset import PartedTrees, SourceTrees, SyntaxDataset, Treebank, first_part
from fairseq_syntax.data.tree_store import REORDERED, is_reordered
from fairseq_syntax.errors import InputError
from fairseq_syntax.learning.guidance import learn_aligner
from fairseq_syntax.learning.lexical_start import start_from_lexicon
from fairseq_syntax.learning.mixed_lengths import MixedLengthIterator
from fairseq_syntax.learning.muon import mark_matrices
from fairseq_syntax.models.abilities import abilities_of, model_class
from fairseq_syntax.models.finetuning import prepare_start
from fairseq_syntax.models.joint import JointModel, schemes_of
from fairseq_syntax.models.plugins import load_plugins
from fairseq_syntax.models.pretrained_parser import PretrainedParser
from fairseq_syntax.models.schemes import Schemes
from fairseq_syntax.modules.flags import check_ranges
from fairseq_syntax.modules.loss import Log, TreeBatch, decayed
from fairseq_syntax.speedups.memory import keep_freed_memory
from fairseq_syntax.speedups.precision import prepare_for_autocast
from fairseq_syntax.speedups.task import SpeedupTask, keep_compiled_kernels
from fairseq_syntax.speedups.transformer import speed_up
from fairseq_syntax.text.languages import SAMPLE_LINES
from fairseq_syntax.translation.augmentation import Augmenter, Pairs, changes_each_epoch
from fairseq_syntax.translation.checks import ONE_SOFT_SCHEME, check_translation_args
from fairseq_syntax.translation.config import SyntaxTranslationConfig
from fairseq_syntax.translation.copying import LEARNT_PLACEHOLDERS, CopyTeacher
from fairseq_syntax.translation.ensembles import EnsembleDataset, Reader, reading_own_trees
from fairseq_syntax.translation.features import Features
from fairseq_syntax.translation.parts import Part, first_epoch, last_mixed_update, parse_parts
from fairseq_syntax.translation.tree_choice import TreeChoice
from fairseq_syntax.translation.validation_bleu import ValidationBleu

logger = logging.getLogger(__name__)

TASK = "syntax_translation"


@register_task(TASK, dataclass=SyntaxTranslationConfig)
class SyntaxTranslationTask(SpeedupTask, TranslationTask):
    """With a model that has no use for trees, such as `--arch transformer`, none is read."""

    cfg: SyntaxTranslationConfig

    def __init__(self, cfg: SyntaxTranslationConfig, src_dict: Dictionary, tgt_dict: Dictionary) -> None:
        super().__init__(cfg, src_dict, tgt_dict)
        check_ranges(cfg)
        self.trees = TreeChoice(cfg, src_dict)
        self.schemes = Schemes()
        self.members: list[Schemes] = []  # Those of each checkpoint that fairseq-generate has loaded.
        self.teacher: PretrainedParser | None = None
        self.parsers: list[PretrainedParser] = []  # The teacher, and those inside the model.
        self.treebanks: list[Treebank] = []
        self.features = Features()
        self.updates_made: int | None = None
        self.aligner: tuple[Path, SubwordAligner] | None = None  # With the folder that it learnt from.
        self.training_batches: EpochBatchIterator | None = None
        # Generation builds no criterion. It learns from no trees, and must skip no sentence silently.
        self.has_criterion = False
        self.bleu: ValidationBleu | None = None
        self.position_limits: tuple[int, int] = self.max_positions()
        self.splits_with_long_pairs: set[str | None] = set()  # Each is reported once, not at every epoch.

    @cached_property
    def copying(self) -> CopyTeacher | None:
        """It reads both dictionaries, which only training needs."""
        return CopyTeacher((self.src_dict, self.tgt_dict)) if self.cfg.copying else None

    def build_model(self, cfg: Namespace | DictConfig, from_checkpoint: bool = False) -> BaseFairseqModel:
        load_plugins()  # A spawned worker parses no flags, which is where a broken plugin would show.
        if from_checkpoint:
            refuse_code(cfg, "the checkpoint")
        # Only a new model has flags to check, and labels to learn from the data.
        if isinstance(cfg, Namespace) and not from_checkpoint and not Schemes.stored_in(cfg):
            check_translation_args(cfg)
            if issubclass(model_class(cfg.arch), JointModel):
                self.trees.training_schemes(abilities_of(vars(cfg))).store_in(cfg)
        model = super().build_model(cfg, from_checkpoint)
        self.position_limits = utils.resolve_max_positions(self.position_limits, model.max_positions())
        speed_up(model, cheap_dropout=not self.cfg.stock_dropout)
        prepare_for_autocast(model)
        mark_matrices(model)
        self.schemes = schemes_of(model)
        if isinstance(cfg, Namespace):
            self.features = Features.of(model, cfg, self.cfg, self.tgt_dict)
        if from_checkpoint:
            self.members.append(self.schemes)
        elif isinstance(cfg, Namespace):
            dictionaries = {self.cfg.source_lang: self.src_dict, self.cfg.target_lang: self.tgt_dict}
            if self.cfg.lexical_start and not cfg.finetune_from_model:
                TranslationTask.load_dataset(self, self.cfg.train_subset, combine=True)
                pairs = self.datasets.pop(self.cfg.train_subset)
                folder = Path(utils.split_paths(self.cfg.data)[0])
                start_from_lexicon(model, self._aligner_for(pairs, folder).lexicon)
            prepare_start(model, cfg, dictionaries)
        if self.cfg.soft_heads and isinstance(model, JointModel) and model.heads and not from_checkpoint:
            if len(self.schemes.dependency) != 1 or self.schemes.constituency:
                raise InputError(ONE_SOFT_SCHEME)
            self.teacher = PretrainedParser.load(self.cfg.pretrained_parser, self.src_dict)
        self.parsers = [
            part for part in (self.teacher, *model.modules()) if isinstance(part, PretrainedParser)
        ]
        return model

    def build_criterion(self, cfg: DictConfig) -> FairseqCriterion:
        self.has_criterion = True
        keep_freed_memory()
        keep_compiled_kernels()
        if self.features.states and not self.members:
            # Before the trainer's clock starts, or the first system of a run would seem slow to train.
            folder, langs = Path(utils.split_paths(self.cfg.data)[0]), self.trees.langs
            self.features.prepare(
                as_sentences(load_source(folder, langs, self.cfg.train_subset, self.src_dict))
            )
        return super().build_criterion(cfg)

    def has_sharded_data(self, split: str) -> bool:
        """If so, fairseq loads the training data again for each epoch."""
        return changes_each_epoch(self.cfg) or super().has_sharded_data(split)

    def load_dataset(self, split: str, epoch: int = 1, combine: bool = False, **kwargs: object) -> None:
        super().load_dataset(split, epoch, combine, **kwargs)
        pairs = self.datasets[split]
        training = split == self.cfg.train_subset
        folders = utils.split_paths(self.cfg.data)
        folder = Path(folders[(epoch - 1) % len(folders) if training else 0])
        if training and is_reordered(folder, split):
            self.state.merge_state_dict({REORDERED: True})
        if len(self.members) > 1 and not self.has_criterion:
            readers = [self._reader(schemes, folder, split, combine) for schemes in self.members]
            self.datasets[split] = EnsembleDataset(pairs, self.src_dict.pad(), readers)
            return
        gold: list[Treebank] = []
        if input_names := self.schemes.input_names:
            auto = [self.trees.for_input(folder, split, combine, self.schemes.labels)]
        elif self.has_criterion:
            auto, gold = self.trees.for_losses(folder, split, combine, self.schemes.labels)
        else:
            return
        if training:
            self.treebanks = gold
            for parser in self.parsers:
                parser.check_spelling(pairs.src)
        # fairseq-validate and fairseq-generate may read the training split too, and want it as it is.
        learning = training and self.has_criterion and not self.members
        aligner = self._aligner_for(pairs, folder) if learning and self.cfg.guided_alignment else None
        features = self.features if self.has_criterion else Features()
        is_changed = learning and changes_each_epoch(self.cfg)
        additions = []
        if features or is_changed:
            first = Pairs(
                as_sentences(pairs.src), features.targets(as_sentences(pairs.tgt), folder, split), {}
            )
            for sources in (first.source, *(treebank.trees.store.sentences() for treebank in gold)):
                features.prepare(sources)
            if is_changed:
                self._free_last_epoch()
                first = self._augmented(pairs, first, auto, folder, epoch)
                pairs = with_first_part(pairs, first.source, first.target)
            repeats = pairs.src.sample_ratios[0] if isinstance(pairs.src, ConcatDataset) else 1
            additions = features.for_batches(first, repeats)
        held_out = [] if training else gold
        twice = learning and self.cfg.rdrop_weight > 0
        self.datasets[split] = SyntaxDataset(
            pairs, self.src_dict.pad(), auto, held_out, input_names, twice, aligner, additions
        )

    def _free_last_epoch(self) -> None:
        """fairseq's old iterators refer to themselves, and hold workers and mapped files."""
        if self.training_batches and (loader := self.training_batches.dataloader) is not None:
            # The collector would close the workers' queues first, and then wait five seconds for each.
            loader._iterator = None
        self.training_batches = loader = None
        gc.collect()

    def _aligner_for(self, pairs: LanguagePairDataset, folder: Path) -> SubwordAligner:
        if self.aligner is None or self.aligner[0] != folder:
            self.aligner = folder, learn_aligner(first_epoch(pairs, self._parts(folder), self.cfg.seed))
            if self.copying and self.copying.has_placeholders:
                self.aligner[1].add_copies(*self.copying.copied_subwords())
        return self.aligner[1]

    def _parts(self, folder: Path) -> list[Part]:
        langs = self.cfg.source_lang, self.cfg.target_lang
        return [
            Part.load(folder, split, weight, langs, (self.src_dict, self.tgt_dict))
            for split, weight in parse_parts(self.cfg.parts).items()
        ]

    def _mixed_updates_left(self) -> float:
        """Before training turns to `train` alone."""
        if not self.cfg.parts:
            return 0
        made = self.updates_made
        if made is None and (meter := metrics.get_meter("default", "num_updates")):
            made = meter.val  # fairseq tells a task nothing of the checkpoint that it resumes from.
        return last_mixed_update(self.cfg.max_update, self.cfg.final_updates) - (made or 0)

    def get_batch_iterator(self, dataset: FairseqDataset, *args: Any, **kwargs: Any) -> EpochBatchIterator:
        iterator = super().get_batch_iterator(dataset, *args, **kwargs)
        if dataset is self.datasets.get(self.cfg.train_subset):
            self.training_batches = iterator
            if 0 < (updates := self._mixed_updates_left()) < math.inf:
                batches = self.cfg.update_freq[min(iterator.epoch, len(self.cfg.update_freq)) - 1]
                iterator.batches_left = int(updates) * batches
        if self.cfg.mix_lengths:
            iterator.__class__ = MixedLengthIterator
            iterator.update_freq = list(self.cfg.update_freq)
        else:
            iterator.__class__ = PortableIterator
        return iterator

    def _augmented(
        self, pairs: LanguagePairDataset, first: Pairs, auto: list[SourceTrees], folder: Path, epoch: int
    ) -> Pairs:
        """The epoch's pairs, in place of the `first` part. Each of `auto` then holds their trees."""
        stored = [trees for trees in map(first_part, auto) if trees]
        stores = {trees.scheme: trees.store for trees in stored}
        limits = self.cfg.max_source_positions, self.cfg.max_target_positions
        aligner = None
        if self.copying and self.copying.has_placeholders:
            aligner = self._aligner_for(pairs, folder)
            self.state.merge_state_dict({LEARNT_PLACEHOLDERS: True})
        dictionaries = self.src_dict, self.tgt_dict
        augmenter = Augmenter(
            self.cfg, self.cfg.seed, dictionaries, limits, self.copying, aligner, self.features.completed
        )
        tagged = parse_parts(self.cfg.tagged_parts)
        parts = self._parts(folder) if self._mixed_updates_left() > 0 else []
        further, synthetic = (
            chain(
                *(
                    self.features.prepared(part.drawn(self.cfg.seed, epoch, stores))
                    for part in parts
                    if (part.split in tagged) == has_tag
                )
            )
            for has_tag in (False, True)
        )
        drawn = augmenter.epoch(epoch, folder, first.source, first.target, stores, further, synthetic)
        for parted in auto:
            if isinstance(parted, PartedTrees):
                parted.sizes[0] = len(drawn.source)
        for trees in stored:
            trees.store = trees.store.holding(drawn.trees[trees.scheme])
        return drawn

    def _reader(self, schemes: Schemes, folder: Path, split: str, combine: bool) -> Reader | None:
        if names := schemes.input_names:
            return self.trees.for_input(folder, split, combine, schemes.labels), names
        return None

    def inference_step(
        self,
        generator: SequenceGenerator,
        models: list[BaseFairseqModel],
        sample: dict[str, Any],
        prefix_tokens: Tensor | None = None,
        constraints: Tensor | None = None,
    ) -> list[list[dict[str, Tensor]]]:
        with reading_own_trees(models, sample.get("member_trees", [None] * len(models))):
            return super().inference_step(generator, models, sample, prefix_tokens, constraints)

    def filter_indices_by_size(
        self,
        indices: NDArray,
        dataset: FairseqDataset,
        max_positions: tuple[int, int] | None = None,
        ignore_invalid_inputs: bool = False,
    ) -> NDArray:
        """Training skips only the pairs past the model's limit, and counts them.

        fairseq's `max_positions` would also skip a pair that is longer than a batch, which gets its own.
        """
        if not self.has_criterion:
            return super().filter_indices_by_size(indices, dataset, max_positions, ignore_invalid_inputs)
        kept, dropped = dataset.filter_indices_by_size(indices, self.position_limits)
        split = next((name for name, own in self.datasets.items() if own is dataset), None)
        if dropped and split not in self.splits_with_long_pairs:
            self.splits_with_long_pairs.add(split)
            logger.warning(
                "%s: dropped %d of %d pairs, which are past the model's limit of %d source or %d target "
                "subwords (--max-source-positions, --max-target-positions)",
                split,
                len(dropped),
                len(indices),
                *self.position_limits,
            )
        return kept

    def train_step(
        self,
        sample: dict[str, Any],
        model: BaseFairseqModel,
        criterion: FairseqCriterion,
        optimizer: FairseqOptimizer,
        update_num: int,
        ignore_grad: bool = False,
    ) -> tuple[Tensor, int, Log]:
        sample = dict(sample)
        sample["guidance"] = decayed(self.cfg.guided_alignment, self.cfg.guided_alignment_decay, update_num)
        if self.treebanks:
            sample["trees"] = sample["trees"] + self._draw_gold(sample, update_num)
        if self.teacher:
            (trees,) = sample["trees"]
            arcs = self.teacher.with_soft_heads(sample["net_input"]["src_tokens"], trees["arcs"])
            sample["trees"] = [{**trees, "arcs": arcs}]
        if self.cfg.word_dropout:
            sample["net_input"] = self._drop_words(sample["net_input"])
        return super().train_step(sample, model, criterion, optimizer, update_num, ignore_grad)

    def optimizer_step(self, optimizer: FairseqOptimizer, model: BaseFairseqModel, update_num: int) -> None:
        super().optimizer_step(optimizer, model, update_num)
        self.updates_made = update_num + 1

    def valid_step(
        self, sample: dict[str, Any], model: BaseFairseqModel, criterion: FairseqCriterion
    ) -> tuple[Tensor, int, Log]:
        # --parser-loss-decay then weighs the losses as it does for this checkpoint in fairseq-validate.
        if self.updates_made is not None:
            model.set_num_updates(self.updates_made)
        return super().valid_step(sample, model, criterion)

    def _inference_with_bleu(
        self, generator: SequenceGenerator, sample: dict[str, Any], model: BaseFairseqModel
    ) -> BLEUScore:
        if self.cfg.eval_tokenized_bleu:
            return super()._inference_with_bleu(generator, sample, model)
        if self.bleu is None:
            pairs = next(iter(self.datasets.values()))  # fairseq loads the validation set first.
            targets = [pairs[index]["target"] for index in range(min(len(pairs), SAMPLE_LINES))]
            self.bleu = ValidationBleu(self.cfg, self.tgt_dict, self.tokenizer.decode, targets)
        found = [best["tokens"] for best, *_ in self.inference_step(generator, [model], sample)]
        outputs, references = self.bleu.texts(found, sample["target"])
        if self.cfg.eval_bleu_print_samples:
            logger.info("example hypothesis: %s\nexample reference: %s", outputs[0], references[0])
        return self.bleu.score(outputs, references)

    def _drop_words(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        """Tokens become unknown ones. Their trees stay, and so do padding and the end of sentence."""
        inputs = dict(inputs)
        for name, dictionary in (("src_tokens", self.src_dict), ("prev_output_tokens", self.tgt_dict)):
            drawn = torch.rand(inputs[name].shape, device=inputs[name].device) < self.cfg.word_dropout
            inputs[name] = inputs[name].masked_fill(
                drawn & (inputs[name] >= dictionary.nspecial), dictionary.unk()
            )
        return inputs

    def _draw_gold(self, sample: dict[str, Any], update_num: int) -> list[TreeBatch]:
        """Treebank sentences join a translation batch, and never form one of their own.

        So a joint model makes the baseline's updates, and every head has a gradient on every worker.
        The draw depends on nothing that resuming or the number of workers could change.
        """
        rng = np.random.default_rng([self.cfg.seed, update_num, int(sample["host_ids"].min())])
        tokens = round(self.cfg.gold_ratio * int(sample["host_lengths"].sum()) / len(self.treebanks))
        batches = [treebank.draw(tokens, rng) for treebank in self.treebanks]
        if states := self.features.states:
            for batch in batches:
                batch["src_states"] = states.of_batch(batch["src_tokens"])
        return to_device(batches, sample["target"].device)
