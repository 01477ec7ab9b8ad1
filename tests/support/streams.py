"""The public streams, and how an error on one is measured."""

import csv

import numpy as np

from driftd.testing import replay
from support import ROOT

STREAMS = ROOT.parent / "shared/streams"


def baselines():
    """One row for each stream and label delay, with the best peer's error."""
    return list(csv.DictReader((STREAMS / "baselines.tsv").read_text().splitlines(), delimiter="\t"))


def records_of(row):
    return list(csv.DictReader((STREAMS / row["file"]).read_text().splitlines()))


def error(lines, row):
    """Over the last 90% of the rows: the mean absolute error of the median, the share of mistakes, or the log loss."""
    labels = [record[row["target"]] for record in records_of(row)]
    lines, labels = lines[len(labels) // 10 :], labels[len(labels) // 10 :]
    if row["metric"] == "log-loss":
        chances = [line.get("probabilities", {}).get(label, 0) for line, label in zip(lines, labels, strict=True)]
        return -np.log(np.clip(chances, 1e-6, 1)).mean()
    said = [line["quantiles"]["0.5"] if line.get("quantiles") else line["prediction"] for line in lines]
    misses = np.array(said, float) - np.array(labels, float)
    return (np.abs(misses) if row["metric"] == "mae" else misses != 0).mean()


def error_of(model, row):
    options = {name: row[name] or None for name in ("target", "task", "time", "key")}
    options["quantiles"] = "0.5" if row["metric"] == "mae" else ()
    return error(replay(STREAMS / row["file"], model=model, label_delay=row["delay"], **options).predictions, row)
