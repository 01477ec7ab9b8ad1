"""Prequential figures for classes."""

from collections.abc import Mapping

import numpy as np

from driftd import Array, Metric, Scored

Sums = Mapping[str, Array]


class _Classification(Metric):
    """A metric for classes."""

    tasks = ("classification",)
    default = True
    weighted = True


def _hits(label: Array, prediction: Array) -> Array:
    return np.equal(label, prediction)[:, 0].astype(np.float64)


class Accuracy(_Classification):
    """The share of predictions that were right."""

    name = "accuracy"

    def terms(self, scored: Scored) -> Sums:
        return {"correct": _hits(scored.label, scored.prediction)}

    def figures(self, sums: Sums) -> Sums:
        return {"accuracy": sums["correct"] / sums["count"]}


class LogLoss(_Classification):
    """The mean of −ln p of the true class, with p at least the machine epsilon."""

    name = "log-loss"

    def terms(self, scored: Scored) -> Sums:
        return {"log_loss": -np.log(np.maximum(scored.likelihood[:, 0], np.finfo(np.float64).eps))}

    def figures(self, sums: Sums) -> Sums:
        return {"log_loss": sums["log_loss"] / sums["count"]}


class Kappa(_Classification):
    """Cohen's κ = (p − p₀) / (1 − p₀), where p₀ is the accuracy of guessing in the same proportions."""

    name = "kappa"
    by_class = ("labels", "predictions")

    def terms(self, scored: Scored) -> Sums:
        classes = np.arange(scored.classes)
        return {
            "correct": _hits(scored.label, scored.prediction),
            "labels": scored.label == classes,
            "predictions": scored.prediction == classes,
        }

    def figures(self, sums: Sums) -> Sums:
        chance = np.sum(sums["labels"] * sums["predictions"]) / sums["count"] ** 2
        return {"kappa": (sums["correct"] / sums["count"] - chance) / (1 - chance)}


class KappaTemporal(_Classification):
    """κ against the classifier that repeats the last label known at prediction time."""

    name = "kappa-temporal"

    def terms(self, scored: Scored) -> Sums:
        return {
            "correct": _hits(scored.label, scored.prediction),
            "persistent_correct": _hits(scored.label, scored.persistent),
        }

    def figures(self, sums: Sums) -> Sums:
        baseline = sums["persistent_correct"]
        return {"kappa_temporal": (sums["correct"] - baseline) / (sums["count"] - baseline)}
