"""A model folder's translator with an engine that a test writes the answers of."""

from fairseq_syntax.inference.documents import DocumentTranslator
from fairseq_syntax.inference.engine import Hypothesis
from fairseq_syntax.inference.translator import Options, Translator
from fairseq_syntax.text.escapes import WORD_MARK
from fairseq_syntax.text.segmenters import Segmenter


class Scripted:
    """`answer` gives the beam for a source without its spaces, and `score` each word's log probability."""

    def __init__(self, folder, answer, placeholders=True, score=lambda source, text: [0] * len(text.split())):
        self.answer = answer
        self.score = score
        self.asked = []
        translator = Translator(folder)
        translator.settings.placeholders = placeholders
        translator.settings.beam = 4
        translator.settings.target = Segmenter("en", "spaces")
        translator.target_of = str.split
        translator.engine = self
        self.documents = DocumentTranslator(translator)
        if not placeholders:
            self.documents.protector.symbols = ["X", "Y"]

    def __call__(self, line, glossary=(), **options):
        (best,) = next(self.documents.translate([[line]], Options(**options), glossary))
        return best.text, best.warnings

    def lines(self, *batches):
        return [best.text for (best,) in self.documents.translate(batches, Options())]

    def search(self, sources, search, trees):
        for source, limit in zip(sources, search.max_lengths, strict=True):
            self.asked.append(_text(source))
            beam = self.answer(_text(source), search)[: search.nbest]
            yield [
                Hypothesis([WORD_MARK + word for word in text.split()[:limit]], -rank)
                for rank, text in enumerate(beam)
            ]

    def log_probs(self, sources, targets, trees):
        for source, target in zip(sources, targets, strict=True):
            yield [*self.score(_text(source), " ".join(target)), 0]


def _text(subwords):
    return "".join(subwords).replace("@@", "")
