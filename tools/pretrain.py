"""Makes the weights that the forecaster `pretrained` starts from. Run it as `make weights`.

Synthetic series go through driftd's own pipeline, with a forecaster that keeps its inputs and learns nothing.
The net is then trained on those with NumPy. Another processor or BLAS may round the weights differently.
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from synthetic_series import DAY, WEEK, YEAR, log_uniform, series

from driftd import LEVELS
from driftd.pipeline.config import Config
from driftd.pipeline.partition import Partition
from driftd.records.batch import Batch
from driftd.settings import Settings
from driftd_plugins.forecasters._inputs import PRETRAINED
from driftd_plugins.forecasters.pretrained import HIDDEN, MEAN_REACH, MEAN_WEIGHT, OUTPUTS, WEIGHTS_FILE

KINDS = [
    (600, 3000, 1008),
    (1800, 3000, 672),
    *[(3600, 2500, 336)] * 3,
    (3600, 500, 48),
    *[(DAY, 1000, 90)] * 2,
    (DAY, 3000, 90),
    (DAY, 120, 28),
    (WEEK, 300, 26),
    (YEAR / 12, 160, 18),
    (YEAR / 4, 90, 8),
]
"""The step, the length and the longest horizon of each kind of series."""
RUNS, RECORDS, SAMPLES = 8 * len(KINDS), 40_000, 36_000
"""Each run has so many records, of as many series as that makes, and gives so many samples."""
STEPS, BATCH, RATE = 120_000, 512, 2e-3


def samples_of(seed):
    rng = np.random.default_rng(seed)
    step, length, longest = KINDS[seed % len(KINDS)]
    leads = {1, *(round(log_uniform(rng, 1.5, longest)) for _ in range(3))}
    leads |= {cycle / step for cycle in (DAY, WEEK) if 1 < cycle / step <= longest and rng.random() < 0.5}
    keys, is_timed = RECORDS // length, step != 3600 or rng.random() < 0.8
    settings = {
        "model": "light",
        "key": "key",
        "time": "time" if is_timed else None,
        "horizon": [f"{lead * step:.0f}s" if is_timed else round(lead) for lead in sorted(leads)],
        "forecaster": f"pretrained:rate=0,memory={8 * RECORDS}",
    }
    times = rng.integers(20_000) * DAY + step * np.arange(length)
    labels = np.column_stack([series(rng, times, step) for _ in range(keys)])
    rows, columns = np.nonzero(~np.isnan(labels if is_timed else (labels := np.nan_to_num(labels))))
    partition = Partition(Config(Settings.of(settings), evaluate=False))
    stamps = times[rows] if is_timed else np.full(len(rows), np.nan)
    partition.process(Batch(np.zeros((len(rows), 0)), labels[rows, columns, None], stamps, list(map(str, columns))))
    state = next(own for plugin, own in partition.main.engine.plugin_state("0") if "samples" in own)
    slots = rng.permutation(state["settled"][: int(state["outcomes"])].astype(int))[:SAMPLES]
    return state["samples"][slots, :PRETRAINED].astype(np.float16), state["notes"][slots, 0].astype(np.float32)


def first_weights(rng):
    shapes = {"first": (PRETRAINED, HIDDEN), "second": (HIDDEN, HIDDEN)}
    weights = {name: rng.normal(0, np.sqrt(1 / shape[0]), shape) for name, shape in shapes.items()}
    weights |= {"head": np.zeros((HIDDEN, OUTPUTS)), "linear": np.zeros((PRETRAINED, OUTPUTS))}
    weights["head"][0, 1 : 1 + len(LEVELS)] = np.log(np.divide(LEVELS, np.subtract(1, LEVELS))) * 0.7
    return {name: array.astype(np.float32) for name, array in weights.items()}


def slopes_and_loss(weights, x, targets):
    def layer(inputs, name):
        units = np.maximum(inputs @ weights[name], 0)
        units[:, 0] = 1
        return units

    def gated(blame, units):
        blame *= units > 0
        blame[:, 0] = 0
        return blame

    one = layer(x, "first")
    two = layer(one, "second")
    errors = two @ weights["head"] + x @ weights["linear"] - targets[:, None]
    slopes, quantiles = np.zeros_like(errors), slice(1, 1 + len(LEVELS))
    slopes[:, 0] = MEAN_WEIGHT * np.clip(errors[:, 0], -MEAN_REACH, MEAN_REACH)
    slopes[:, quantiles] = (errors[:, quantiles] > 0) - np.float32(LEVELS)
    blame_two = gated(slopes @ weights["head"].T, two)
    blame_one = gated(blame_two @ weights["second"].T, one)
    found = {"first": x.T @ blame_one, "second": one.T @ blame_two, "head": two.T @ slopes, "linear": x.T @ slopes}
    return found, np.minimum(slopes * errors, 10)[:, quantiles].mean()


def trained(inputs, targets):
    """Adam with a little weight decay, and a rate that falls along a cosine."""
    rng, loss = np.random.default_rng(0), 0.0
    weights = first_weights(rng)
    means, squares = ({name: np.zeros_like(array) for name, array in weights.items()} for _ in range(2))
    for step in range(1, STEPS + 1):
        rows = rng.integers(len(targets), size=BATCH)
        slopes, batch_loss = slopes_and_loss(weights, inputs[rows].astype(np.float32), targets[rows])
        rate, loss = RATE * min(step / 300, (1 + np.cos(np.pi * step / STEPS)) / 2), loss + batch_loss
        for name, slope in slopes.items():
            slope += 1e-12  # keeps unused moments from becoming denormal
            means[name] += 0.1 * (slope - means[name])
            squares[name] += 0.01 * (slope * slope - squares[name])
            weights[name] -= float(rate) * (means[name] / (np.sqrt(squares[name]) + 1e-3) + 0.03 * weights[name])
        if step % 4000 == 0:
            print(f"step {step}: pinball loss {loss / 4000:.4f}", file=sys.stderr)
            loss = 0.0
    return weights


def all_samples():
    samples_of(len(KINDS) - 1)  # compiles once
    with ProcessPoolExecutor(2) as processes:
        return tuple(map(np.concatenate, zip(*processes.map(samples_of, range(RUNS)), strict=True)))


if __name__ == "__main__":
    np.savez(str(WEIGHTS_FILE), **{name: array.astype(np.float16) for name, array in trained(*all_samples()).items()})
