"""The stand-alone parser against SuPar: CoNLL-U in, CoNLL-U out, with the model loaded."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.material import Material
from benchmarks.rounds import Ratio, Work, in_turn, ratio
from fairseq_syntax.data.checkpoint_files import model_flags, read_state
from fairseq_syntax.inference.parse_files import parse_file
from fairseq_syntax.inference.parser import Parser
from fairseq_syntax.storage import text_writer
from fairseq_syntax.trees.attachment_scores import attachment_scores, paired_trees

_SUPAR_SIZES = {
    "n_embed": "word_embed_dim",
    "n_char_embed": "char_embed_dim",
    "n_char_hidden": "char_lstm_dim",
    "n_lstm_hidden": "parser_lstm_dim",
    "n_lstm_layers": "parser_lstm_layers",
}
_SUPAR_TRAINING: dict[str, object] = {
    "lr": 2e-3,
    "mu": 0.9,
    "nu": 0.9,
    "eps": 1e-12,
    "weight_decay": 0,
    "decay": 0.75,
    "decay_steps": 5000,
    "batch_size": 500,
    "epochs": 12,
    "punct": True,
    "verbose": False,
    "encoder": "lstm",
    "feat": ["char"],
    "embed": None,
    "max_len": None,
    "checkpoint": False,
}


def supar_sizes(flags: dict[str, Any]) -> dict[str, int]:
    """Our parser's encoder, in SuPar's words."""
    sizes = {theirs: flags[ours] for theirs, ours in _SUPAR_SIZES.items()}
    return sizes | {"n_feat_embed": 2 * flags["char_lstm_dim"]}


def train_supar(parser: Path, out: Path) -> None:
    """On our parser's treebank, with its sizes. Untrained, SuPar would search for every tree."""
    from supar import BiaffineDependencyParser

    flags = model_flags(read_state(parser / "model" / "model.pt"))
    settings = _SUPAR_TRAINING | supar_sizes(flags)
    settings |= {"n_arc_mlp": flags["parser_arc_dim"], "n_rel_mlp": flags["parser_label_dim"]}
    train, valid = (str(parser / "data" / f"{split}.conllu") for split in ("train", "valid"))
    draft = out.with_suffix(".partial")
    settings |= {"train": train, "dev": valid, "test": valid, "path": str(draft)}
    BiaffineDependencyParser.build(**settings).train(**settings)
    draft.rename(out)


def supar(parser: Path, model: Path, source: Path, out: Path) -> Work:
    os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"  # The file is the one that `train_supar` wrote.
    from supar import Parser as SuParser

    if not model.exists():
        train_supar(parser, model)
    loaded = SuParser.load(str(model))

    def work() -> None:
        loaded.predict(str(source), str(out), tree=True, proj=False, verbose=False)

    return work


def ours(model: Path, source: Path, out: Path) -> Work:
    parser = Parser(model)

    def work() -> None:
        with text_writer(out) as stream:
            stream.writelines(parse_file(parser, source, "conllu", workers=None))

    return work


def measure(material: Material) -> Iterator[Ratio | str]:
    # The folder's name holds the corpus's fraction, if the run took one.
    peer, source = material.work / "supar" / "model", min(material.run.glob("text/trees*/train.conllu"))
    outputs = material.work / "ours.conllu", material.work / "supar.conllu"
    contenders = {
        "ours": partial(ours, material.run / "parser" / "model", source, outputs[0]),
        "peer": partial(supar, material.run / "parser", peer, source, outputs[1]),
    }
    times = in_turn(contenders, material.rounds)
    yield f"the two parsers agree on {attachment_scores(paired_trees(*outputs)).uas:.1f}% of heads"
    yield ratio("parser, sentences a second", "SuPar", times["peer"], times["ours"])
