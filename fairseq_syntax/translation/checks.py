"""Flags of a translation model that cannot work, found before any data is read."""

import re
from argparse import Namespace

from fairseq import utils
from fairseq.models.lstm import LSTMModel
from fairseq.models.transformer import TransformerModel

from fairseq_syntax.learning.late_decay import NEEDS_LENGTH, SCHEDULE
from fairseq_syntax.models.abilities import Abilities, abilities_of, model_class
from fairseq_syntax.models.joint import JointModel, JointTransformer
from fairseq_syntax.models.method import all_methods
from fairseq_syntax.models.target_syntax import TargetSyntax
from fairseq_syntax.modules.flags import FlagError, check_ranges, option
from fairseq_syntax.translation.augmentation import changes_each_epoch
from fairseq_syntax.translation.parts import parse_parts
from fairseq_syntax.trees.control_trees import BALANCED

CRITERION = "syntax_translation_loss"
ONE_INPUT_TREE = (
    "a method that reads trees takes one dependency tree on each source sentence: "
    "use --tree-source auto or a control, and one of --schemes"
)
ONE_SOFT_SCHEME = "--soft-heads takes --tree-source auto and one dependency scheme"


def check_translation_args(args: Namespace) -> None:
    """`args` is a training's whole command line, with the architecture's defaults."""
    check_ranges(args)
    model, abilities = model_class(args.arch), abilities_of(vars(args))
    if issubclass(model, TransformerModel):
        _check_transformer(args)
    if abilities.is_lstm and args.encoder_layers != args.decoder_layers:
        raise FlagError("decoder_layers", "an LSTM needs as many --decoder-layers as --encoder-layers")
    if issubclass(model, JointModel):
        model.check_args(args)
    _check_trees(args, abilities)
    _check_loss_weights(args)
    _check_augmentation(args)
    _check_learning(args, model)
    # An LSTM always has this flag, and reads it only under fairseq's adaptive_loss.
    if (
        args.criterion == CRITERION
        and getattr(args, "adaptive_softmax_cutoff", None)
        and not abilities.is_lstm
    ):
        cause = f"--criterion {CRITERION} scores the whole vocabulary, and takes no --adaptive-softmax-cutoff"
        raise FlagError("adaptive_softmax_cutoff", cause)


def _check_transformer(args: Namespace) -> None:
    for side in ("encoder", "decoder"):
        width, heads = f"{side}_embed_dim", f"{side}_attention_heads"
        if getattr(args, width) % getattr(args, heads):
            cause = (
                f"{option(heads)} {getattr(args, heads)} must divide {option(width)} {getattr(args, width)}"
            )
            raise FlagError(heads, cause)
    if args.share_all_embeddings and args.encoder_embed_dim != args.decoder_embed_dim:
        cause = "--share-all-embeddings needs the same --encoder-embed-dim and --decoder-embed-dim"
        raise FlagError("share_all_embeddings", cause)


def _check_trees(args: Namespace, abilities: Abilities) -> None:
    source, schemes = str(args.tree_source), [name for name in args.schemes.split(",") if name]
    if abilities.needs_trees and args.criterion != CRITERION:
        raise FlagError("criterion", f"this model's parser learns only with --criterion {CRITERION}")
    if args.target_syntax and not issubclass(model_class(args.arch), JointTransformer):
        raise FlagError(
            "target_syntax", "--target-syntax needs --arch transformer_syntax, or a joint Transformer"
        )
    if args.target_syntax and args.criterion != CRITERION:
        raise FlagError("target_syntax", f"--target-syntax needs --criterion {CRITERION}")
    if abilities.reads_trees and (source in ("gold", "both") or len(schemes) > 1):
        raise FlagError("schemes" if len(schemes) > 1 else "tree_source", ONE_INPUT_TREE)
    if source == BALANCED and (abilities.reads_trees or (abilities.learns_trees and not abilities.has_head)):
        raise FlagError("tree_source", "balanced spans are for the span head; methods take chain or random")
    if args.soft_heads and abilities.has_head and (source != "auto" or len(schemes) > 1):
        raise FlagError("soft_heads", ONE_SOFT_SCHEME)


