"""driftd beside River on the public streams, which must be in ../shared/streams."""

import csv
from collections import deque

import numpy as np
from river import linear_model, optim, preprocessing

from driftd.testing import replay
from support import ROOT

STREAMS = ROOT.parent / "shared/streams"


def error(predictions, y, classes):
    """Over the last 90% of the rows: the mean absolute error, or the share of mistakes."""
    errors = np.abs(np.array(predictions, float) - y)[len(y) // 10 :]
    return (errors != 0 if classes else errors).mean()


def river(rows, y, classes, delay, rate):
    kind = linear_model.SoftmaxRegression if classes else linear_model.LinearRegression
    model, waiting = preprocessing.StandardScaler() | kind(optimizer=optim.SGD(rate)), deque()
    for x, label in zip(rows, y.tolist(), strict=True):
        yield model.predict_one(x)
        waiting.append((x, label))
        if len(waiting) > delay:
            model.learn_one(*waiting.popleft())


def accuracy(folder):
    print("| stream | delay | auto | reactive | River, linear | best peer | auto / best peer |")
    ratios = []
    for row in csv.DictReader((STREAMS / "baselines.tsv").read_text().splitlines(), delimiter="\t"):
        file, classes, delay = STREAMS / row["file"], row["task"] == "classification", int(row["delay"])
        table = list(csv.DictReader(file.read_text().splitlines()))
        y = np.array([record.pop(row["target"]) for record in table], float)
        options = {"target": row["target"], "task": row["task"], "time": row["time"] or None, "label_delay": delay}
        errors = [
            error([line["prediction"] for line in replay(file, model=model, **options).predictions], y, classes)
            for model in ("auto", "reactive")
        ]
        rows = [{name: float(value) for name, value in record.items() if name != row["time"]} for record in table]
        errors.append(min(error(list(river(rows, y, classes, delay, rate)), y, classes) for rate in (0.001, 0.01, 0.1)))
        ratios.append(errors[0] / float(row["baseline"]))
        cells = (file.stem, delay, *(f"{e:.4g}" for e in (*errors, float(row["baseline"]))), f"{ratios[-1]:.2f}")
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    print(f"geometric mean of the ratios: {np.exp(np.log(ratios).mean()):.3f}")
