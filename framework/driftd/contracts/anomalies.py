"""Detectors, which say how strange a label is."""

from typing import ClassVar, NamedTuple

from driftd.contracts.plugin import Plugin


class Sample(NamedTuple):
    """One label of one key and target."""

    label: float
    expected: float
    scale: float
    """The usual size of the key's errors; 0 if it has had none."""
    labels: float
    """How many came before."""


class Detector(Plugin):
    """It follows each key with state of its own. A label's score is the highest of any detector."""

    methods = ("score", "learn")
    tasks = ("regression",)
    default: ClassVar[bool] = False
    """True if it runs when the user names no detector."""
    reason: ClassVar[str] = "it is unusual"
    """Ends the sentence of an alert."""

    def score(self, sample: Sample) -> float:
        """0 for the ordinary, and 1 or more for what deserves a flag. It must not change the state."""
        return 0.0

    def learn(self, sample: Sample) -> None:
        """Take in a label that has just been scored."""
