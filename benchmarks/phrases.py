"""The constituency parsers of `gum-parsers` against SuPar's: brackets in and out, with the model loaded."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.material import Material
from benchmarks.parsing import supar_sizes
from benchmarks.rounds import Contender, Ratio, Work, in_one_process, in_turn, ratio
from fairseq_syntax.data.checkpoint_files import model_flags, read_state
from fairseq_syntax.inference.folder import BERT_FOLDER, CHECKPOINT
from fairseq_syntax.inference.parse_files import parse_file
from fairseq_syntax.inference.phrase_parser import PhraseParser
from fairseq_syntax.recipes.loading import load_recipe
from fairseq_syntax.storage import text_writer
from fairseq_syntax.study.parser_inputs import BERT_CACHE

_DEFAULT = "multi-class-span"


def supar(parser: Path, source: Path, out: Path) -> Work:
    """Untrained, since CKY takes the same time whatever the scores. Its default MBR pass is left out."""
    from supar import CRFConstituencyParser

    flags = model_flags(read_state(parser / "model" / CHECKPOINT))
    peer = CRFConstituencyParser.build(
        path=str(out.with_name("never-saved")),
        train=str(parser / "data/train.ptb"),
        encoder="lstm",
        feat=["char", "bert"],
        embed=None,
        bert=str(parser / "model" / BERT_FOLDER),
        n_plm_embed=flags["bert_dim"],
        n_span_mlp=flags["phrase_span_dim"],
        n_label_mlp=flags["phrase_span_dim"],
        **supar_sizes(flags),
    )

    def work() -> None:
        peer.predict(str(source), str(out), mbr=False, verbose=False)

    return work


def ours(model: Path, source: Path, out: Path, bert_cache: Path | None = None) -> Work:
    parser = PhraseParser(model, bert_cache=bert_cache)

    def work() -> None:
        with text_writer(out) as stream:
            stream.writelines(parse_file(parser, source, "brackets", workers=None))

    return work


def measure(material: Material) -> Iterator[Ratio | str]:
    if not (run := material.phrases):
        yield "phrase parsers: left out, since they need --phrases"
        return
    files = run / "treebanks/gum/test.ptb", material.work / "phrases.ptb"
    folders = {_DEFAULT: run / "parser"}
    folders |= {name: run / "parsers" / name for name in load_recipe("gum-parsers")[0].parsers}
    contenders = {name: partial(ours, folder / "model", *files) for name, folder in folders.items()}
    # BERT takes most of the time, and would hide how the parsers differ.
    cached: dict[str, Contender] = {
        name: partial(contender, bert_cache=run / BERT_CACHE) for name, contender in contenders.items()
    }
    times = in_one_process(cached, material.rounds)
    default = times.pop(_DEFAULT)
    for name, seconds in times.items():
        yield ratio(f"{name} parser, BERT cached, sentences a second", _DEFAULT, default, seconds)
    times = in_turn(contenders | {"peer": partial(supar, run / "parser", *files)}, material.rounds)
    for name in folders:
        yield ratio(f"{name} parser, sentences a second", "SuPar", times["peer"], times[name])
