"""Joins short requests into one call of the answerer, and cuts long ones into several."""

import asyncio
import contextlib
import time
from collections.abc import Sequence
from itertools import chain

from driftd.contracts.formats import Record
from driftd.pipeline.preview import UnanswerableError
from driftd.runtime.answering import Answerer, Answers

_PIECE_SECONDS = 0.005
"""A long list is answered in pieces that take about so long, and other requests go between them."""
_FEW = 16
_STEPS_OF_A_REQUEST = 4
"""The turns of the event loop that it takes to read a short request, and to answer it."""


class Batcher:
    """Short requests that come together share a call, since most of a call's cost does not depend on its size."""

    def __init__(self, answerer: Answerer) -> None:
        self._answerer = answerer
        self._waiting: list[tuple[Sequence[Record], asyncio.Future[Answers]]] = []

    async def answer(self, records: Sequence[Record]) -> Answers:
        """As `Answerer.answer`. No request affects the answer to another."""
        if len(records) <= _FEW:
            return await self._answer_with_others(records)
        found, size = Answers([], []), _FEW
        while (done := len(found.lines)) < len(records):
            started = time.perf_counter()
            try:
                lines, written = self._answerer.answer(records[done : done + size])
            except UnanswerableError as error:
                raise UnanswerableError(done + error.position, error) from None
            found.lines.extend(lines)
            found.written.extend(written)
            size = 2 * size if time.perf_counter() - started < _PIECE_SECONDS / 2 else max(size // 2, 1)
            for _ in range(_STEPS_OF_A_REQUEST):
                await asyncio.sleep(0)
        return found

    async def _answer_with_others(self, records: Sequence[Record]) -> Answers:
        future: asyncio.Future[Answers] = asyncio.get_running_loop().create_future()
        self._waiting.append((records, future))
        if len(self._waiting) == 1:
            await asyncio.sleep(0)  # the other requests that have already come now join this one
            self._answer_waiting()
        return await future

    def _answer_waiting(self) -> None:
        waiting, self._waiting = self._waiting, []
        together, start = None, 0
        if len(waiting) > 1:
            with contextlib.suppress(Exception):  # asked one by one, the request to blame raises it again
                together = self._answerer.answer([*chain.from_iterable(records for records, _ in waiting)])
        for records, future in waiting:
            own = slice(start, start + len(records))
            start += len(records)
            try:
                answers = Answers(together.lines[own], together.written[own]) if together else None
                future.set_result(answers or self._answerer.answer(records))
            except Exception as error:
                future.set_exception(error)
