"""`--eval-bleu` on text as `translate` writes it, with the tokeniser that `score` would take.

fairseq scores our joiners and bytes as words, and splits every language by the rules for English.
"""

from collections.abc import Callable, Sequence
from typing import cast

from fairseq import utils
from fairseq.data import Dictionary
from sacrebleu.metrics import BLEU, BLEUScore
from torch import Tensor

from fairseq_syntax.text.escapes import count_marks
from fairseq_syntax.text.generate_log import as_text
from fairseq_syntax.text.tokenization import Tokenizer, tokenize_lines, tokenizer_for_script
from fairseq_syntax.translation.config import SyntaxTranslationConfig


class ValidationBleu:
    """`references` choose the tokeniser, unless a flag does. `detokenize` is `--eval-bleu-detok`."""

    def __init__(
        self,
        cfg: SyntaxTranslationConfig,
        dictionary: Dictionary,
        detokenize: Callable[[str], str],
        references: Sequence[Tensor],
    ) -> None:
        self.dictionary = dictionary
        self.detokenize = detokenize
        self.subwords = cfg.eval_bleu_remove_bpe or _kind_of_subwords(dictionary)
        self.lowercase = cfg.eval_bleu_lowercase
        self.tokenizer = cast(Tokenizer, str(cfg.eval_bleu_tokenize))
        if str(cfg.eval_bleu_tokenize) == "auto":
            self.tokenizer = tokenizer_for_script(self.texts([], references)[1])

    def texts(self, outputs: Sequence[Tensor], references: Sequence[Tensor]) -> tuple[list[str], list[str]]:
        """Each row is a sentence's subword numbers. An unknown subword matches nothing."""
        words = [self._words(row, "UNKNOWNTOKENINHYP") for row in outputs]
        words += [self._words(row, "UNKNOWNTOKENINREF") for row in references]
        lines = as_text(words, stray=0)
        return lines[: len(outputs)], lines[len(outputs) :]

    def score(self, outputs: Sequence[str], references: Sequence[str]) -> BLEUScore:
        tokens = tokenize_lines([*outputs, *references], self.tokenizer, self.lowercase)
        return BLEU(tokenize="none", force=True).corpus_score(
            tokens[: len(outputs)], [tokens[len(outputs) :]]
        )

    def _words(self, row: Tensor, unknown: str) -> str:
        subwords = utils.strip_pad(row.cpu(), self.dictionary.pad())
        return self.detokenize(self.dictionary.string(subwords, self.subwords, unk_string=unknown))


def _kind_of_subwords(dictionary: Dictionary) -> str:
    """As `--eval-bleu-remove-bpe` names it."""
    bpe_marks, word_marks = count_marks(dictionary.symbols)
    return "sentencepiece" if word_marks > bpe_marks else "subword_nmt"
