"""One key's model, as the loop sees it. Each frame holds the state and the scratch space of one job."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from driftd import Array, DriftFamily, Frame, Given, Scalar, Scratch, Stage, State, StepRule, kernel
from driftd_plugins.stages._ensemble import Ensemble
from driftd_plugins.stages._scaling import Scaler
from driftd_plugins.stages.tracks.clock import Clock
from driftd_plugins.stages.tracks.timeline import Requests, Timeline

# The columns of a track's wiring: its plugins, and the parts of the row that hold their state.
RULE, PROXY, FIRST_FAMILY, END_FAMILY, RULE_START, RULE_END, FAMILY_START, FAMILY_END = range(8)
WIRES = 8


class Weights(Frame):
    """The mean of the weights that a key's labels have had, by which each one is divided."""

    mean = Scalar()
    count = Scalar()

    @kernel
    def relative(self, weight: float) -> float:
        self.count = min(self.count + 1, 4096.0)
        self.mean += (weight - self.mean) / self.count
        return weight / self.mean


class Features(Frame):
    """A key's features: their scales, and their values in the current record."""

    scaler = Given.part(Scaler)
    x = Given.floats("features")
    standardised = Scratch("features")


class Labels(Frame):
    """What a key knows of its labels, and the current one."""

    last = State("targets", fill=float("nan"))
    noise = State("outputs")
    """The mix's running absolute error."""
    lowest = State("outputs")
    highest = State("outputs")
    """The range of the labels that have been believed. Unlike their scale, it never shrinks."""
    streak = State("outputs")
    last_excess = State("outputs")
    """How many labels in a row were outliers, and the error on the latest."""
    last_jump = Scalar()
    """The count of labels at the last jump in level. What was predicted before says nothing of a track."""

    scaler = Given.part(Scaler)
    y = Scratch("outputs")
    standardised = Scratch("outputs")


class Tracks(Frame):
    """Each track's θ and plugins. An array over ``mixed`` has a row for each track, then one for the mix."""

    theta = State("mixed", "outputs", "features")
    """At the time of the last label, in the user's units."""
    running_loss = State("mixed")
    """Squared errors, in standard units."""

    rules = Given.parts(StepRule)
    families = Given.parts(DriftFamily)
    wiring = Given.ints("tracks", "wires")
    mix_is_proxy = Given.number(bool)
    before_only = Given.number(bool)
    """True if that holds for every drift family."""

    scores = Scratch("mixed", "outputs")
    step_scores = Scratch("tracks", "outputs")
    losses = Scratch("mixed")
    previous = Scratch("mixed", "outputs", "features")
    before = Scratch("mixed", "outputs", "features")
    surprise = Given.floats("outputs", "features")

    def admit(self, new: NDArray[np.bool_], saved: Mapping[str, Mapping[str, Array]]) -> None:
        """A new track starts where the mix stood."""
        theta = np.nan_to_num(saved["tracks"]["theta"][:-1])
        new = np.append(new, False)  # the mix comes last
        self.theta[new] = np.tensordot(saved["ensemble"]["weights"], theta, 1)
        self.running_loss[new] = self.running_loss[-1]


class Lead(Frame):
    """What a key keeps apart for the predictions of one group of leads, other than the furthest."""

    running_loss = State("mixed")
    ensemble = Given.part(Ensemble)


class Key(Stage):
    """One model."""

    clock = Given.part(Clock)
    features = Given.part(Features)
    labels = Given.part(Labels)
    tracks = Given.part(Tracks)
    ensemble = Given.part(Ensemble)
    reactive = Given.part(Ensemble)
    """The tracks that do not anticipate, mixed on their own for comparison."""
    weights = Given.part(Weights)
    timeline = Given.part(Timeline)
    requests = Given.part(Requests)
    leads = Given.parts(Lead)

    timed = Given.number(bool)
    classify = Given.number(bool)
    raw = Given.number(bool)
    weighted = Given.number(bool)
    column = Given.ints("features")
    category = Given.ints("features")
    """Each feature's column in the batch and, unless it is a number (-1), the code that sets it."""
    numeric = Given.number(bool)
    """True if no feature is a category."""
    classes = Given.ints("classes")
    """The code of each output's class."""
