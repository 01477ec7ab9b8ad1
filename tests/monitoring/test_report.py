import html
import json
import re
from datetime import UTC, datetime

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from driftd.monitoring import curves
from driftd.monitoring.verdict import Gains, verdict
from driftd_plugins.evaluators import probabilities
from support import driftd, linear_records, read_lines, summary_of, write_lines

FEATURE = '<img src="http://127.0.0.1:1/x" onerror="alert(1)">'


@pytest.mark.slow
def test_its_size_is_bounded(tmp_path):
    sizes = []
    for count in 0, 1, 60_000, 200_000:
        file = write_lines(tmp_path / "in.jsonl", linear_records(count, keys=50))
        driftd("replay", file, "--key", "k", "--model", "ttmp", "--report", tmp_path / "report.html")
        sizes.append((tmp_path / "report.html").stat().st_size)
    assert sizes[3] < 1.1 * sizes[2] < 10_000_000


def report_of(tmp_path, records, *options):
    file, report = write_lines(tmp_path / "in.jsonl", records), tmp_path / "report.html"
    return summary_of("replay", file, "--model", "ttmp", "--report", report, *options), report.read_text().split(
        "<script>"
    )[0]


def test_the_verdict_says_how_it_did_and_what_drifted_when(tmp_path):
    records = [
        {**r, "t": 1672531200 + 3600 * n, FEATURE: 1.5 if n >= 4500 else r["a"] * r["b"]}
        for n, r in enumerate(linear_records(5000))
    ]
    summary, page = report_of(tmp_path, records, "--time", "t")
    (drift,), gain = summary["feature_drift"], 1 - summary["metrics"]["all"]["rmse"] / np.std([r["y"] for r in records])
    opening = page[: page.index("</section>")]
    assert f"better than the mean of the labels: its root mean squared error is {gain:.0%}" in opening
    assert f"{datetime.fromtimestamp(drift['time'], UTC):%Y-%m-%d %H:%M} UTC" in opening
    assert "is stuck at 1.5" in opening and "<img" not in page
    assert figure_of(page, "Mean absolute error")["timed"]


def test_noise_is_not_praised_and_little_is_not_judged(tmp_path):
    records = [{"y": y} for y in np.random.default_rng(0).normal(size=1000).tolist()]
    page = report_of(tmp_path, records)[1]
    assert "worse than the mean of the labels" in page and "too few records to judge drift" in page
    assert "too little to judge the model" in report_of(tmp_path, records[:20])[1]


@pytest.mark.parametrize(
    ("fields", "sentence"),
    [
        (["a", "b"], "2 fields drifted:"),
        (["@prediction", "a", "@confidence"], "One field and the predictions drifted:"),
        (["@prediction.y"], "The predictions drifted:"),
    ],
)
def test_the_verdict_does_not_count_the_predictions_as_a_field(fields, sentence):
    drift = {
        "position": 9,
        "partition": None,
        "time": None,
        "category": None,
        "change": "shift",
        "before": 1,
        "after": 2,
    }
    summary = {
        "learned": 0,
        "metrics": {"all": {}},
        "alarms": {},
        "feature_drift": [drift | {"field": name} for name in fields],
    }
    assert verdict(summary, classify=False, watched=True, gains=Gains()).sentences[-1] == sentence


def figure_of(page, title):
    return json.loads(re.search(f"""aria-label="{title}"[^>]* data-figure='([^']*)'""", page)[1])


def drawn(page, title):
    """The points of the model's line."""
    (line,) = (trace for trace in figure_of(page, title)["traces"] if trace["name"] == "model")
    return np.array(line["x"]), np.array(line["y"])


