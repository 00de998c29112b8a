"""Starting from a data-bin that the user made. Its training pairs reach the model token for token."""

import shutil
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from fairseq.data import Dictionary, FairseqDataset, data_utils, indexed_dataset

from fairseq_syntax.errors import InputError, excerpt
from fairseq_syntax.recipes.sections import Corpus
from fairseq_syntax.runner.steps import stage
from fairseq_syntax.storage import staged
from fairseq_syntax.study.stages.corpus import split_files, write_valid_set, write_words
from fairseq_syntax.study.stages.data_bin import add_split
from fairseq_syntax.text.languages import SAMPLE_LINES
from fairseq_syntax.text.lines import read_lines, write_lines
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import SubwordModel, load_subwords
from fairseq_syntax.trees.conll import read_trees, write_trees

# Joining words and splitting them again changes a few lines, and another tool changes most.
_MAX_DIFFERING_SHARE = 0.25


def training_parts(data_bin: Path, langs: tuple[str, str]) -> list[str]:
    """`train`, `train1` and so on, as fairseq finds them."""
    parts: list[str] = []
    while _prefix(data_bin, name := f"train{len(parts) or ''}", langs, langs[0]):
        parts.append(name)
    return parts


def _prefix(data_bin: Path, split: str, langs: tuple[str, str], lang: str) -> Path | None:
    prefixes = (data_bin / f"{split}.{'-'.join(pair)}.{lang}" for pair in (langs, langs[::-1]))
    return next((prefix for prefix in prefixes if Path(f"{prefix}.idx").is_file()), None)


def _load(data_bin: Path, split: str, langs: tuple[str, str], lang: str) -> tuple[FairseqDataset, Dictionary]:
    prefix = _prefix(data_bin, split, langs, lang)
    dictionary_file = data_bin / f"dict.{lang}.txt"
    if prefix is None or not dictionary_file.is_file():
        raise InputError(f"{data_bin} has no {split} split or no dictionary for {lang}")
    dictionary = Dictionary.load(str(dictionary_file))
    return data_utils.load_indexed_dataset(str(prefix), dictionary), dictionary


def subword_rows(
    data_bin: Path, splits: Sequence[str], langs: tuple[str, str], lang: str
) -> Iterator[list[str]]:
    """One side of the `splits`, without the ends of sentence."""
    for split in splits:
        sentences, dictionary = _load(data_bin, split, langs, lang)
        for index in range(len(sentences)):
            yield [dictionary[token] for token in sentences[index].tolist() if token != dictionary.eos()]


def split_size(data_bin: Path, split: str, langs: tuple[str, str]) -> int:
    return len(_load(data_bin, split, langs, langs[0])[0])


@stage("given_bin.decode")
def decode(
    corpus: Corpus, segmenters: tuple[Segmenter, Segmenter], subwords: tuple[Path, Path], out: Path
) -> None:
    """As `corpus.prepare`, with the data-bin's training pairs turned back into words."""
    (part,) = corpus.train
    assert part.data_bin and corpus.valid
    langs = segmenters[0].lang, segmenters[1].lang
    parts = training_parts(part.data_bin, langs) or ["train"]
    with staged(out) as draft:
        for side, segmenter, path in zip(("source", "target"), segmenters, subwords, strict=True):
            model = load_subwords(path, segmenter.is_raw)
            _check_settings(side, subword_rows(part.data_bin, parts, langs, segmenter.lang), segmenter, model)
            rows = subword_rows(part.data_bin, parts, langs, segmenter.lang)
            write_lines(
                draft / f"train.{segmenter.lang}", (" ".join(model.decode(row)).strip() for row in rows)
            )
        if part.trees:
            write_trees(draft / "train.conllu", read_trees(part.trees, str(part.encoding)))
        raw = draft.with_name("raw")
        write_valid_set(corpus.valid, segmenters[0], langs, raw, draft)
        write_words(raw, "valid", segmenters, corpus.max_words, draft)


def _check_settings(side: str, rows: Iterator[list[str]], segmenter: Segmenter, model: SubwordModel) -> None:
    """Refuse text settings that would split test sets and new text otherwise than the data-bin's text."""
    sample = [row for row in islice(rows, SAMPLE_LINES) if "<unk>" not in row]
    again = [model.encode(segmenter.split(segmenter.join(model.decode(row)))) for row in sample]
    differing = [
        (stored, resplit) for stored, resplit in zip(sample, again, strict=True) if stored != resplit
    ]
    if len(differing) > _MAX_DIFFERING_SHARE * len(sample):
        stored, resplit = (excerpt(" ".join(row)) for row in differing[0])
        raise InputError(
            f"the recipe splits {len(differing)} of {len(sample)} {side} sentences otherwise than the "
            f"data-bin:\n  data-bin: {stored}\n  recipe: {resplit}\n"
            f"See {side}.subword_model and {side}.segmenter, which is "
            "spaces if your files are segmented, and none if SentencePiece read raw text"
        )


@stage("given_bin.copy")
def copy(
    data_bin: Path,
    all_words: Path,
    words: Path,
    segmenters: tuple[Segmenter, Segmenter],
    subwords: tuple[Path, Path],
    out: Path,
) -> None:
    """Copy the dictionaries, and the training pairs that `words` kept of `all_words`, each in its part."""
    langs = segmenters[0].lang, segmenters[1].lang
    is_kept = _kept_pairs(all_words, words, langs)
    with staged(out) as draft:
        draft.mkdir()
        for lang in langs:
            shutil.copyfile(data_bin / f"dict.{lang}.txt", draft / f"dict.{lang}.txt")
        for part in training_parts(data_bin, langs):
            flags = islice(is_kept, split_size(data_bin, part, langs))
            rows = [row for row, kept in enumerate(flags) if kept]
            if not rows:
                raise InputError(f"no pair of {part} in {data_bin} is left to train on")
            for lang in langs:
                sentences, dictionary = _load(data_bin, part, langs, lang)
                prefix = draft / f"{part}.{'-'.join(langs)}.{lang}"
                builder = indexed_dataset.make_builder(f"{prefix}.bin", "mmap", len(dictionary))
                for row in rows:
                    builder.add_item(sentences[row])
                builder.finalize(f"{prefix}.idx")
        source, target, _ = split_files(words, "valid", langs)
        add_split(draft, "valid", (read_lines(source), read_lines(target)), segmenters, subwords)


def _kept_pairs(all_words: Path, words: Path, langs: tuple[str, str]) -> Iterator[bool]:
    """For each pair of `all_words`, whether `words` has kept it.

    Pairs are left out for their text alone, so equal pairs are all kept or all gone.
    """

    def pairs(folder: Path) -> Iterator[tuple[str, str]]:
        source, target, _ = split_files(folder, "train", langs)
        return zip(read_lines(source), read_lines(target), strict=True)

    kept = pairs(words)
    wanted = next(kept, None)
    for pair in pairs(all_words):
        yield pair == wanted
        if pair == wanted:
            wanted = next(kept, None)
