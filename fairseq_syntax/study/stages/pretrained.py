"""Pretrained inputs: a parser's word vectors and BERT, and a translator's encoder."""

from pathlib import Path

from fairseq_syntax.inference.pack import pack_bert
from fairseq_syntax.models.encoder.files import save_encoder
from fairseq_syntax.modules.devices import best_device
from fairseq_syntax.parsers.bert.features import BertFeatures
from fairseq_syntax.parsers.bert.pretrained import bert_digest, copy_bert, find_bert
from fairseq_syntax.runner.steps import stage
from fairseq_syntax.storage import staged
from fairseq_syntax.study.checkpoints import best_checkpoint
from fairseq_syntax.study.records import write_record
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.vectors import read_vectors, write_vectors
from fairseq_syntax.trees.files import read_any_trees


@stage("pretrained.copy_vectors")
def copy_vectors(path: Path, encoding: str, segmenter: Segmenter, out: Path) -> None:
    """In UTF-8, and in the script and case of the parser's words."""
    write_vectors(out, read_vectors(path, encoding, segmenter.normalize))


@stage("pretrained.fetch_bert")
def fetch_bert(bert: Path, out: Path) -> None:
    """A copy, so that the run goes on with the same weights whatever becomes of the original."""
    with staged(out) as draft:
        copy_bert(find_bert(bert), draft)


@stage("pretrained.fetch_encoder")
def fetch_encoder(encoder: Path, out: Path) -> None:
    """Likewise, with only the layers that are used."""
    with staged(out) as draft:
        save_encoder(encoder.as_posix(), draft)


@stage("pretrained.pack_tuned")
def pack_tuned(checkpoints: Path, bert: Path, out: Path) -> None:
    pack_bert([best_checkpoint(checkpoints)], out, str(bert))


@stage("pretrained.store_features")
def store_features(bert: Path, trees: Path, cache: Path, out: Path) -> None:
    digest = bert_digest(bert)
    features = BertFeatures(bert, digest, cache, best_device())
    features.store(tree.words for tree in read_any_trees(trees))
    write_record(out, {"digest": digest})
