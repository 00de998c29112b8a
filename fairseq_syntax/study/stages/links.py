"""Word links for the training pairs."""

from array import array
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from fairseq_syntax.bitext.pairs import AlignedPair, BitextFiles, Link, add_links, read_pairs, write_pairs
from fairseq_syntax.errors import InputError, excerpt
from fairseq_syntax.recipes.sections import ParallelText
from fairseq_syntax.runner.steps import call, stage
from fairseq_syntax.storage import staged
from fairseq_syntax.study.data_plan import DataPlan
from fairseq_syntax.study.stages.corpus import read_part
from fairseq_syntax.study.text_plan import TEXT, Artifact
from fairseq_syntax.text.corpus import read_aligned
from fairseq_syntax.text.segmenters import Segmenter


def bitext_files(
    words: Path, langs: tuple[str, str], split: str, trees: Path | None = None, links: Path | None = None
) -> BitextFiles:
    """A split's files in these folders. Only the training pairs have links."""
    files = BitextFiles(*(words / f"{split}.{lang}" for lang in langs))
    if links and split == "train":
        files = files._replace(forward=links / "links.fwd", reverse=links / "links.rev")
    return files._replace(trees=trees / f"{split}.conllu" if trees else None)


def links_of(data: DataPlan, words: Artifact, label: str) -> Artifact:
    name = f"links{label}"
    if data.corpus.train[0].links:
        stage = call(take_links, data.corpus.train, data.segmenters, words.path, TEXT / name)
        return data.make(name, "read the word links", stage, [words.step])
    return data.make(name, "align the corpus", call(align, words.path, data.langs, TEXT / name), [words.step])


@stage("bitext.align")
def align(words: Path, langs: tuple[str, str], out: Path) -> None:
    from fairseq_syntax.bitext.aligner import align_pairs

    source, target = (words / f"train.{lang}" for lang in langs)
    _write_links(align_pairs(read_aligned(source, target)), out)


@stage("bitext.take_links")
def take_links(
    parts: Sequence[ParallelText], segmenters: tuple[Segmenter, Segmenter], words: Path, out: Path
) -> None:
    """The user's links, for those of their pairs that are left for training. A pair is found by its words."""
    source, target = segmenters
    langs = source.lang, target.lang
    known = {}
    for part in parts:
        rows = read_part(part.model_copy(update={"lines": None, "trees": None}), source, langs)
        pairs = (
            AlignedPair(source.normalize(row.source).split(), target.normalize(row.target).split(), [], [])
            for row in rows
        )
        files = BitextFiles(part.files[0], None, *part.links)
        for pair in add_links(pairs, files, str(part.encoding)):
            known[_words_hash(pair)] = _packed(pair.forward), _packed(pair.reverse)

    def linked() -> Iterator[AlignedPair]:
        for pair in read_pairs(bitext_files(words, langs, "train")):
            if (packed := known.get(_words_hash(pair))) is None:
                raise InputError(
                    "links count the words between spaces, but the recipe splits this pair in another way: "
                    f"{excerpt(' '.join(pair.source))}, {excerpt(' '.join(pair.target))}. "
                    "Set segmenter: spaces for both sides"
                )
            forward, reverse = (list(zip(links[::2], links[1::2], strict=True)) for links in packed)
            yield pair._replace(forward=forward, reverse=reverse)

    _write_links(linked(), out)


def _words_hash(pair: AlignedPair) -> int:
    return hash((tuple(pair.source), tuple(pair.target)))


def _packed(links: Sequence[Link]) -> array:
    """The links as a flat array. As tuples, a large corpus's links would take gigabytes."""
    return array("I", chain.from_iterable(links))


def _write_links(pairs: Iterator[AlignedPair], out: Path) -> None:
    with staged(out) as draft:
        write_pairs(pairs, (None, None, draft / "links.fwd", draft / "links.rev", None))
