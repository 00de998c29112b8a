"""What travels with a pair beside its subwords and its source's tree.

That is a pretrained encoder's states for the source, and the classes of the target's words. Each is a layer
of its side's text, so augmentation moves it with the tokens.
"""

from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from fairseq import utils
from fairseq.data import Dictionary
from fairseq.models import BaseFairseqModel

from fairseq_syntax.data.sentences import Sentences
from fairseq_syntax.data.syntax_dataset import FirstPart
from fairseq_syntax.models.encoder.embedding import EncoderEmbedding
from fairseq_syntax.models.target_syntax import TargetSyntax
from fairseq_syntax.translation.augmentation import Pairs
from fairseq_syntax.translation.config import SyntaxTranslationConfig
from fairseq_syntax.translation.encoder_states import CACHE, EncoderStates
from fairseq_syntax.translation.target_classes import TargetClasses


class Features:
    """Those that one model needs in training."""

    def __init__(self) -> None:
        self.states: EncoderStates | None = None
        self.classes: TargetClasses | None = None

    @classmethod
    def of(
        cls, model: BaseFairseqModel, args: Namespace, cfg: SyntaxTranslationConfig, targets: Dictionary
    ) -> "Features":
        features = cls()
        for part in model.modules():
            if isinstance(part, EncoderEmbedding):
                cache = Path(cfg.encoder_cache or Path(utils.split_paths(cfg.data)[0]) / CACHE)
                on_gpu = torch.cuda.is_available() and not args.cpu
                features.states = EncoderStates(part.frozen, args.pretrained_width, None if on_gpu else cache)
            if isinstance(part, TargetSyntax):
                langs = cfg.source_lang, cfg.target_lang
                features.classes = TargetClasses(args.target_syntax, langs, targets, cfg.train_subset)
        return features

    def __bool__(self) -> bool:
        return bool(self.states or self.classes)

    def prepare(self, sources: Sentences) -> None:
        """For real sentences, which training will meet again."""
        if self.states:
            self.states.store(sources)

    def prepared(self, chunks: Iterable[Pairs]) -> Iterator[Pairs]:
        for pairs in chunks:
            self.prepare(pairs.source)
            yield pairs

    def targets(self, stored: Sentences, folder: Path, split: str) -> Sentences:
        return self.classes.of_split(folder, split) if self.classes else stored

    def completed(self, pairs: Pairs) -> Pairs:
        """With every layer, before they are changed."""
        return pairs._replace(
            source=self.states.located(pairs.source) if self.states else pairs.source,
            target=self.classes.completed(pairs.target) if self.classes else pairs.target,
        )

    def for_batches(self, first_part: Pairs, repeats: int) -> list[Callable[[dict[str, Any]], None]]:
        sides = (self.states, first_part.source), (self.classes, first_part.target)
        return [partial(feature.add_to, FirstPart(text, repeats)) for feature, text in sides if feature]
