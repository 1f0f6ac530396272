from threading import Barrier
from time import sleep
from unittest.mock import Mock

from tmlekit._base.workers import Progress, Workers


def test_threads_share_one_bar(monkeypatch):
    def open_slowly(**_):
        sleep(0.02)
        return Mock()

    opener, together = Mock(side_effect=open_slowly), Barrier(2)
    monkeypatch.setattr("tqdm.tqdm", opener)
    monkeypatch.setattr("tmlekit._base.workers.QUIET_SECONDS", -1)
    Workers(2, Progress()).map(lambda _: together.wait(), range(2))
    assert opener.call_count == 1
