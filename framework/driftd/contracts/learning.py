"""The plugins that learn: step rules, drift families and weighters.

θ is a matrix of outputs × features whose column 0 is the intercept. Methods change their first
array argument in place. Later releases may add fields to the named tuples, so read them by name.
"""

from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftd.contracts.plugin import Array, Plugin


class Example(NamedTuple):
    """One labelled record, in standard units unless the model is raw."""

    x: Array
    """The features. ``x[0]`` is 1, and a missing value is 0."""
    y: Array
    """The targets, or 1 for the record's class and 0 for the others."""
    classes: bool
    """Whether this is classification."""
    labels: float
    """How many labels this key has learned before."""
    gap: float
    """The time since the last label, in typical gaps between labels."""
    noise: float
    """The model's typical absolute error, in the units of ``y``."""
    center: Array
    scale: Array
    """Feature j is ``center[j] + scale[j] * x[j]`` in the user's units."""
    weight: float
    """How much the record counts, over the mean ``--weight`` of its key's labels. It is positive."""


class StepRule(Plugin):
    """Corrects θ from one label."""

    methods = ("prepare", "step")
    shared: ClassVar[bool] = False
    """True if `step` changes no state, so that tracks with equal rules can share `prepare`."""

    def prepare(self, example: Example) -> None:
        """Do the work that does not depend on θ. Runs once for each label, before `step`."""

    def step(self, theta: Array, scores: Array, example: Example) -> None:
        """Correct ``theta``. ``scores`` holds ``theta @ example.x`` and may be overwritten."""


class Span(NamedTuple):
    """A stretch of time: seconds since 1970 with ``--time``, otherwise the key's records."""

    start: float
    """The time of the last label learned."""
    end: float
    """The time of this record. It is before ``start`` when labels come out of order."""
    elapsed: float
    """``end - start``, cut to the furthest that a trend may be extrapolated. Extrapolate with this."""
    pace: float
    """The typical time between labels; always positive."""


class Proxy(NamedTuple):
    """The path of the model that a drift family learns from, in the user's units."""

    previous: Array
    """After its last step, at ``span.start``."""
    before: Array
    """At ``span.end``, before this label's step."""
    after: Array
    """At ``span.end``, after this label's step."""
    surprise: Array
    """``after - previous``, less what this track's families had moved: the unexplained part."""
    labels: float
    """How many labels this key has learned before."""
    center: Array
    """Typical features. ``theta[o] @ center`` is the level of output o."""
    scale: Array
    """The spread of each feature."""


class DriftFamily(Plugin):
    """Learns Φ from the path of a proxy, and moves θ from one time to another."""

    methods = ("observe", "move")
    drifts: ClassVar[bool] = True
    """False for a family that never moves θ: its tracks count as reactive."""
    before_only: ClassVar[bool] = False
    """True saves time if `observe` never reads ``previous``, ``after`` or ``surprise``, which may then be NaN."""

    def observe(self, proxy: Proxy, span: Span) -> None:
        """Learn from one step of the proxy. Afterwards, `move` starts from ``span.end``."""

    def move(self, theta: Array, span: Span) -> None:
        """Move ``theta`` from ``span.start`` to ``span.end``. Must not change the state."""


class Feedback(NamedTuple):
    """How the experts did on one label, judged by what they predicted at the time."""

    losses: Array
    """One for each expert: not negative, bounded, and about 1 for a typical error."""
    mix_loss: float
    """The loss of the mixed prediction."""
    delay: float
    """How many other labels were learned between the prediction and this label."""


class Weighter(Plugin):
    """Turns the losses of its experts into mixing weights.

    The experts are a key's tracks or, in the final mix, the first guess and the predictors.
    """

    methods = ("update",)

    def update(self, weights: Array, feedback: Feedback) -> None:
        """Update ``weights``, which start equal. The engine rescales them to sum to 1."""

    def admit(self, weights: Array, new: NDArray[np.bool_]) -> None:
        """Adjust the state after the model has gained or lost experts. It is ordinary Python, and optional.

        By now the state's ``"tracks"`` dimension has lost the dropped experts. Those that are ``new`` have
        a small weight, and a copy of the state of the kept expert that has the least weight.
        """
