"""What the page says of each key: the sums of its errors, and its latest labels and predictions."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftd.contracts.evaluation import Scored
from driftd.contracts.plugin import Array
from driftd.monitoring.charts import rounded

MOST_KEYS = 10_000
"""Those that come later are left out."""
_MOST_POINTS, _MOST_OF_A_KEY = 50_000, 1000
_FEWEST_COMPARED = 100
_COUNT, _ERROR, _COMPARED, _NAIVE, _SQUARED, _FIRST, _SUM, _SQUARES = range(8)


class Keys:
    """Each key's error sums and recent points, for the report. With several targets, it follows the first."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self._sums = np.zeros((MOST_KEYS, 8))
        self._points, self._held = [np.zeros((0, 6))], 0
        """Rows of a key's number, the time, the label, the prediction and the interval."""

    def add(self, names: Sequence[str], slots: NDArray[np.int64], times: Array, scored: Scored) -> None:
        """For classes, the label is 1 and the prediction the chance that it was given."""
        distinct, places = np.unique(slots, return_inverse=True)
        numbers = np.array([self._number(names[slot]) for slot in distinct.tolist()])[places]
        label, prediction, naive = scored.label[:, 0], scored.prediction[:, 0], scored.persistent[:, 0]
        error, naive_error = np.abs(prediction - label), np.abs(naive - label)
        if scored.classes:
            error, naive_error = np.sign(error), np.sign(naive_error)
            label, prediction = np.ones(len(label)), scored.likelihood[:, 0]
        kept = numbers >= 0
        is_new = kept & (self._sums[numbers, _COUNT] == 0)
        self._sums[numbers[is_new], _FIRST] = label[is_new]
        shifted = label - self._sums[numbers, _FIRST]  # or a large level would swamp the spread
        terms = {_COUNT: np.ones(len(label)), _ERROR: error, _SQUARED: error**2, _SUM: shifted, _SQUARES: shifted**2}
        terms |= {_COMPARED: error * ~np.isnan(naive_error), _NAIVE: np.nan_to_num(naive_error)}
        for column, values in terms.items():
            self._sums[: len(self.numbers), column] += np.bincount(numbers[kept], values[kept], len(self.numbers))
        columns = (numbers, times, label, prediction, scored.lower[:, 0], scored.upper[:, 0])
        self._points.append(np.column_stack(columns)[kept])
        self._held += len(numbers) + 16
        if self._held > 2 * _MOST_POINTS:
            self._trim()

    def _number(self, name: str) -> int:
        if len(self.numbers) < MOST_KEYS:
            return self.numbers.setdefault(name, len(self.numbers))
        return self.numbers.get(name, -1)

    def _trim(self) -> Array:
        """Keep each key's share of the points, and put them in order of key."""
        points = np.concatenate(self._points)
        points = points[np.argsort(points[:, 0].astype(np.int16), kind="stable")]
        from_end = np.searchsorted(points[:, 0], points[:, 0], "right") - np.arange(len(points))
        self._points, self._held = (
            [points[from_end <= min(_MOST_POINTS // (len(self.numbers) or 1), _MOST_OF_A_KEY)]],
            0,
        )
        return self._points[0]

    def _variations(self) -> Array:
        sums = self._sums[: len(self.numbers)]
        return np.maximum(sums[:, _SQUARES] - sums[:, _SUM] ** 2 / sums[:, _COUNT], 0.0)

    def gain_over_means(self) -> float | None:
        """1 less the root mean squared error over that of each key's mean, as it is known in hindsight."""
        counts = self._sums[: len(self.numbers), _COUNT]
        variation = (self._variations() * counts / np.maximum(counts - 1, 1)).sum()
        squared = self._sums[: len(self.numbers), _SQUARED][counts > 1].sum()
        return float(1 - np.sqrt(squared / variation)) if variation else None

    def gains_over_cycles(self, periods: Iterable[float]) -> Iterator[float]:
        """1 less the error over that of repeating the key's label of a period before, on the labels that are held."""
        numbers, times, labels, predictions, *_ = self._trim().T
        places = list(zip(numbers.tolist(), times.tolist(), strict=True))
        held = dict(zip(places, labels.tolist(), strict=True))
        for period in periods:
            before = np.array([held.get((number, time - period), np.nan) for number, time in places])
            is_known = ~np.isnan(before)
            error, naive = (np.abs(said - labels)[is_known].sum() for said in (predictions, before))
            if naive and is_known.sum() >= _FEWEST_COMPARED:
                yield float(1 - error / naive)

    def described(self, timed: bool) -> list[dict[str, Any]]:
        """For the page's script."""
        sums, points = self._sums[: len(self.numbers)], self._trim()
        with np.errstate(divide="ignore", invalid="ignore"):
            errors, relative = sums[:, _ERROR] / sums[:, _COUNT], sums[:, _COMPARED] / sums[:, _NAIVE]
            figures = np.column_stack([errors, errors / np.sqrt(self._variations() / sums[:, _COUNT]), relative])
        described, ends = [], np.searchsorted(points[:, 0], np.arange(len(self.numbers) + 1))
        for name, n in self.numbers.items():
            _, times, *columns = points[ends[n] : ends[n + 1]].T
            count = int(sums[n, _COUNT])
            places = rounded(times, 11) if timed else list(range(count - len(times) + 1, count + 1))
            course = [places, *(rounded(column, 5) for column in columns)]
            described.append({"name": name, "figures": [count, *rounded(figures[n], 4)], "course": course})
        return described
