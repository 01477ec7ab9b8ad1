"""The page of a running worker. The loop makes it, and only when somebody has asked."""

import threading
import time

from driftd.monitoring.history import History
from driftd.runtime.worker import Worker

_REST = 25
"""A page is shown again until so many times as long has passed as it took to make."""
_PATIENCE = 20.0


class LivePage:
    """It covers this worker's partitions, since the worker started."""

    def __init__(self, name: str, key: str | None) -> None:
        self._name, self.history = name, History(key)
        self._page: str | None = None
        self._due = 0.0
        self._wanted, self._made = threading.Event(), threading.Event()

    def get(self) -> str | None:
        """Call it on any other thread. None if the loop has yet to turn."""
        if time.monotonic() >= self._due:
            self._made.clear()
            self._wanted.set()
            self._made.wait(_PATIENCE)
        return self._page

    def make_if_wanted(self, worker: Worker) -> None:
        if not self._wanted.is_set():
            return
        from driftd.monitoring.report import render

        started, partitions = time.monotonic(), [held.partition for held in worker.owned.values()]
        self.history.finish()
        self._page = render(self._name, worker.config.settings, worker.summary(), self.history, partitions)
        self._due = started + _REST * (time.monotonic() - started)
        self._wanted.clear()
        self._made.set()
