"""Checkpoints, dictionaries and text settings into one movable model folder."""

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path

import torch

from fairseq_syntax.data.checkpoint_files import model_flags, read_state
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.checkpoints import average, load_checkpoint
from fairseq_syntax.inference.folder import (
    BERT_FOLDER,
    CHECKPOINT,
    ENCODER_FOLDER,
    PARSER_FOLDER,
    SIDES,
    ModelSettings,
    TranslationSettings,
    refuse_overwriting,
)
from fairseq_syntax.inference.integrity import mismatched_side, seal
from fairseq_syntax.inference.parser import Parser
from fairseq_syntax.inference.parts import FolderPart, Training, all_parts
from fairseq_syntax.models.abilities import abilities_of
from fairseq_syntax.models.encoder.files import save_encoder
from fairseq_syntax.models.joint import schemes_of
from fairseq_syntax.parsers.bert.pretrained import bert_digest, copy_bert, find_bert, load_pretrained
from fairseq_syntax.parsers.outside.settings import OutsideSettings
from fairseq_syntax.storage import copy_folder, staged
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import load_subwords
from fairseq_syntax.translation.copying import LEARNT_PLACEHOLDERS
from fairseq_syntax.trees.control_trees import CONTROLS
from fairseq_syntax.trees.projection import SUBWORD_LABEL

DEFAULT_BEAM = 5
DEFAULT_LENPEN = 1.0


