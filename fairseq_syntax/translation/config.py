"""The flags of `--task syntax_translation`."""

from dataclasses import dataclass, field
from typing import Any, List, get_args  # noqa: UP035

from fairseq.dataclass import ChoiceEnum
from fairseq.tasks.translation import TranslationConfig
from omegaconf import II

from fairseq_syntax.speedups.precision import PrecisionConfig
from fairseq_syntax.text.tokenization import Tokenizer
from fairseq_syntax.translation.augmentation import AugmentationConfig
from fairseq_syntax.trees.control_trees import CONTROLS
from fairseq_syntax.trees.projection import DEFAULT_MIN_CONFIDENCE

TreeSource: Any = ChoiceEnum(["auto", "gold", "both", *CONTROLS])
BleuTokenizer: Any = ChoiceEnum(["auto", *get_args(Tokenizer)])


@dataclass
class SyntaxTranslationConfig(TranslationConfig, PrecisionConfig, AugmentationConfig):
    tree_source: TreeSource = field(
        default="auto",
        metadata={
            "help": "auto: trees on the source sentences; gold: treebanks of other sentences; both; "
            "chain, random or balanced (spans): control trees that hold no syntax"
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
    target_syntax: str = field(
        default="",
        metadata={"help": "the decoder also learns this scheme's trees of the target; control has no syntax"},
    )
    encoder_cache: str = field(
        default="",
        metadata={"help": "where a CPU keeps the states of --encoder (default: DATA/encoder-states)"},
    )
    word_dropout: float = field(
        default=0.0, metadata={"help": "share of the encoder's and the decoder's input that training hides"}
    )
    rdrop_weight: float = field(
        default=0.0,
        metadata={"help": "R-Drop: weight of the divergence between two passes, at twice the cost"},
    )
    guided_alignment: float = field(
        default=0.0,
        metadata={"help": "weight of the loss that teaches two attention heads an aligner's links"},
    )
    guided_alignment_decay: int = field(
        default=0, metadata={"help": "that weight decays linearly to zero over this many updates"}
    )
    lexical_start: bool = field(
        default=False, metadata={"help": "a new Transformer starts from that aligner's table of translations"}
    )
    mix_lengths: bool = field(
        default=False, metadata={"help": "the batches of one update differ in length, from short to long"}
    )
    stock_dropout: bool = field(
        default=False, metadata={"help": "draw dropout masks as stock fairseq does, which is slower on a CPU"}
    )
    eval_bleu_tokenize: BleuTokenizer = field(
        default="auto", metadata={"help": "the tokeniser of --eval-bleu; auto goes by the references' script"}
    )
    eval_bleu_lowercase: bool = field(default=False, metadata={"help": "--eval-bleu ignores case"})
    # fairseq's default of -1 ends in an error once there is a train1.
    upsample_primary: int = field(
        default=1,
        metadata={"help": "how often an epoch has each pair of train, beside train1 and later parts"},
    )
    seed: int = II("common.seed")
    max_update: int = II("optimization.max_update")
    update_freq: List[int] = II("optimization.update_freq")  # noqa: UP006
