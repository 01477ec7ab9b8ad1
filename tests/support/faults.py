"""Faults put into the public streams' fields, and a field monitor run over one field."""

import numpy as np

from driftd.engine.fields import FieldRows
from driftd.pipeline.config import Config
from driftd.pipeline.partition import Partition
from driftd.settings import Settings
from support.streams import baselines, records_of

TUNED_ON = ("2cdt", "bike", "elec2", "flights", "outdoor", "turbine", "weather")
HELD_OUT = ("beijing", "chess", "ETTh1", "occupancy", "tourism", "victoria")
"""Every other stream that has features, by name. The settings of `feature-drift` were chosen without these."""
WITHIN = 1000


def fields_of(stream):
    """Each field's name, its values as driftd reads them, and whether they are categories; then the times."""
    row = next(row for row in baselines() if row["file"] == f"{stream}.csv")
    options = {name: row[name] or None for name in ("target", "task", "time", "key")}
    partition = Partition(Config(Settings.of(options | {"model": "gd", "interpret": True}), evaluate=False))
    batch = partition.reader.read(records_of(row), ())
    named = map(partition.schema.field, range(batch.values.shape[1]))
    return [(name, values, kind) for (name, kind), values in zip(named, batch.values.T, strict=True)], batch.times


def trials(values, categorical, count):
    """The fault, where it begins, and the values until `WITHIN` later. The places are evenly spaced."""
    for at in np.linspace(len(values) // 4, len(values) - WITHIN, count).astype(int).tolist():
        before, after = values[:at], values[at : at + WITHIN]
        yield "frozen", at, np.concatenate([before, np.full(WITHIN, after[0])])
        if not categorical:
            yield "times 10", at, np.concatenate([before, 10 * after])


def alarms_of(spelling="feature-drift"):
    """A function from a field's values, times and kind to the positions of its alarms."""
    (compiled,) = Config(Settings.of({"evaluator": spelling})).compiled_field_monitors.values()

    def alarms(values, times, categorical):
        rows = FieldRows(compiled, 0)
        rows.grow([categorical])
        return [row for row, _, _ in rows.run(values[:, None], times[: len(values)])]

    return alarms
