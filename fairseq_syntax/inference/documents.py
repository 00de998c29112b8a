"""Raw lines to raw translations, with all that is no sentence left in its place."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence

from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.folder import SIDES
from fairseq_syntax.inference.line_splitter import LineSplitter, Piece
from fairseq_syntax.inference.placing import with_marks
from fairseq_syntax.inference.protection import Protector, find_spans
from fairseq_syntax.inference.spelling import Speller
from fairseq_syntax.inference.translator import Options, Translation, Translator, best_joined
from fairseq_syntax.parsers.outside.parser import Line
from fairseq_syntax.text.glossary import Glossary
from fairseq_syntax.text.layout import Fences
from fairseq_syntax.text.lookalikes import without_lookalikes

logger = logging.getLogger(__name__)


class DocumentTranslator:
    def __init__(self, translator: Translator) -> None:
        self.translator = translator
        folder, settings = translator.first_member
        vocabularies = [settings.vocabulary(folder, side) for side in SIDES]
        is_pretrained = translator.settings.source_subwords == "huggingface"
        self.langs = settings.source.lang, translator.settings.target.lang
        self.speller = Speller(self.langs[0], vocabularies[0], keeps_script=is_pretrained)
        self.protector = Protector(translator, self.speller.letters.pattern, vocabularies)
        self.on_progress: Callable[[float], None] = lambda lines: None

    def translate(
        self, batches: Iterable[Sequence[str]], options: Options, glossary: Sequence[tuple[str, str]] = ()
    ) -> Iterator[list[Translation]]:
        """The best translations of each line. A batch is answered before the next is read."""
        if glossary and options.model_only:
            raise InputError("a glossary cannot be followed by the model only")
        terms = Glossary(((self._spelt(term), text) for term, text in glossary), self.langs[0])
        splitter = LineSplitter(self.langs[0], self.speller, terms, self.translator.settings.target.is_spaced)
        fences = Fences()
        done = 0
        for batch in batches:
            lines = list(enumerate(batch, done + 1))
            if options.model_only:
                found = self.translator.translate_prepared(self.translator.reader.prepare(lines), options)
                self.on_progress(len(lines))
            else:
                pieces = [
                    [Piece(line.rstrip("\r\n"))]
                    if not options.keep_segments and fences.is_code(number, line)
                    else splitter.split(line, options.keep_segments)
                    for number, line in lines
                ]
                found = self._translated(pieces, done + 1, options, terms)
            for (number, _), beam in zip(lines, found, strict=True):
                for warning in beam[0].warnings:
                    logger.warning("line %d: %s", number, warning)
                yield beam
            done += len(lines)
        if fences.fence:
            logger.warning(
                "line %d: this block of code has no end, so the rest is not translated", fences.first_line
            )

    def _spelt(self, text: str) -> str:
        return self.speller.in_own_script(without_lookalikes(text))

    def _translated(
        self, lines: Sequence[Sequence[Piece]], first_line: int, options: Options, terms: Glossary
    ) -> list[list[Translation]]:
        numbered = list(enumerate(lines, first_line))
        sentences = [(number, piece.text) for number, own in numbered for piece in own if piece.has_words]
        if not sentences:
            self.on_progress(len(lines))
        beams = iter(
            self.protector.translate(
                sentences, terms, options, lambda: self.on_progress(len(lines) / len(sentences))
            )
        )
        joined = []
        for number, pieces in numbered:
            parts = []
            for piece in pieces:
                beam = next(beams) if piece.has_words else [Translation(piece.text, 0)]
                parts.append([self._marked((number, piece.text), piece, found, terms) for found in beam])
            count = max(1, sum(piece.has_words for piece in pieces))
            joined.append(best_joined(parts, options.nbest, "", count))
        return joined

    def _marked(self, source: Line, piece: Piece, found: Translation, terms: Glossary) -> Translation:
        if not piece.marks:
            return found
        carried = find_spans(piece.text, terms, self.protector.own_letters)
        return found._replace(text=with_marks(self.translator, source, piece.marks, found.text, carried))

    def score(self, batches: Iterable[Sequence[tuple[str, str]]]) -> Iterator[float]:
        """For each source and translation, the mean log2 probability of its subwords and its end."""
        done = 0
        for pairs in batches:
            numbered = enumerate(pairs, done + 1)
            yield from self.translator.score(
                [((number, self._spelt(source)), text) for number, (source, text) in numbered]
            )
            done += len(pairs)
            self.on_progress(len(pairs))