def parse_loss_weights(text: str) -> dict[str, float]:
    entries = [
        re.fullmatch(r"([\w-]+)=([0-9]*\.?[0-9]+(?:e-?[0-9])?)", entry)
        for entry in text.replace(",", " ").split()
    ]
    if not all(entries):
        raise FlagError(
            "loss_weights", f"--loss-weights takes entries such as parser=0.1,lisa=0.3, not {text}"
        )
    return {entry[1]: float(entry[2]) for entry in entries if entry}


def _check_loss_weights(args: Namespace) -> None:
    """A loss that the model lacks is passed over, so that a recipe's `train` can serve all its systems."""
    known = ["parser", "span", TargetSyntax.name]
    known += (name for name, method in all_methods().items() if method.learns_trees)
    if unknown := [
        name for name in parse_loss_weights(vars(args).get("loss_weights") or "") if name not in known
    ]:
        raise FlagError("loss_weights", f"there is no loss {unknown[0]}, only {', '.join(known)}")


def _check_learning(args: Namespace, model: type) -> None:
    if getattr(args, "lr_scheduler", None) == SCHEDULE and not args.max_update:
        raise FlagError("lr_scheduler", NEEDS_LENGTH)
    if args.guided_alignment and args.criterion != CRITERION:
        raise FlagError("guided_alignment", f"--guided-alignment needs --criterion {CRITERION}")
    if args.guided_alignment and not can_be_guided(args, model):
        cause = "--guided-alignment needs a Transformer or an LSTM that attends to the source"
        raise FlagError("guided_alignment", cause)
    if args.lexical_start and not can_start_from_lexicon(args, model):
        cause = "--lexical-start needs a Transformer that attends to the source, with one width throughout"
        raise FlagError("lexical_start", cause)


def can_be_guided(args: Namespace, model: type) -> bool:
    if issubclass(model, LSTMModel):
        return bool(utils.eval_bool(args.decoder_attention))
    return issubclass(model, TransformerModel) and not args.no_cross_attention


def can_start_from_lexicon(args: Namespace, model: type) -> bool:
    if not (issubclass(model, TransformerModel) and can_be_guided(args, model)):
        return False
    widths = {args.encoder_embed_dim, args.decoder_embed_dim, args.decoder_output_dim}
    return len(widths) == 1 and not args.adaptive_softmax_cutoff


def _check_augmentation(args: Namespace) -> None:
    if args.rdrop_weight and args.criterion != CRITERION:
        raise FlagError("rdrop_weight", f"--rdrop-weight needs --criterion {CRITERION}")
    if args.recombine_decay:
        epochs = re.fullmatch("([0-9]{1,9})-([0-9]{1,9})", args.recombine_decay)
        if not epochs or int(epochs[1]) >= int(epochs[2]):
            cause = f"--recombine-decay takes two rising epochs, as 5-12, not {args.recombine_decay}"
            raise FlagError("recombine_decay", cause)
    elif args.recombine_final_share:
        raise FlagError("recombine_final_share", "--recombine-final-share needs --recombine-decay")
    if stray := sorted(parse_parts(args.tagged_parts).keys() - parse_parts(args.parts).keys()):
        raise FlagError("tagged_parts", f"--parts must name {stray[0]} too")
    if (fixed := flags_that_fix_pairs(args)) and changes_each_epoch(args):
        others = "--recombine, --subword-dropout, --concatenate, --copying or --parts"
        cause = f"{option(fixed[0])} does not go with {others}"
        raise FlagError(fixed[0], cause)


def flags_that_fix_pairs(args: Namespace) -> list[str]:
    return [flag for flag in ("truncate_source", "load_alignments", "num_batch_buckets") if vars(args)[flag]]
