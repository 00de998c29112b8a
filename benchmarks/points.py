"""What `benchmarks.learning` measures of each trainer, and the search that all of them translate with."""

from typing import NamedTuple

BEAM, LENPEN = 4, 1.6


class Point(NamedTuple):
    seconds: float
    bleu: float
    # The validation loss. Toolkits smooth it differently, so it ranks only the rates of one toolkit.
    bits: float | None = None


def bleu_of_subwords(outputs: list[str], references: list[str]) -> float:
    import sacrebleu
    from fairseq.data.data_utils import post_process

    outputs, references = (
        [post_process(line, "subword_nmt") for line in lines] for lines in (outputs, references)
    )
    return sacrebleu.corpus_bleu(outputs, [references], force=True).score
