"""Forecasters, which say what a key's label will be at later times."""

from typing import NamedTuple

from driftd.contracts.frames import Frame
from driftd.contracts.plugin import Array, Plugin

LEVELS = (0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99)
"""The quantiles that a forecaster gives. Any other is interpolated."""
KNOWN_FIELDS = 12
"""Room for the fields of ``--known``, and for the three of ``--holidays``."""


class Series(NamedTuple):
    """What is known of the rhythm of a key's labels. When its cycles change, the key's recent past is learned anew."""

    step: float
    """The usual time between labels; 0 until there have been two."""
    cycles: Array
    """A short period and a long one; 0 for none."""
    bins: Array
    """Into how many phases each may be cut. Their sum is at most the dimension ``"phases"``."""
    timed: bool
    """Whether time is in seconds on the local clock. Otherwise it counts the key's records."""


class Observation(NamedTuple):
    """One label."""

    time: float
    label: float
    known: Array
    """Its record's known fields. NaN is missing, and a category is a whole number below -2⁴⁰."""
    repeated: bool
    """True if it has been learned before, under other cycles. What the keys share should then stay as it is."""


class Question(NamedTuple):
    """The forecasts that are wanted from one record. Most arrays have a row for each horizon."""

    time: float
    due: Array
    """The time that each is for."""
    known: Array
    """The plans for those times."""
    tracks: Array
    """What the key's tracks, moved to those times, say of a typical record."""
    tracks_now: float
    features: Array
    """Some of the record's own numbers in standard units, and their changes."""
    awaited: Array
    """1 for a forecast that is kept for its label."""


class Forecaster(Plugin, Frame):
    """One model for all horizons. With several targets, each has its own. It follows one series for each key."""

    methods = ("learn", "forecast", "settle")
    tasks = ("regression",)

    def learn(self, series: Series, observation: Observation) -> None:
        """Take in a label. They come in order of time, unless that has gone back for good."""

    def forecast(self, said: Array, series: Series, question: Question) -> None:
        """Fill in a row for each horizon: the mean, the quantiles at `LEVELS`, then four numbers for `settle`.

        It is called once the key has a label, and may change the state only for a forecast that is ``awaited``.
        """

    def settle(self, memo: Array, error: float) -> None:
        """See how far a label is above the mean that was forecast. ``memo`` has been rounded to float32."""
