"""Counts the records that are rejected, and stops a run that loses most of them."""

from collections import Counter

from driftd.errors import BadRecordError, DriftdError

_BLOCK = 1000
"""The share is checked after every so many records, wherever the batches end."""
_MOST_OF_A_BLOCK, _MOST_OF_A_RUN = 0.95, 0.5
"""The defaults of ``--max-rejected``. A burst of bad records may pass, but a run that lost most of them has failed."""


class TombstoneError(BadRecordError):
    """A message without a value. It is no sign of a fault, so it does not count towards ``--max-rejected``."""


class Rejections:
    """It is told of the records in their order."""

    def __init__(self, most: float | None) -> None:
        self._most, self._last = most, ""
        self._in_block: Counter[str] = Counter()
        self._in_run: Counter[str] = Counter()

    @property
    def records(self) -> int:
        """How many there have been since the start."""
        return self._in_run["records"]

    def accept(self, count: int) -> None:
        while count:
            taken = min(count, _BLOCK - self._in_block["records"])
            self._count(taken, rejected=0)
            count -= taken

    def reject(self, place_and_reason: str) -> None:
        self._last = place_and_reason
        self._count(1, rejected=1)

    def check_run(self) -> None:
        self._check(self._in_run, _MOST_OF_A_RUN)

    def _count(self, records: int, rejected: int) -> None:
        for counts in self._in_block, self._in_run:
            counts["records"] += records
            counts["rejected"] += rejected
        if self._in_block["records"] == _BLOCK:
            block, self._in_block = self._in_block, Counter()
            self._check(block, _MOST_OF_A_BLOCK)

    def _check(self, counts: Counter[str], default: float) -> None:
        bad, seen = counts["rejected"], counts["records"]
        if bad > (self._most or default) * seen:
            raise DriftdError(
                f"{bad} of {seen} records were rejected (--max-rejected 1 goes on regardless); "
                f"the last was {self._last}"
            )
