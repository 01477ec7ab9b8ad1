"""Whether a challenger is better than the main model, on the same labels and by more than noise.

Errors in a stream come in runs, so single labels would overstate the evidence. The test is on the means of long blocks
of labels, whose length doubles as those add up.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from driftd.contracts.plugin import Array
from driftd.pipeline.partition import Partition
from driftd.pipeline.trainer import Results
from driftd.records.batch import Batch

_BLOCKS, _FIRST_LENGTH = 16, 32
"""There are from so many blocks to twice as many."""
_SURE = 3.0
"""In standard errors. With 16 independent blocks, chance passes it once in a hundred times."""
_RAREST = 1e-6


class Comparison(msgspec.Struct):
    """The summed losses of the main model and the challenger, by block."""

    against: str
    """The challenger that is the main model, if one is."""
    count: int = 0
    length: int = _FIRST_LENGTH
    blocks: list[list[float]] = []

    def add(self, pairs: Sequence[tuple[float, float]]) -> None:
        for main, own in pairs:
            if self.count == 2 * _BLOCKS * self.length:
                self.blocks, self.length = (
                    np.reshape(self.blocks, (_BLOCKS, 2, 2)).sum(axis=1).tolist(),
                    2 * self.length,
                )
            if self.count % self.length == 0:
                self.blocks.append([0.0, 0.0])
            self.blocks[-1][0] += main
            self.blocks[-1][1] += own
            self.count += 1

    def noise(self) -> float:
        """The standard error of the difference between the two sums."""
        whole = np.reshape(self.blocks[: self.count // self.length], (-1, 2))
        if len(whole) < _BLOCKS:
            return np.inf
        return float(np.std(whole[:, 0] - whole[:, 1], ddof=1) * np.sqrt(self.count / self.length))


def losses(partition: Partition, batch: Batch, results: Results) -> Iterator[tuple[tuple[Any, ...], float]]:
    """The absolute error or the log loss of each scored label, with what tells that label from the others."""
    if not (scored := results.scored):
        return
    found: Array = np.abs(scored.prediction - scored.label).mean(axis=1)
    labels = scored.label[:, 0].tolist()
    if scored.classes:
        found = -np.log(np.fmax(scored.likelihood[:, 0], _RAREST))
        labels = [partition.schema.classes[int(code)] for code in labels]
    found *= 1.0 if scored.weight is None else scored.weight[:, 0]
    records = (batch.accepted[row] for row in results.outputs.rows[results.scored_operations].tolist())
    keys = (partition.main.engine.names[slot] for slot in results.scored_slots.tolist())
    yield from zip(zip(records, keys, labels, strict=True), found.tolist(), strict=True)


def paired(
    main: Sequence[tuple[tuple[Any, ...], float]], own: Sequence[tuple[tuple[Any, ...], float]]
) -> list[tuple[float, float]]:
    """A challenger that has joined late lacks the oldest labels, so they are matched from the end."""
    waiting = defaultdict(list)
    for label, loss in own:
        waiting[label].append(loss)
    return [(loss, waiting[label].pop()) for label, loss in reversed(main) if waiting[label]][::-1]


def verdict(comparisons: Sequence[Comparison]) -> dict[str, Any]:
    """Partitions meet the same world, so their noise is taken to add up in full."""
    count, noise = sum(own.count for own in comparisons), sum(own.noise() for own in comparisons if own.count)
    main, loss = np.sum([[0.0, 0.0], *(block for own in comparisons for block in own.blocks)], axis=0).tolist()
    is_judged = main > 0 and noise < np.inf
    word = "better" if main - loss > _SURE * noise else "worse" if loss - main > _SURE * noise else "no different"
    return {
        "labels": count,
        "loss": loss / count if count else None,
        "main_loss": main / count if count else None,
        "gain": 1 - loss / main if main else None,
        "margin": _SURE * noise / main if is_judged else None,
        "verdict": word if is_judged else "too few labels",
    }
