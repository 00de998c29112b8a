"""Marian, M2M100, NLLB and mBART-50 as transformers makes them, with random weights, and its own scores."""

import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import sentencepiece
import torch
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from fairseq_syntax.inference.huggingface.library import quiet_transformers
from fairseq_syntax.text.corpus import Pair

transformers = quiet_transformers()

# Chinese and English in each kind's own codes.
CODES = {"m2m100": ("zh", "en"), "nllb": ("zho_Hans", "eng_Latn"), "mbart50": ("zh_CN", "en_XX")}
_LEARNT_SUBWORDS = 4000
_UNUSED = "\ue000"


def shape(width: int, layers: int, heads: int, positions: int) -> dict[str, Any]:
    each = {"layers": layers, "attention_heads": heads, "ffn_dim": 4 * width, "layerdrop": 0.0}
    sides = {f"{side}_{key}": value for side in ("encoder", "decoder") for key, value in each.items()}
    return {"d_model": width, "max_position_embeddings": positions, "scale_embedding": True, **sides}


def learn_model(lines: Sequence[str], kind: str, size: int = 0) -> bytes:
    """A SentencePiece model. Subwords that no text has bring it to `size`."""
    stream = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=stream,
        model_type=kind,
        vocab_size=_LEARNT_SUBWORDS,
        hard_vocab_limit=False,
        num_threads=1,
        minloglevel=2,
    )
    model = ModelProto.FromString(stream.getvalue())
    for number in range(len(model.pieces), size):
        model.pieces.add(piece=f"{_UNUSED}{number}", score=-1e6)
    return model.SerializeToString()


def _numbered(
    path: Path, first: Sequence[str], models: Sequence[bytes], last: Sequence[str] = (), size: int = 0
) -> str:
    """A vocab.json of `size` tokens at least, whose numbers are not SentencePiece's."""
    subwords = {entry.piece for model in models for entry in ModelProto.FromString(model).pieces[3:]}
    unused = (f"{_UNUSED}{number}" for number in range(len(first) + len(subwords) + len(last), size))
    tokens = [*first, *sorted(subwords), *unused, *last]
    path.write_text(json.dumps({token: number for number, token in enumerate(tokens)}))
    return str(path)


def marian_tokenizer(
    folder: Path, pairs: Sequence[Pair], tags: Sequence[str] = (), size: int = 0, **options: Any
) -> Any:
    models = [learn_model(lines, "unigram") for lines in zip(*pairs, strict=True)]
    paths = [folder / "source.spm", folder / "target.spm"]
    for path, model in zip(paths, models, strict=True):
        path.write_bytes(model)
    vocabulary = _numbered(folder / "vocab.json", ["</s>", "<unk>", *tags], models, ["<pad>"], size)
    if options.get("separate_vocabs"):
        target = _numbered(folder / "target_vocab.json", ["</s>", "<unk>"], models[1:], ["<pad>"])
        options["target_vocab_file"] = target
    options = {"source_lang": "zho", "target_lang": "eng", **options}
    return transformers.MarianTokenizer(*map(str, paths), vocabulary, **options)


def multilingual_tokenizer(folder: Path, kind: str, model: bytes, **options: Any) -> Any:
    (path := folder / "sentencepiece.bpe.model").write_bytes(model)
    if kind == "m2m100":
        vocabulary = _numbered(folder / "vocab.json", ["<s>", "<pad>", "</s>", "<unk>"], [model])
        return transformers.M2M100Tokenizer(vocabulary, str(path), **options)
    if kind == "mbart50":
        return transformers.MBart50Tokenizer.from_pretrained(folder, **options)
    codes = transformers.models.nllb.tokenization_nllb.FAIRSEQ_LANGUAGE_CODES
    return transformers.NllbTokenizer.from_pretrained(folder, extra_special_tokens=codes, **options)


def random_model(kind: str, tokenizer: Any, **config: Any) -> Any:
    """Biases and norms are random too, so that a weight in the wrong place shows."""
    torch.manual_seed(1)
    if kind == "marian":
        pad = len(tokenizer.decoder) - 1
        own = {"pad_token_id": pad, "decoder_start_token_id": pad, "activation_function": "swish"}
        own |= {"vocab_size": len(tokenizer), "decoder_vocab_size": pad + 1}
        model = transformers.MarianMTModel(transformers.MarianConfig(**own | config))
        model.final_logits_bias.normal_()
        model.generation_config.update(num_beams=4, bad_words_ids=[[pad]], renormalize_logits=True)
    elif kind == "mbart50":
        own = {"vocab_size": len(tokenizer), "decoder_start_token_id": 2}
        model = transformers.MBartForConditionalGeneration(transformers.MBartConfig(**own | config))
    else:
        # M2M100's 100 tags are not counted, and the published models have rows with no token too.
        own = {"vocab_size": len(tokenizer) + (108 if kind == "m2m100" else 2)}
        model = transformers.M2M100ForConditionalGeneration(transformers.M2M100Config(**own | config))
    with torch.no_grad():
        for weight in model.parameters():
            if weight.dim() == 1:
                weight += 0.1 * torch.randn_like(weight)
    return model


def open_translator(folder: Path, kind: str) -> tuple[Any, Any]:
    """The tokenizer from Chinese to English, and the model."""
    codes = dict(zip(("src_lang", "tgt_lang"), CODES.get(kind, ()), strict=False))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **codes)
    return tokenizer, transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, dtype="float32").eval()


@torch.no_grad()
def their_log_probs(folder: Path, kind: str, pairs: Sequence[Pair], tag: str = "") -> list[list[float]]:
    """Of each target subword and the end, as `generate` meets them: after the forced language tag."""
    tokenizer, model = open_translator(folder, kind)
    start = [model.config.decoder_start_token_id]
    if kind in CODES:
        code = CODES[kind][1]
        start.append(
            tokenizer.get_lang_id(code) if kind == "m2m100" else tokenizer.convert_tokens_to_ids(code)
        )
    found = []
    for source, target in pairs:
        numbers = [*tokenizer(text_target=target, add_special_tokens=False).input_ids, tokenizer.eos_token_id]
        previous = torch.tensor([start + numbers[:-1]])
        logits = model(**tokenizer(tag + source, return_tensors="pt"), decoder_input_ids=previous).logits
        found.append(logits[0, len(start) - 1 :].log_softmax(dim=1)[range(len(numbers)), numbers].tolist())
    return found


def our_log_probs(folder: Path, pairs: Sequence[Pair]) -> list[list[float]]:
    """In one batch, so that both sides are padded."""
    from fairseq_syntax.inference.translator import Translator

    translator = Translator(folder)
    sources = [translator.reader.subwords.encode([source]) for source, _ in pairs]
    targets = [translator.target_subwords.encode([target]) for _, target in pairs]
    return list(translator.engine.log_probs(sources, targets, []))


def largest_difference(first: Sequence[Sequence[float]], second: Sequence[Sequence[float]]) -> float:
    rows = zip(first, second, strict=True)
    return max(abs(one - other) for row in rows for one, other in zip(*row, strict=True))
