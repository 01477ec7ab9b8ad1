from collections import defaultdict
from functools import partial

import numpy as np
from river import linear_model, preprocessing

from benchmarks.common import KEYS, MODELS, NAMES, arrays, medians, seconds, show
from driftd import Learner
from support import driftd
from support.sizes import key_bytes


def river():
    return preprocessing.StandardScaler() | linear_model.LinearRegression()


def one_by_one(make, count, keys=1):
    """Records per second of predict_one plus learn_one, once every key has its model."""
    x, y, k = (array.tolist() for array in arrays(count, keys))
    rows, models = [dict(zip(NAMES, row, strict=True)) for row in x], defaultdict(make)

    def run():
        for row, label, key in zip(rows, y, k, strict=True):
            model = models[key]
            model.predict_one(row)
            model.learn_one(row, label)

    run()
    return lambda: count / seconds(run)


def at_once(count, keys=1, features=10, **options):
    x, y, k = arrays(count, keys, features)
    learner = Learner(key="k" if keys > 1 else None, **options)
    run = partial(learner.predict_learn, x, y, keys=k if keys > 1 else None)
    run()
    return lambda: count / seconds(run)


def batch(folder):
    for keys in KEYS:
        counts = {"auto": 200_000, "light": 300_000, "ttmp": 2_000_000}
        ours = {model: at_once(count, keys, model=model) for model, count in counts.items()}
        rates = medians({"river": one_by_one(river, 60_000, keys), **ours})
        show(f"{keys} keys", rates)


def single(folder):
    makers = {"river": river, **{model: partial(Learner, model=model) for model in MODELS}}
    rates = medians({name: one_by_one(make, 30_000) for name, make in makers.items()})
    show("1 key", rates)


def plugin(folder):
    driftd("plugins", "new", "drift-family", "mine", "--directory", folder)
    options = {"model": "amgd", "plugin": str(folder / "driftd_mine.py")}
    show(
        "amgd", medians({drift: at_once(1_000_000, drift=drift, **options) for drift in ("trend", "mine")}, 7), "trend"
    )


def delay(folder):
    """Labels that never fall due, so that each new record pushes the oldest out of a full queue."""
    for size in 1000, 10_000, 100_000:
        run = at_once(200_000, model="ttmp", label_delay=10**9, max_waiting=size)
        print(f"a full queue of {size:,} labels: {medians({'': run}, 3)['']:,.0f} records/s", flush=True)


def size(folder):
    for model in MODELS:
        plain, timed, classes = (
            key_bytes(10, model=model, **options) / 1000 for options in ({}, {"time": "t"}, {"time": "t", "classes": 2})
        )
        print(f"{model}: {plain:.1f} KB a key, {timed:.1f} with --time, {classes:.1f} with two classes too")
    print("the target for auto with --time is at most 24 KB")


def wide(folder):
    for features in 250, 500, 1000:
        rate = medians({"": at_once(5000, features=features)}, 3)[""]
        print(f"{features} features: {rate:,.0f} records/s, {key_bytes(features) / 1000:,.0f} KB a key")
    for classes in 50, 100:
        y = np.random.default_rng(0).integers(classes, size=5000)
        run = partial(Learner(task="classification").predict_learn, arrays(5000)[0] + arrays(classes)[0][y], y)
        rate = medians({"": lambda run=run: 5000 / seconds(run)}, 3)[""]
        print(f"{classes} classes: {rate:,.0f} records/s, {key_bytes(10, classes) / 1000:,.0f} KB a key")