@pytest.mark.parametrize(
    ("rare", "common", "options"),
    [
        ("<b>", "ok", []),
        pytest.param(1, 0, [], marks=pytest.mark.slow),
        pytest.param("z", "ok", ["--positive", "ok"], marks=pytest.mark.slow),
    ],
)
def test_the_curves_are_those_of_the_class_of_interest(tmp_path, rare, common, options):
    rng = np.random.default_rng(0)
    x = rng.normal(size=6000)
    happened = rng.random(6000) < 1 / (1 + np.exp(2 - 2 * x))
    records = [{"x": value, "y": rare if yes else common} for value, yes in zip(x, happened, strict=True)]
    out = tmp_path / "out.jsonl"
    page = report_of(tmp_path, records, "--task", "classification", "--predictions", out, *options)[1]
    wanted, start = common if options else rare, 1 + np.argmax(happened[1:] != happened[1])
    assert f"Probabilities of “{html.escape(str(wanted))}”" in page
    assert page.count(": x</b>") == 1
    y = np.array([record["y"] == wanted for record in records[start:]])
    chances = np.array([line["probabilities"].get(str(wanted), 0.0) for line in read_lines(out)[start:]])

    recall, precision = drawn(page, "Precision, by recall")
    assert np.diff(recall) @ precision[1:] == pytest.approx(average_precision_score(y, chances), abs=0.005)

    predicted, observed = drawn(page, "Observed rate, by predicted probability")
    assert len(predicted) >= 10
    assert observed == pytest.approx(predicted, abs=0.15)

    row = re.search(r"<td>0.5</td><td>(.*?)</td><td>(.*?)</td><td>(.*?)</td>", page).groups()
    flags = chances >= 0.5
    assert list(map(float, row)) == pytest.approx([y[flags].mean(), flags[y].mean(), 1000 * flags.mean()], rel=0.01)


def test_calibration_shows_probabilities_that_are_too_high():
    chances = 1 / (1 + np.exp(-np.linspace(-12.8, 12.8, 1025)[1::2]))
    counts = np.where(chances < 0.02, 1000.0, 0.0)
    predicted, observed = curves.calibration(curves.Histograms("1", counts * chances / 3, counts * (1 - chances / 3)))
    assert len(predicted) == 12
    assert predicted / observed == pytest.approx(3)


def test_the_report_reads_the_bins_as_the_metric_fills_them():
    assert curves._REACH == probabilities.REACH


def test_three_classes_have_no_curves(tmp_path):
    records = [{**r, "y": int(np.digitize(r["y"], [9, 11]))} for r in linear_records(300)]
    assert "Precision, by recall" not in report_of(tmp_path, records, "--task", "classification")[1]


@pytest.mark.slow
def test_the_verdict_and_the_table_cover_the_baseline_and_the_forecasts(tmp_path):
    records = [{**r, "old": 10 + r["a"]} for r in linear_records(600)]
    out, options = tmp_path / "out.jsonl", ["--baseline", "old", "--model", "auto", "--horizon", "1,2,3,4"]
    summary, page = report_of(tmp_path, records, "--predictions", out, *options)
    said = [(line["prediction"], r["old"], r["y"]) for line, r in zip(read_lines(out), records, strict=True)]
    prediction, old, y = np.array(said).T
    gain = 1 - np.abs(prediction - y).sum() / np.abs(old - y).sum()
    assert f"better than your baseline: its mean absolute error is {gain:.0%} lower" in page
    assert "beat the seasonal naive rule at 4 of 4 horizons" in page and page.count("At horizon") == 2
    for f in summary["forecasts"]:
        cells = [f["horizon"], f["count"], f"{f['mae']:.4g}", f"{f['seasonal_naive_mae']:.4g}"]
        cells += [f"{1 - f['mae'] / f['seasonal_naive_mae']:.1%}", f"{f['coverage']:.1%}"]
        assert "".join(f"<td>{cell}</td>" for cell in cells) in page
    assert "In the final mix" in page
    with_report = out.read_bytes()
    driftd("replay", tmp_path / "in.jsonl", "--predictions", out, *options)
    assert out.read_bytes() == with_report


def test_a_worse_model_is_called_worse_and_time_that_goes_back_is_no_axis(tmp_path):
    records = [{"t": 1672531200 + 60 * (n % 100), "y": n} for n in range(300)]
    page = report_of(tmp_path, records, "--time", "t", "--model", "gd", "--evaluator", "-feature-drift")[1]
    assert "worse than the naive rule" in page and "not watched for drift" in page
    assert "The axis is the number of records read" in page


def test_the_verdict_is_against_the_last_cycle_where_that_is_the_best_rule(tmp_path):
    rng = np.random.default_rng(0)
    labels = np.resize(rng.normal(0, 10, 24), 900) + rng.normal(0, 0.1, 900)
    records = [{"t": 1767225600 + 3600 * n, "y": y} for n, y in enumerate(labels.tolist())]
    file, page = write_lines(tmp_path / "in.jsonl", records), tmp_path / "report.html"
    driftd("replay", file, "--time", "t", "--model", "ttmp", "--report", page)
    assert "The model is worse than repeating the last cycle" in page.read_text()
