import shutil

import pytest

from tests.support import TINY_PARSER


@pytest.fixture(scope="session")
def plain_parser(corpus, tmp_path_factory):
    """The model folder of a biaffine parser with nothing pretrained."""
    from fairseq_syntax.inference.pack import pack_parser
    from fairseq_syntax.pipeline.flags import PARSING
    from fairseq_syntax.pipeline.stages.training import train
    from fairseq_syntax.text.segmenters import Segmenter

    folder = tmp_path_factory.mktemp("plain-parser")
    for split in ("train", "valid"):
        shutil.copy(corpus / f"{split}.conllu", folder)
    train(folder, PARSING | TINY_PARSER, folder / "checkpoints")
    pack_parser([folder / "checkpoints/checkpoint_last.pt"], Segmenter("zh", "rjieba"), folder / "model")
    return folder / "model"
