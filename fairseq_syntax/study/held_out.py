"""Keeping the pairs that are held out of a corpus apart from its given validation and test sets."""

from collections.abc import Iterator

from fairseq_syntax.recipes.sections import Corpus
from fairseq_syntax.study.stages.corpus import pairs_to_draw, read_test_set
from fairseq_syntax.text.aligned import Pair
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.splits import fingerprint, groups_passed_over


def sentences_to_pass_over(corpus: Corpus, segmenters: tuple[Segmenter, Segmenter]) -> list[int]:
    """The fingerprints of sentences that `hold_out` would take, were they not linked to a given set.

    The step that divides the corpus gets these in place of the sets. So its key, and every training
    after it, changes only where a set changes what is held out.
    """
    # Until a recipe's files are found, their paths are relative, and a key knows only their names.
    if not (corpus.hold_out and corpus.held_out_files and corpus.train[0].files[0].is_absolute()):
        return []
    source, target = segmenters
    langs = source.lang, target.lang
    given: set[int] = set()
    for files in corpus.held_out_files.values():
        rows, references = read_test_set(files, langs, source)
        given.update(fingerprint(source.normalize(row.source)) for row in rows if row.source)
        given.update(fingerprint(target.normalize(text)) for texts in references for text in texts if text)

    def pairs() -> Iterator[Pair]:
        for pair in pairs_to_draw(corpus, source, langs):
            # The draw knows a target as it is written, which may be in another script than its reference.
            if (normal := target.normalize(pair[1])) != pair[1] and fingerprint(normal) in given:
                given.add(fingerprint(pair[1]))
            yield pair

    return groups_passed_over(pairs(), dict(sorted(corpus.hold_out.items())), given)
