"""The plugins that judge: metrics, monitors, field monitors and validators."""

import math
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftd.contracts.plugin import Array, Plugin


class Evaluator(Plugin):
    """The base of `Metric`, `Monitor`, `FieldMonitor` and `Validator`."""

    default: ClassVar[bool] = False
    """True if it runs when the user names no evaluator."""


class Scored(NamedTuple):
    """Labels beside what was predicted for them, one row each and one column for each target.

    A class is a number that stands for its label. NaN means that there was nothing to say.
    """

    label: Array
    prediction: Array
    lower: Array
    upper: Array
    reactive: Array
    """The prediction of the model's no-drift tracks alone."""
    persistent: Array
    """The key's last label known at prediction time."""
    likelihood: Array
    """The probability that was given to the true class."""
    memo: Array
    """What this metric's `Metric.remember` returned for the record, as one column."""
    classes: int
    """How many classes have been seen; 0 for regression."""
    guess: Array | None = None
    """The first guess, which is the mix of the tracks; None if the model has no predictors."""
    baseline: Array | None = None
    """With ``--baseline``: its number, or the probability that it gave to the true class."""
    weight: Array | None = None
    """With ``--weight``: each record's weight, as one column."""
    positive: Array | None = None
    """For classes, as one column: 1 for the class of interest, 0 for the other, and NaN until both have come.

    Where no class of interest is named, it is 3 for the class that sorts last, and 2 for the other.
    A third class has -1.
    """
    quantiles: Array | None = None
    levels: tuple[float, ...] = ()
    """With ``--quantiles``: those that were predicted, along a third axis, and their levels."""


class Bins(NamedTuple):
    """A term that is a long vector, with 1 in one place for each row and 0 in the others."""

    places: Array
    """A whole number below ``size`` for each row, or NaN for none."""
    size: int


class Metric(Evaluator):
    """Figures made from sums, so that they add up over windows, partitions and workers.

    It sees whole batches, so it is ordinary NumPy and never slows the compiled loop.
    """

    weighted: ClassVar[bool] = False
    """True if ``--weight`` multiplies its terms. ``sums["count"]`` is then the sum of the weights."""
    judges_forecasts: ClassVar[bool] = False
    """True if it also judges each horizon."""
    by_class: ClassVar[tuple[str, ...]] = ()
    """The terms that have a place for each class. Each partition has its own order, so their sums are lined up."""

    def terms(self, scored: Scored) -> Mapping[str, Array | Bins]:
        """Name the terms to be summed: each a number, or a vector, for every row. NaN adds nothing.

        A vector may get longer over time, as one with a place for each class does.
        """
        raise NotImplementedError

    def figures(self, sums: Mapping[str, Array]) -> Mapping[str, float | Array]:
        """Name the figures. ``sums["count"]`` counts the labels; NaN or infinity is undefined."""
        raise NotImplementedError

    def reads(self) -> str | None:
        """A field to keep from the model, with all nested under it, for `remember` to see."""
        return None

    def remember(self, record: Mapping[str, object]) -> float:
        """One number to carry from a flattened record to the scoring of its label."""
        raise NotImplementedError


class Outcome(NamedTuple):
    """One label of one key, beside what was predicted for it."""

    label: Array
    prediction: Array
    lower: Array
    upper: Array
    loss: float
    """The mean absolute error or, for classes, 1 for a mistake and 0 otherwise."""
    delay: float
    """How many of the key's labels were learned while this one was awaited."""


class Monitor(Evaluator):
    """Follows each key inside the learning loop, with state of its own, and may raise alarms."""

    methods = ("bound", "observe")
    alarms: ClassVar[bool] = True
    """False if it never raises one, so that it gets no counter."""

    def bound(self, lower: Array, upper: Array, prediction: Array) -> None:
        """Fill in an interval around a prediction. Must not change the state."""

    def observe(self, outcome: Outcome) -> bool:
        """See one label. True raises an alarm."""
        return False


class Reading(NamedTuple):
    """One field of one record."""

    value: float
    """NaN if it is missing, and a whole number that stands for a category."""
    time: float
    """The partition's clock in seconds since 1970; NaN without ``--time``."""
    categorical: bool


class Change(NamedTuple):
    """What has happened to a field."""

    kind: str
    """A word such as ``"shift"``, which also says what the two numbers measure."""
    before: float
    after: float
    category: float = math.nan
    """The `Reading.value` of the category that the numbers are about, if there is one."""


class FieldMonitor(Evaluator):
    """Follows each feature, and the predictions, with state of its own for each. It needs no label.

    The keys of a partition are seen together, and a field is followed from its first value on.
    """

    methods = ("see",)

    def see(self, reading: Reading) -> bool:
        """Take in one reading. True says that the field has drifted."""
        return False

    def change(self) -> Change:
        """Say what has drifted, right after `see` has returned True. It is ordinary Python, and only reads."""
        raise NotImplementedError

    def score(self) -> float:
        """How unusual the field is now, where 1 is enough for an alarm. It is ordinary Python, and only reads."""
        return 0.0


class Validator(Evaluator):
    """Trains copies of the model on parts of the stream, and has the metrics score each copy."""

    def copies(self) -> int:
        """How many copies of the model to train."""
        return 1

    def plan(self, ordinals: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """For each record and copy: how many times it is learned, and whether it is scored.

        ``ordinals`` number the partition's accepted records from 0, and alone decide the result.
        """
        raise NotImplementedError

    def window(self) -> int | None:
        """Report on only this many of the latest scored labels."""
        return None

    def test_file(self) -> tuple[str, int] | None:
        """A file of labelled records to score the copies on, and after how many records each time."""
        return None
