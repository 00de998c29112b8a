"""A Hugging Face translator as a model folder."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from fairseq import options
from fairseq.data import Dictionary
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from omegaconf import OmegaConf
from torch import Tensor

from fairseq_syntax.data.checkpoint_files import State
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.folder import CHECKPOINT, refuse_overwriting
from fairseq_syntax.inference.huggingface.library import load, load_weights
from fairseq_syntax.inference.huggingface.tokenizer import Tokenizer
from fairseq_syntax.inference.huggingface.weights import Vocabulary, check_config, model_shape, to_fairseq
from fairseq_syntax.inference.pack import DEFAULT_BEAM, DEFAULT_LENPEN, pack_translator
from fairseq_syntax.models.finetuning import shape_flags
from fairseq_syntax.models.schemes import Schemes
from fairseq_syntax.modules.flags import option
from fairseq_syntax.storage import DRAFT_PREFIX
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import SUFFIXES
from fairseq_syntax.translation.checks import CRITERION
from fairseq_syntax.translation.task import TASK


def import_translator(
    model: str, langs: tuple[str, str], out: Path, *, beam: int | None = None, lenpen: float | None = None
) -> None:
    """`model` is a folder or a hub's name. `beam` and `lenpen` default to its own, if it states any."""
    refuse_overwriting(out)
    out.resolve().parent.mkdir(parents=True, exist_ok=True)
    # Beside `out`, since the system's temporary folder may be too small for the weights.
    with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=out.resolve().parent) as name:
        scratch = Path(name)
        suffix = SUFFIXES["huggingface"]
        subwords = scratch / f"source{suffix}", scratch / f"target{suffix}"
        own_beam, own_lenpen = _convert(model, langs, scratch, subwords)
        pack_translator(
            [scratch / CHECKPOINT],
            scratch,
            (Segmenter(langs[0], "none"), Segmenter(langs[1], "none")),
            subwords,
            out,
            beam or own_beam,
            own_lenpen if lenpen is None else lenpen,
        )


def _convert(
    name: str, langs: tuple[str, str], folder: Path, subwords: tuple[Path, Path]
) -> tuple[int, float]:
    """Write a checkpoint, its dictionaries and `subwords`. Returns the beam and the length penalty."""
    # All that can be refused without the weights comes first, as they may take long to download.
    config = load("AutoConfig", name)
    with _naming(name):
        check_config(config)
    is_shared = getattr(config, "share_encoder_decoder_embeddings", True)
    sizes = config.vocab_size, config.vocab_size if is_shared else config.decoder_vocab_size
    own_tokenizer = load("AutoTokenizer", name)
    with _naming(name):
        tokenizer = Tokenizer(own_tokenizer, langs, sizes)
        source, target = map(_vocabulary, tokenizer.symbols)
    model = load_weights(name)
    with _naming(name):
        flags = model_shape(model, target) | tokenizer.flags
    state = _checkpoint(flags, to_fairseq(model, source, target, bool(flags["output_bias"])))
    torch.save(state, folder / CHECKPOINT)
    for lang, side in zip(langs, (source, target), strict=True):
        side.dictionary.save(str(folder / f"dict.{lang}.txt"))
    saved = folder / "transformers"
    model.config.save_pretrained(saved)
    origin = Path(name).resolve().name if Path(name).is_dir() else name
    tokenizer.write(subwords, saved, origin, shape_flags(state))
    search = model.generation_config
    return (
        search.num_beams or DEFAULT_BEAM,
        DEFAULT_LENPEN if search.length_penalty is None else search.length_penalty,
    )


@contextmanager
def _naming(model: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"cannot use {model}: {error}") from None


def _vocabulary(symbols: Sequence[str]) -> Vocabulary:
    """The dictionary keeps the model's order, after fairseq's four control symbols."""
    if missing := {"</s>", "<pad>", "<unk>"} - set(symbols):
        raise InputError(f"its vocabulary has no {min(missing)}")
    dictionary = Dictionary()
    for symbol in symbols:
        dictionary.add_symbol(symbol)
    return Vocabulary(symbols, dictionary)


def _checkpoint(flags: Mapping[str, object], weights: Mapping[str, Tensor]) -> State:
    """As `fairseq-train` would save it before the first update."""
    flags = {"arch": "transformer_syntax", "task": TASK, "criterion": CRITERION, **flags}
    arguments = [
        option(flag) if value is True else f"{option(flag)}={value}" for flag, value in flags.items() if value
    ]
    args = options.parse_args_and_arch(options.get_training_parser(), [".", *arguments])
    Schemes().store_in(args)
    cfg = OmegaConf.to_container(convert_namespace_to_omegaconf(args), resolve=True, enum_to_str=True)
    history = {"criterion_name": "", "optimizer_name": "", "lr_scheduler_state": {}, "num_updates": 0}
    return {
        "args": None,
        "cfg": cfg,
        "model": weights,
        "optimizer_history": [history],
        "extra_state": {"train_iterator": {"epoch": 1, "iterations_in_epoch": 0}},
    }
