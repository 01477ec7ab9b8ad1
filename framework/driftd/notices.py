"""Messages that are logged only once."""

import logging

log = logging.getLogger("driftd")

_MOST_MESSAGES = 1000
"""A stream can bring new field names without end, and each may earn a hint."""


class Notices:
    """Logs messages without repeating them. A worker's partitions share one."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def say(self, message: str, level: int = logging.WARNING, identity: str = "") -> None:
        """Log a message, unless it or another of its ``identity`` has been."""
        if (identity or message) not in self._said and (identity or len(self._said) < _MOST_MESSAGES):
            self._said.add(identity or message)
            log.log(level, "%s", message)
