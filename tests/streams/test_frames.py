"""DataFrames, and files as reports write them."""

import csv
import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import driftd
from driftd.testing import replay
from support import driftd as command
from support import linear_records, predicted, read_lines
from support.guides import follow

TABLE = pd.DataFrame(linear_records(200)).assign(date=pd.date_range("2025-01-01", periods=200))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table], ids=["pandas", "polars", "arrow"])
def test_a_backtest_equals_the_command(tmp_path, convert):
    TABLE.to_parquet(tmp_path / "in.parquet")
    options = ["--time", "date", "--horizon", "1d..3d", "--model", "ttmp"]
    command("replay", tmp_path / "in.parquet", *options, "--predictions", tmp_path / "out")
    frame, lines = convert(TABLE), read_lines(tmp_path / "out")
    result = driftd.replay(frame, time="date", horizon="1d..3d", model="ttmp")
    assert {type(table) for table in (result.predictions, result.forecasts, result.summary)} == {type(frame)}
    assert np.asarray(result.predictions["prediction"])[1:].tolist() == [line["prediction"] for line in lines[1:]]
    assert np.asarray(result.forecasts["prediction"]).tolist() == [f["prediction"] for f in lines[-1]["forecasts"]]
    assert "<iframe sandbox" in result._repr_html_()


def test_predict_learn_takes_names_and_dates_from_a_frame():
    learner = driftd.Learner(model="ttmp", time="date")
    found = learner.predict_learn(TABLE[["a", "b"]], TABLE.y, times=TABLE.date)
    assert found[1:] == pytest.approx(predicted(replay(TABLE, model="ttmp", time="date"))[1:])
    assert learner.predict_one({"a": 1, "b": 0, "date": "2025-07-20"}) == pytest.approx(12, abs=0.5)


def test_the_guide_forecasts_from_a_frame(tmp_path):
    printed = follow("use-a-dataframe.md", tmp_path)[0]
    rows = list(csv.DictReader(io.StringIO(printed[printed.index("key,") :])))
    assert [float(row["prediction"]) for row in rows] == pytest.approx([100, 100, 160, 160, 100, 100, 100], rel=0.1)


@pytest.mark.parametrize(
    "spell",
    [
        lambda n: f"{100 * n}%",
        lambda n: f"${n:,}".replace("$-", "-$"),
        lambda n: f"({-n})" if n < 0 else n,
        lambda n: f"{-n}-" if n < 0 else n,
        lambda n: f"{n / 1000}K",
    ],
    ids=["percent", "dollars", "brackets", "trailing minus", "thousands"],
)
def test_numbers_as_reports_write_them(tmp_path, spell):
    clean = TABLE[["a", "y"]].assign(a=(1000 * TABLE.a).astype(int))
    clean.assign(a=clean.a.map(spell)).to_csv(tmp_path / "in.csv", index=False)
    assert replay(tmp_path / "in.csv", model="ttmp").predictions == replay(clean, model="ttmp").predictions


def test_a_json_array_and_an_index_of_pandas_change_nothing(tmp_path):
    records = linear_records(200)
    (tmp_path / "in.json").write_text(json.dumps(records, indent=2))
    pd.DataFrame(records, index=np.arange(200) ** 2).to_parquet(tmp_path / "in.parquet")
    for name in "in.json", "in.parquet":
        assert replay(tmp_path / name, model="ttmp").predictions == replay(records, model="ttmp").predictions


def test_letter_case_makes_no_new_category():
    records = [r | {"c": ("red", "blue")[r["b"] > 0]} for r in linear_records(200)]
    mixed = [r | {"c": r["c"].upper()} if n % 3 == 2 else r for n, r in enumerate(records)]
    assert replay(mixed, model="ttmp").predictions == replay(records, model="ttmp").predictions


@pytest.mark.parametrize(
    ("times", "options", "due"),
    [
        ({"t": [1961, 1962]}, {"time": "t"}, "1963-01-01"),
        ({"t": ["2017-09-14Z", "2017-09-15Z"]}, {"time": "t"}, "2018-09-15"),
        ({"year": [2024, 2024], "week": [9, 10]}, {"time": "year,week", "time_format": "%G %V"}, "2025-03-04"),
    ],
)
def test_years_and_weeks_are_dates(times, options, due):
    result = driftd.replay(pd.DataFrame(times | {"y": [1, 2]}), model="ttmp", horizon="1y", **options)
    assert result.forecasts["time"][0][:10] == due


def test_slips_are_named(caplog):
    rows = [r | {"t": n // 4, "shop": f"s{n % 4}", "refund": r["y"]} for n, r in enumerate(linear_records(400))]
    replay(rows, time="t", model="ttmp")
    assert caplog.text.count("--key shop") == caplog.text.count("--ignore refund") == 1
