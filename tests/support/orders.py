"""Single orders, and what pandas makes of them."""

import numpy as np
import pandas as pd


def orders(count=3000, days=6, start="2026-03-26T00:20Z", seed=0):
    """The clocks of Berlin change on 29 March. No order is more than four minutes out of order."""
    rng = np.random.default_rng(seed)
    seconds = np.sort(rng.uniform(0, 86400 * days, count)).round()
    zones, amounts = rng.choice(["east", "north", "west"], count, p=[0.7, 0.28, 0.02]), rng.integers(1, 50, count)
    times = pd.Timestamp(start) + pd.to_timedelta(seconds, "s")
    order = np.argsort(seconds + rng.uniform(0, 240, count))
    return [{"ts": times[i].isoformat(), "zone": str(zones[i]), "amount": int(amounts[i])} for i in order]


def resampled(events, rule, how, zone="UTC"):
    """By zone and the start of the window in seconds. Only windows from a zone's first order to its last."""
    frame = (
        pd.DataFrame(events)
        .assign(ts=lambda f: pd.to_datetime(f.ts).dt.tz_convert(zone))
        .sort_values("ts", kind="stable")
    )
    groups = frame.set_index("ts").groupby("zone").amount.resample(rule, label="left", closed="left")
    found = groups.quantile(0.95) if how == "p95" else groups.agg(how)
    return {(key, time.timestamp()): None if np.isnan(value) else value for (key, time), value in found.items()}


def labels_of(lines):
    return {(line["key"], pd.Timestamp(line["time"]).timestamp()): line["label"] for line in lines}
