"""Checkpoints, dictionaries and text settings into one movable model folder."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import torch

from fairseq_syntax.data.checkpoint_files import model_flags, read_state
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.checkpoints import average, restore
from fairseq_syntax.inference.folder import (
    BERT_FOLDER,
    CHECKPOINT,
    PARSER_FOLDER,
    ModelSettings,
    TranslationSettings,
    refuse_overwriting,
)
from fairseq_syntax.inference.parser import Parser
from fairseq_syntax.parsers.bert.pretrained import bert_digest, copy_bert, find_bert, load_pretrained
from fairseq_syntax.storage import copy_folder, staged
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import load_subwords
from fairseq_syntax.trees.controls import CONTROLS
from fairseq_syntax.trees.projection import SUBWORD_LABEL


def language_pair(checkpoint: Path) -> tuple[str, str] | None:
    """A translation checkpoint's languages; None for a parser's."""
    task = read_state(checkpoint)["cfg"]["task"]
    return (task["source_lang"], task["target_lang"]) if "source_lang" in task else None


def pack_parser(
    checkpoints: Sequence[Path], segmenter: Segmenter, out: Path, bert: str | None = None, link: bool = False
) -> None:
    """A parser's BERT is copied from `bert` or where training found it; with `link`, only pointed to."""
    refuse_overwriting(out)
    state = average(checkpoints)
    with staged(out) as draft:
        draft.mkdir()
        if digest := state["task_state"].get("pretrained", {}).get("bert_digest"):
            folder = find_bert(bert or state["cfg"]["task"]["bert"])
            if bert_digest(folder) != digest:
                raise InputError(f"{folder} is not the BERT that this parser was trained with: see --bert")
            if link:
                (draft / BERT_FOLDER).symlink_to(os.path.relpath(folder.resolve(), out.resolve()))
            else:
                copy_bert(folder, draft / BERT_FOLDER)
        torch.save(state, draft / CHECKPOINT)
        ModelSettings(arch=model_flags(state)["_name"], source=segmenter).save(draft)


def pack_bert(checkpoints: Sequence[Path], out: Path, bert: str | None = None) -> None:
    """Tuned weights as a folder that `--bert` and transformers load. `bert` is the model that was tuned."""
    refuse_overwriting(out)
    state = average(checkpoints)
    original = find_bert(bert or state["cfg"]["task"]["bert"])
    model = load_pretrained("AutoModelForMaskedLM", original).float()
    try:
        model.load_state_dict({name.removeprefix("bert."): weight for name, weight in state["model"].items()})
    except RuntimeError:
        raise InputError(f"{original} is not the BERT that was tuned: see --bert") from None
    with staged(out) as draft:
        model.save_pretrained(draft)
        load_pretrained("AutoTokenizer", original).save_pretrained(draft)


def pack_translator(
    checkpoints: Sequence[Path],
    data_bin: Path,
    segmenters: tuple[Segmenter, Segmenter],
    subwords: tuple[Path, Path],
    out: Path,
    beam: int = 5,
    lenpen: float = 1.0,
    parser: Path | None = None,
    projective: bool = False,
) -> None:
    """The folder holds the mean of `checkpoints`, and `parser` if the model reads trees.

    Each pair is (source, target).
    """
    refuse_overwriting(out)
    state = average(checkpoints)
    # With no -s and -t, fairseq infers the languages from the data-bin's files, which the folder lacks.
    state["cfg"]["task"].update(source_lang=segmenters[0].lang, target_lang=segmenters[1].lang)
    with staged(out) as draft:
        draft.mkdir()
        torch.save(state, draft / CHECKPOINT)
        for segmenter in segmenters:
            dictionary = data_bin / f"dict.{segmenter.lang}.txt"
            if not dictionary.is_file():
                raise InputError(f"{dictionary} is missing: name the data-bin that the model was trained on")
            shutil.copyfile(dictionary, draft / dictionary.name)
        model = restore(draft / CHECKPOINT, draft, "cpu")[1]
        translation = TranslationSettings(
            target=segmenters[1],
            source_subwords=load_subwords(subwords[0]).tool,
            target_subwords=load_subwords(subwords[1]).tool,
            max_source_positions=model.max_positions()[0],
            max_target_positions=model.max_positions()[1],
            beam=beam,
            lenpen=lenpen,
        )
        shutil.copyfile(subwords[0], draft / translation.subword_file("source"))
        shutil.copyfile(subwords[1], draft / translation.subword_file("target"))
        arch, schemes = model_flags(state)["_name"], list(getattr(model, "labels", ()))
        reads_trees = getattr(model, "input_names", None)
        if reads_trees and schemes[0] not in CONTROLS:
            _carry_parser(parser, model.labels[schemes[0]], draft / PARSER_FOLDER)
            translation.carries_parser, translation.projective = True, projective
        # A head that is shown the tree is no parser.
        if reads_trees or not getattr(model, "has_heads", False):
            schemes = []
        parameters = sum(weight.numel() for weight in model.parameters())
        ModelSettings(
            arch=arch,
            source=segmenters[0],
            translation=translation,
            schemes=schemes,
            phrase_schemes=getattr(model, "phrase_schemes", []),
            parameters=parameters,
        ).save(draft)


def _carry_parser(folder: Path | None, labels: Sequence[str], out: Path) -> None:
    if folder is None:
        raise InputError("this model reads trees: name the parser that made its training trees with --parser")
    if unknown := set(labels) - {SUBWORD_LABEL, *Parser(folder, device="cpu").encoder.labels}:
        raise InputError(
            f"{folder} did not make this model's training trees: it has no label {', '.join(sorted(unknown))}"
        )
    copy_folder(folder, out)
