"""Forecasts for a planner: totals, known prices, and many keys. docs/forecasts.md has the method."""

import lightgbm
import numpy as np
import pandas as pd

from benchmarks.common import usage_of
from driftd.testing import replay
from support import DRIFTD
from support.streams import STREAMS

KNOWN, WEEKS, REFITS = ["price", "deal", "feat"], (1, 4, 13), 10


def forecasts_of(name, known, days):
    """The table with its labels by series and time, and for each row and horizon the mean, median and 0.9 quantile."""
    table = pd.read_csv(STREAMS / name, parse_dates=["time"])
    options = {"key": "series", "time": "time", "horizon": [f"{n}d" for n in days], "quantiles": "0.5,0.9"}
    lines = replay(STREAMS / name, known=known, **options).predictions
    made = [
        [(f["prediction"], *(f["quantiles"] or {1: None, 2: None}).values()) for f in line["forecasts"]]
        for line in lines
    ]
    return table, np.array(made, float)


def later(table, column, days):
    """For each row, a column's value in its series so many days later."""
    wanted = pd.MultiIndex.from_arrays([table.series, table.time + pd.Timedelta(days=days)])
    return table.set_index(["series", "time"])[column].reindex(wanted).to_numpy(float)


def totals(folder):
    table, made = forecasts_of("retail.csv", ["snap", "event"], range(1, 29))
    labels = np.column_stack([later(table, "y", days) for days in range(1, 29)])
    scored = ~np.isnan(labels) & (np.arange(len(table)) >= len(table) // 10)[:, None]
    (mean, _, high), labels = made[scored].T, labels[scored]
    print(f"the total is off by {mean.sum() / labels.sum() - 1:+.1%} (target: within 3%)")
    print(f"{np.mean(labels > high):.1%} of the labels lie above the 0.9 quantile (target: at most 12%)")


def retrained(table, weeks, start):
    """LightGBM under absolute loss, on the logarithm of sales over their recent mean."""
    logs = table.assign(y=np.log1p(table.y), price=np.log(table.price))
    by_series = logs.groupby("series")
    means = {
        (c, n): by_series[c].transform(lambda s, n=n: s.rolling(n, 1).mean())
        for c in ("y", "price")
        for n in (4, 13, 52)
    }
    base, planned = means["y", 13].to_numpy(), [later(logs, column, 7 * weeks) for column in KNOWN]
    codes = [table[column].astype("category").cat.codes for column in ("store", "brand")]
    past = [later(logs, "y", -7 * lag) - base for lag in (0, 1, 2, 3, 52 - weeks)]
    relative = [planned[0] - means["price", n] for n in (4, 13, 52)]
    x = np.column_stack([*codes, *planned, *relative, *past, *means.values(), logs[KNOWN], table.time.dt.dayofyear])
    target, said = later(logs, "y", 7 * weeks) - base, np.full(len(table), np.nan)
    for rows in np.array_split(np.arange(start, len(table)), REFITS):
        has_label = (table.time + pd.Timedelta(weeks=weeks) <= table.time[rows[0]]).to_numpy() & ~np.isnan(target)
        model = lightgbm.LGBMRegressor(objective="l1", n_estimators=300, learning_rate=0.05, n_jobs=1, verbose=-1)
        said[rows] = model.fit(x[has_label], target[has_label]).predict(x[rows])
    return np.expm1(said + base)


def prices(folder):
    table, made = forecasts_of("juice.csv", KNOWN, [7 * weeks for weeks in WEEKS])
    start = len(table) // 2
    for h, weeks in enumerate(WEEKS):
        labels = later(table, "y", 7 * weeks)[start:]
        own, peer = (
            np.nansum(np.abs(said[start:] - labels)) / np.nansum(labels)
            for said in (made[:, h, 1], retrained(table, weeks, start))
        )
        print(f"{weeks:2} weeks ahead, weighted absolute error: auto {own:.1%}, LightGBM {peer:.1%}", flush=True)


def horizons(folder):
    """10,000 keys for 40 days."""
    days = pd.date_range("2025-01-01", periods=40).repeat(10_000)
    sales = np.random.default_rng(0).poisson(5, len(days))
    pd.DataFrame({"t": days, "k": np.arange(len(days)) % 10_000, "y": sales}).to_csv(
        file := folder / "in.csv", index=False
    )
    command = [*DRIFTD, "replay", file, "--time", "t", "--key", "k"]
    (plain, _), (ahead, memory) = usage_of(*command), usage_of(*command, "--horizon", "1d..28d")
    print(f"{ahead / plain:.1f} times the {plain:.0f} s with no horizon (target: 6), and {memory:.2f} GB (target: 1.5)")
