from functools import partial

import pytest

from fairseq_syntax.bitext import reordered_corpus, reordering, span_index
from fairseq_syntax.storage import files_in
from fairseq_syntax.text.parallel import map_chunks
from tests.bitext.samples import verb_final, write_corpus


@pytest.mark.slow
def test_workers_give_the_bytes_of_one_process(cli, tmp_path, monkeypatch):
    corpus = write_corpus([verb_final(f"s{n % 7}", f"v{n % 5}", f"o{n % 3}") for n in range(40)], tmp_path)

    def outputs(name):
        (out := tmp_path / name).mkdir()
        for arguments in (
            ["learn-reordering", *corpus, "--out", out / "rules.json"],
            ["reorder", *corpus, "--rules", out / "rules.json", "--out", out / "ordered"],
            ["recombine", *corpus, "--out", out / "mixed"],
            ["recombine", *corpus, "--control", "--out", out / "control"],
        ):
            assert cli(*arguments).code == 0
        return {path.name: path.read_bytes() for path in files_in(out)}

    alone = outputs("alone")
    assert alone["ordered.order"] == b"0 2 1\n" * 40
    for module in (reordering, reordered_corpus, span_index):
        monkeypatch.setattr(module, "map_chunks", partial(map_chunks, workers=2, size=6, is_heavy=True))
    assert outputs("workers") == alone
