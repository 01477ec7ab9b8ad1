"""Impressions, of which only the clicks are sent as labels."""

import numpy as np

START = 1_700_000_000
CLICKS = {"task": "classification", "id": "id", "time": "t", "label_default": 0, "label_timeout": "2m"}


def impressions(count, rate=0.1, seed=0, start=START, first_id=0):
    """Ten a second, each clicked within a minute if at all."""
    rng = np.random.default_rng(seed)
    times, ids = (start + np.arange(count) / 10).tolist(), range(first_id, first_id + count)
    events = [(t, {"id": id_, "t": t, "x": round(rng.normal(), 2)}) for t, id_ in zip(times, ids, strict=True)]
    events += [(t + rng.uniform(1, 60), {"id": row["id"], "y": 1}) for t, row in events if rng.random() < rate]
    return [row for _, row in sorted(events, key=lambda event: event[0])]


def chance_of_a_click(result):
    return np.mean([line["probabilities"]["1"] for line in result.predictions[-3000:]])
