"""Workers."""

import multiprocessing

from fairseq_syntax.text.parallel import map_chunks, stop_workers


def test_chunks_come_back_in_order_and_stopped_workers_are_gone():
    before = set(multiprocessing.active_children())
    for _ in range(2):
        assert list(map_chunks(sum, range(80), workers=2, size=2)) == list(range(1, 160, 4))
        assert multiprocessing.active_children()
        stop_workers()
        assert set(multiprocessing.active_children()) <= before
