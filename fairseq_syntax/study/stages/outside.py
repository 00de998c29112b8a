"""Trees, and words, from a spaCy pipeline or from the user's parser command."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.parsers.outside.parser import OutsideParser, Segmented
from fairseq_syntax.parsers.outside.settings import OutsideSettings, ParserCommand
from fairseq_syntax.runner.steps import stage
from fairseq_syntax.storage import staged
from fairseq_syntax.study.stages.corpus import clean_words, split_files, splits_in, stored_rows, words_of_tree
from fairseq_syntax.text.joiners import without_joiners
from fairseq_syntax.text.lines import read_lines, write_lines
from fairseq_syntax.text.parallel import chunked
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.trees.conll import write_trees

logger = logging.getLogger(__name__)

SHARD_LINES = 20_000  # The most that a stopped run parses twice.


# Revision 2 gives spaCy each line's spacing and quotation marks as written. It does not concern a user's
# command, which may run for hours.
@stage("outside.parse", revision=lambda arguments: 2 if arguments["outside"].spacy else 1)
def parse(
    texts: Mapping[str, Path],
    reader: Segmenter,
    writer: Segmenter,
    outside: OutsideSettings,
    identity: Sequence[str | Path],
    out: Path,
    command: ParserCommand | None = None,
) -> None:
    """Write `NAME.conllu` for each text, going on from any shards that an earlier try left.

    With a `reversible` reader the texts are words with joiners. `identity` is there for the step's key.
    """
    parser = outside.open(reader.lang, command)
    for name, text in texts.items():
        shards = out / f"{name}.shards"
        if not (out / f"{name}.conllu").exists():
            try:
                _parse_in_shards(parser, text, reader, writer, shards)
            except InputError as error:
                raise InputError(f"{text.absolute()}, {error}") from None
            with staged(out / f"{name}.conllu") as draft, draft.open("wb") as joined:
                for shard in sorted(shards.glob("*.conllu")):
                    joined.write(shard.read_bytes())
        shutil.rmtree(shards, ignore_errors=True)


def _parse_in_shards(
    parser: OutsideParser, text: Path, reader: Segmenter, writer: Segmenter, out: Path
) -> None:
    done = len(list(out.glob("*.conllu")))
    if done:
        logger.info("%s: resuming after line %d", text, done * SHARD_LINES)
    lines = islice(enumerate(read_lines(text), 1), done * SHARD_LINES, None)
    if reader.tool == "reversible":
        parsed = parser.parse_words(_unmarked(number, line.split(), reader) for number, line in lines)
    else:
        parsed = parser.parse_text(lines, reader, writer)
    for number, trees in enumerate(chunked(parsed, SHARD_LINES), done):
        write_trees(out / f"{number:06}.conllu", (tree for tree in trees if tree.words))


def _unmarked(number: int, words: list[str], reader: Segmenter) -> Segmented:
    return Segmented(number, list(map(without_joiners, words)), reader.join(words))


@stage("outside.take_words")
def take_words(text: Path, trees: Path, langs: tuple[str, str], max_words: int, out: Path) -> None:
    """The folder `text` with the words of the `trees` for its raw source, and those trees."""
    with staged(out) as draft:
        for split in splits_in(text, langs[0]):
            given = split_files(text, split, langs)._replace(trees=trees / f"{split}.conllu")
            words = draft.with_name(f"{split}.words")
            write_lines(words, map(words_of_tree, stored_rows(given)))
            clean_words(given._replace(source=words), draft, split, langs, max_words)
