"""What the plan learns from a few updates on random text."""

from fairseq_syntax.recipes.flags import TRANSLATION
from fairseq_syntax.study.records import read_record
from fairseq_syntax.study.stages import timing
from tests.support import TINY


def test_an_update_counts_each_pair_once_under_rdrop(tmp_path):
    flags = TRANSLATION | TINY | {"arch": "transformer_syntax", "optimizer": "adam", "batch_size": 8}
    for weight in (0, 1):
        out = tmp_path / f"{weight}.json"
        timing.time_updates(flags | {"rdrop_weight": weight, "max_update": 100}, [(4, 6)] * 8, (9, 9), 0, out)
        assert read_record(out)["subwords"] == 8 * 6
