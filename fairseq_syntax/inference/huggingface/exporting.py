"""A model folder back in the class of transformers that it came from."""

import json
from pathlib import Path
from typing import Any

from fairseq.data import Dictionary

from fairseq_syntax.data.checkpoint_files import State, model_flags, update_count
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.folder import SIDES, ModelSettings
from fairseq_syntax.inference.huggingface.library import SAFE_MODEL, quiet_transformers
from fairseq_syntax.inference.huggingface.weights import Vocabulary, check_config, from_fairseq
from fairseq_syntax.inference.parts import parts_in
from fairseq_syntax.models.abilities import PORTABLE_FLAGS, abilities_of
from fairseq_syntax.models.finetuning import shape_flags
from fairseq_syntax.modules.flags import option
from fairseq_syntax.storage import staged
from fairseq_syntax.text.languages import base_language
from fairseq_syntax.text.tokenizer_files import TokenizerFile

_CARD = """\
---
library_name: transformers
pipeline_tag: translation
language: {languages}
---

# {origin}, {source} to {target}

{history} The licence and the limits of `{origin}` apply.

```python
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

folder = "."  # The one that holds this file.
tokenizer = AutoTokenizer.from_pretrained(folder)
model = AutoModelForSeq2SeqLM.from_pretrained(folder)


def translate(sentences):
    inputs = tokenizer({sentences}, return_tensors="pt", padding=True)
    return tokenizer.batch_decode(model.generate(**inputs), skip_special_tokens=True)
```
"""


def export_to_transformers(folder: Path, settings: ModelSettings, state: State, out: Path) -> None:
    """`state` is the checkpoint of `folder`. `out` gets the weights, the tokenizer and a model card."""
    files = _tokenizer_files(folder, settings)
    _check_translator(state, files[0])
    source, target = (
        Vocabulary(file.header.symbols, Dictionary.load(str(folder / settings.dictionary_file(side))))
        for side, file in zip(SIDES, files, strict=True)
    )
    for symbols, dictionary in (source, target):
        if set(symbols) | {"<s>"} != set(dictionary.symbols):
            raise InputError(f"{folder} was trained with other dictionaries than its tokenizer's")
    transformers = quiet_transformers()
    config = transformers.AutoConfig.for_model(**json.loads(files[0].files["config.json"]))
    check_config(config)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config, trust_remote_code=False, **SAFE_MODEL)
    from_fairseq(model, state["model"], source, target)
    model.generation_config = transformers.GenerationConfig(**_search(settings, model_flags(state), target))
    # Marian would compute its positions anew, and a checkpoint may have had them rounded.
    model._keys_to_ignore_on_save = None
    with staged(out) as draft:
        draft.mkdir()
        for name, content in files[0].files.items():
            (draft / name).write_bytes(content)
        model.save_pretrained(draft)
        (draft / "README.md").write_text(_card(settings, state, files[0].header.origin), encoding="utf-8")


def _tokenizer_files(folder: Path, settings: ModelSettings) -> list[TokenizerFile]:
    """Refuse a folder whose text the tokenizer alone does not make."""
    translation = settings.translation
    assert translation
    if {translation.source_subwords, translation.target_subwords} != {"huggingface"}:
        raise InputError(
            f"{folder} did not start from a Hugging Face translator, so transformers has no class and "
            "tokenizer for it: use --to ctranslate2"
        )
    if parts := parts_in(translation):
        raise InputError(f"{folder} translates with its {parts[0].name}, for which transformers has no place")
    for own in map(settings.segmenter, SIDES):
        if not own.is_raw or own.simplify or own.lowercase:
            raise InputError(f"{folder} changes its {own.lang} text before the tokenizer reads it")
    return [TokenizerFile(folder / translation.subword_file(side)) for side in SIDES]


def _check_translator(state: State, file: TokenizerFile) -> None:
    flags = {flag: value for flag, value in model_flags(state).items() if flag not in PORTABLE_FLAGS}
    if obstacle := abilities_of(flags).export_obstacle:
        raise InputError(obstacle)
    now, original = shape_flags(state), file.header.shape
    if changed := [flag for flag in now | original if now.get(flag) != original.get(flag)]:
        raise InputError(
            f"this model's {option(changed[0])} is not that of {file.header.origin}, "
            "so it does not fit that model's class"
        )


def _search(settings: ModelSettings, flags: dict[str, Any], target: Vocabulary) -> dict[str, object]:
    """Generation settings with which transformers searches as the folder does."""
    assert settings.translation
    number = target.symbols.index
    search: dict[str, object] = {
        "decoder_start_token_id": number("<pad>" if flags["start_from_pad"] else "</s>"),
        "forced_bos_token_id": number(flags["target_tag"]) if flags["target_tag"] else None,
        "eos_token_id": number("</s>"),
        "forced_eos_token_id": number("</s>"),
        "pad_token_id": number("<pad>"),
        "bad_words_ids": [[number("<pad>")]],
        "max_length": flags["max_target_positions"],
        "num_beams": settings.translation.beam,
    }
    if settings.translation.beam > 1:  # transformers refuses to save these for a greedy search.
        search |= {"length_penalty": settings.translation.lenpen, "early_stopping": True}
    return search


def _card(settings: ModelSettings, state: State, origin: str) -> str:
    flags = model_flags(state)
    source, target = (settings.segmenter(side).lang for side in SIDES)
    history = f"This is `{origin}` as fairseq-syntax packed it, with no further training."
    if updates := update_count(state):
        history = f"This is `{origin}`, fine-tuned with fairseq-syntax for {updates} updates."
    if abilities_of(flags).has_head:
        history += " A parser of the source shared its encoder in training, and is left out."
    # Marian's tokenizer leaves its tag to the caller.
    tag = None if flags["target_tag"] else flags["source_tag"]
    return _CARD.format(
        languages=json.dumps([base_language(source), base_language(target)]),
        origin=origin,
        source=source,
        target=target,
        history=history,
        sentences=f"[{json.dumps(tag + ' ')} + sentence for sentence in sentences]" if tag else "sentences",
    )