def language_pair(checkpoint: Path, data_bin: Path, given: tuple[str | None, str | None]) -> tuple[str, str]:
    """A translation checkpoint's languages: those of its -s and -t, the `given` ones, or the data-bin's.

    With no -s and -t, fairseq takes them from the data-bin's files and does not save them.
    """
    task = read_state(checkpoint)["cfg"]["task"]
    if task["source_lang"] and task["target_lang"]:
        return task["source_lang"], task["target_lang"]
    if given[0] and given[1]:
        return given[0], given[1]
    names = (path.name.split(".")[1] for path in data_bin.glob("*.*-*.*.idx"))
    pairs = {(langs[0], langs[1]) for name in names if len(langs := name.split("-")) == 2}
    if len(pairs) != 1:
        raise InputError(
            f"{checkpoint} was trained without -s and -t, and {data_bin} does not show one language pair: "
            "give -s and -t"
        )
    return pairs.pop()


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
        seal(draft, ModelSettings(arch=model_flags(state)["_name"], source=segmenter))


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
    beam: int = DEFAULT_BEAM,
    lenpen: float = DEFAULT_LENPEN,
    parser: Path | None = None,
    projective: bool = False,
    outside: OutsideSettings | None = None,
    carried: Mapping[str, Path | None] = {},
    encoder: str | None = None,
) -> None:
    """The folder holds the mean of `checkpoints`, and `parser` if translating needs trees.

    Each pair is (source, target). An `outside` parser finds the words, or gives the trees that are read.
    `carried` are the files of the folder's parts, each under its stem.
    A pretrained `encoder` is by default the one beside the checkpoint, or the one that training read.
    """
    refuse_overwriting(out)
    state = average(checkpoints)
    # With no -s and -t, fairseq infers the languages from the data-bin's files, which the folder lacks.
    state["cfg"]["task"].update(source_lang=segmenters[0].lang, target_lang=segmenters[1].lang)
    dictionaries = [data_bin / f"dict.{segmenter.lang}.txt" for segmenter in segmenters]
    if missing := [path for path in dictionaries if not path.is_file()]:
        raise InputError(f"{missing[0]} is missing: name the data-bin that the model was trained on")
    with staged(out) as draft:
        draft.mkdir()
        torch.save(state, draft / CHECKPOINT)
        if digest := model_flags(state).get("pretrained_digest"):
            beside = checkpoints[-1].parent / ENCODER_FOLDER
            encoder = encoder or str(beside if beside.is_dir() else model_flags(state)["pretrained_encoder"])
            if save_encoder(encoder, draft / ENCODER_FOLDER) != digest:
                raise InputError(
                    f"{encoder} is not the encoder that this model was trained with: see --encoder"
                )
        try:
            task, model = load_checkpoint(draft / CHECKPOINT, dictionaries)
        except InputError as error:
            raise InputError(f"{checkpoints[-1]} cannot be loaded with {data_bin}: {error}") from None
        translation = TranslationSettings(
            target=segmenters[1],
            source_subwords=load_subwords(subwords[0]).tool,
            target_subwords=load_subwords(subwords[1]).tool,
            max_source_positions=model.max_positions()[0],
            max_target_positions=model.max_positions()[1],
            beam=beam,
            lenpen=lenpen,
            carries_encoder=bool(digest),
            placeholders=LEARNT_PLACEHOLDERS in (state.get("task_state") or {}),
            outside=outside if outside and outside.segments else None,
        )
        for side, dictionary, subword_model in zip(SIDES, dictionaries, subwords, strict=True):
            shutil.copyfile(dictionary, draft / dictionary.name)
            shutil.copyfile(subword_model, draft / translation.subword_file(side))
        data_bins = Path(str(state["cfg"]["task"]["data"])), data_bin
        training = Training(data_bins, state.get("task_state") or {}, task.target_dictionary)
        parts = _add_parts(carried, training, draft)
        translation = translation.model_copy(update={part.name: True for part in parts})
        changes_source = any(part.needs_trees for part in parts)
        schemes = schemes_of(model)
        abilities = abilities_of(model_flags(state))
        reads_trees = abilities.reads_trees and not schemes.dependency.keys() & set(CONTROLS)
        if reads_trees or changes_source:
            if segmenters[0].is_raw:
                raise InputError("a model that reads trees needs a source that is split into words")
            if outside:
                translation.outside = outside
                translation.reads_outside_trees = True
            else:
                labels = chain.from_iterable(schemes.dependency.values()) if reads_trees else ()
                _carry_parser(parser, labels, draft / PARSER_FOLDER)
                translation.carries_parser = True
                translation.projective = projective
        # A head that sees the tree which it should predict is no parser, nor is one that sees no words,
        # or sees them in another order.
        parses = abilities.has_head and not (abilities.reads_trees or segmenters[0].is_raw or changes_source)
        settings = ModelSettings(
            arch=model_flags(state)["_name"],
            source=segmenters[0],
            translation=translation,
            schemes=list(schemes.labels) if parses else [],
            phrase_schemes=list(schemes.constituency),
            parameters=sum(weight.numel() for weight in model.parameters()),
        )
        if wrong := mismatched_side(draft, settings):
            index = SIDES.index(wrong)
            raise InputError(
                f"{subwords[index]} did not make the subwords in {dictionaries[index]}: "
                "--subwords takes the source's model and then the target's"
            )
        seal(draft, settings)


def _add_parts(files: Mapping[str, Path | None], training: Training, folder: Path) -> list[type[FolderPart]]:
    parts = []
    for part in all_parts().values():
        stem = Path(part.file).stem
        if file := files.get(stem):
            part.check(file)
            shutil.copyfile(file, folder / part.file)
        elif not part.is_needed(training):
            continue
        elif part.file:
            raise InputError(f"the model was trained on text that its {part.file} had changed: give --{stem}")
        parts.append(part)
    return parts


def _carry_parser(folder: Path | None, labels: Iterable[str], out: Path) -> None:
    if folder is None:
        raise InputError(
            "this model reads trees: name the parser that made its training trees with --parser, "
            "--spacy or --external-parser"
        )
    if unknown := set(labels) - {SUBWORD_LABEL, *Parser(folder, device="cpu").encoder.labels}:
        raise InputError(
            f"{folder} did not make this model's training trees: it has no label {', '.join(sorted(unknown))}"
        )
    copy_folder(folder, out)
