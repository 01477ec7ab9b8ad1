"""The commands of docs/guides/forecast-a-series.md."""

import csv
import json
import math
from datetime import date, timedelta

import numpy as np
import pytest
from matplotlib.image import imread

from support.guides import follow

WEEK = [0.8, 0.85, 0.9, 1.0, 1.3, 1.5, 0.6]
JANUARY = [date(2026, 1, 1) + timedelta(days=n) for n in range(31)]


def usual_sales(size, day):
    """What the guide's script draws around, on a day with no promotion."""
    n = (day - date(2023, 1, 1)).days
    return size * (1 + n / 3000) * WEEK[day.weekday()] * (1 + 0.15 * math.cos(2 * math.pi * n / 365.25))


@pytest.mark.slow
def test_the_guide_goes_from_daily_sales_to_a_plot_of_next_month(tmp_path):
    printed = follow("forecast-a-series.md", tmp_path)
    coverages, misses = [], []
    header, _, *horizons = (line.split() for line in printed[1].splitlines()[-33:])
    for row in (dict(zip(header, cells, strict=True)) for cells in horizons):
        assert float(row["mae"]) < float(row["seasonal_naive_mae"])
        coverages.append(float(row["coverage"]))
    for shop, size in zip(json.loads((tmp_path / "forecast.json").read_text())["keys"], (200, 80), strict=True):
        assert [made["time"][:10] for made in shop["forecasts"]] == list(map(str, JANUARY))
        truth = np.array([usual_sales(size, day) for day in JANUARY])
        misses.append(np.abs([made["prediction"] for made in shop["forecasts"]] / truth - 1).mean())
    assert imread(tmp_path / "forecast.png").std() > 0.05
    *days, total = (row for row in csv.DictReader(printed[-2].splitlines()) if row["key"] == "north")
    truth = [usual_sales(200, day) * (1.3 if day.day in (2, 3) else 1) for day in JANUARY[:7]]
    assert [float(day["prediction"]) for day in days] == pytest.approx(truth, rel=0.1)
    assert sum(truth) < float(total["0.95"]) < sum(float(day["0.95"]) for day in days)
    assert printed[-1].splitlines()[-1].split()[:3] == ["south", "31d", "2026-02-01T00:00:00Z"]
    assert min(coverages) > 0.86 and max(coverages) < 0.94
    assert max(misses) < 0.05
