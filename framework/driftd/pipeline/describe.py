"""What a key has learned, in the user's names and units."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from driftd.contracts.plugin import Array
from driftd.pipeline.trainer import Trainer
from driftd.records.values import as_text


class Description(NamedTuple):
    """One key, for `driftd inspect`, the report and the metrics."""

    labels: int
    outputs: list[str]
    """Targets or classes."""
    features: list[str]
    parameters: Array
    """The weighted mean of the tracks' θ at the last label: outputs × features."""
    drift: Array
    """The change in those that the tracks expect over the next ``pace``."""
    scales: Array
    """How much each feature varies; 1 for the intercept and for categories."""
    pace: float
    speed: float
    """The length of ``drift`` in standard units."""
    weights: Array
    final_mix: dict[str, float]
    """The weights of the first guess and of each predictor, by its id; empty if the model has no predictor."""
    error: float
    """The recent mean absolute error or, for classes, Brier score."""
    cycles: list[float]
    """Those by which the key looks back."""


def describe(trainer: Trainer, name: str) -> Description:
    """Describe the key called ``name``."""
    found, schema, settings = trainer.engine.describe(name), trainer.schema, trainer.config.settings
    used = np.array([True, *map(schema.is_used, found["features"])])
    names = compress(map(schema.name, found["features"]), used[1:])
    classes = [as_text(schema.classes[code]) for code in found["classes"]]
    return Description(
        outputs=classes if settings.classify else list(settings.target),
        features=["(intercept)", *(field if value is None else f"{field}={value}" for field, value in names)],
        **{subject: found[subject][..., used] for subject in ("parameters", "drift", "scales")},
        **{subject: found[subject] for subject in ("labels", "pace", "speed", "weights", "error")},
        final_mix=found.get("final mix", {}),
        cycles=found.get("cycles", []),
    )


def weights_by_family(trainer: Trainer, weights: Array) -> dict[str, float]:
    """The total weight of each drift family. A track with several families shares its weight evenly among them."""
    found: dict[str, float] = {}
    for track, weight in zip(trainer.config.model.tracks, weights.tolist(), strict=True):
        names = track.family_name.split("+")
        for name in names:
            found[name] = found.get(name, 0.0) + weight / len(names)
    return found
