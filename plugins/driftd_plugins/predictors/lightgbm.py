import importlib.util
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from driftd import Array, ObjectPredictor, Queries, Query, Scalar, State
from driftd_plugins._checks import require
from driftd_plugins.predictors._targets import target_of, to_prediction

_FIRST_FIT = 256
_FEWEST = 40
"""LightGBM wants 20 labels in a leaf, so it cannot split fewer than this."""
_SEPARATOR = "\n=====\n"
F = np.float32


def _room(plugin: "LightGbm", _: object) -> int:
    """The labels of a fit stay until it takes effect, so that it can be made again after a kill."""
    return plugin.memory + plugin.wait


@dataclass
class _Forest:
    """The boosters in use, one for all classes or for each target, and the fit that is under way."""

    boosters: list[Any] = field(default_factory=list)
    text: bytes = b""
    fit: "Future[_Forest] | None" = None


class LightGbm(ObjectPredictor):
    """Gradient-boosted trees on the first guess's error, refitted on the last ``memory`` labels of all keys.

    A fit starts when the labels have grown by a quarter, or by ``every``. It runs on another thread, and takes effect
    a fixed count of labels later, at most ``wait``, so that results repeat. The loop waits only if it is not ready
    by then. The trees are saved in LightGBM's own text format.
    """

    name = "lightgbm"
    pickles = False
    width: int = 192
    memory: int = 16384
    every: int = 4096
    wait: int = 512
    trees: int = 100
    leaves: int = 24
    rate: float = 0.08

    kept_inputs = State(_room, "features", scope="partition", dtype=F, filled="count")
    kept_targets = State(_room, "outputs", scope="partition", dtype=F, filled="count")
    kept_guesses = State(_room, "outputs", scope="partition", dtype=F, filled="count")
    kept_weights = State(_room, scope="partition", dtype=F, filled="count")
    count = Scalar(scope="partition")
    begun = State(3, scope="partition")
    """The labels, inputs and outputs that there were when the last fit began."""
    due = Scalar(scope="partition")
    """The count at which it takes effect; 0 once it has."""

    def __post_init__(self) -> None:
        require(importlib.util.find_spec("lightgbm") is not None, "it needs LightGBM: pip install 'driftd[lightgbm]'")
        require(min(self.memory, self.every) >= _FEWEST, f"memory and every must be at least {_FEWEST}")
        require(
            min(self.wait, self.trees, self.leaves - 1, self.rate) > 0, "wait, trees, leaves and rate are too small"
        )

    def create(self) -> _Forest:
        return _Forest()

    def dump(self, model: _Forest) -> bytes:
        return model.text

    def load(self, saved: bytes) -> _Forest:
        return _read(saved)

    def process(self, predictions: Array, queries: Queries) -> None:
        """The trees change only when a fit takes effect, so the records up to then are predicted at once."""
        waiting: list[int] = []
        for i, query in enumerate(queries.each):
            if queries.asked[i] and query.ready:
                waiting.append(i)
            for _ in range(queries.lessons[i]):
                boosters = self.learner.boosters
                self.learn(query, queries.labels[i])
                if self.learner.boosters is not boosters:
                    _predict(boosters, predictions, queries, waiting)
                    waiting = []
        _predict(self.learner.boosters, predictions, queries, waiting)

    def learn(self, query: Query, label: Array) -> None:
        if not query.ready or not len(query.inputs) or (query.resting and not self.due):
            return
        self._keep(query, label)
        since, forest = self.count - self.begun[0], self.learner
        is_time = since >= min(max(self.begun[0] / 4, _FIRST_FIT), self.every)
        if is_time and not self.due and (len(label) > 1 or not query.classes):
            self.begun = np.array([self.count, len(query.inputs), len(label)])
            self.due = self.count + min(since // 4, self.wait)
        if self.due and not forest.fit:  # it has just begun, or the process that began it has ended
            forest.fit = self._start_fit(query.classes)
        if self.due == self.count:
            fit, forest.fit, self.due = forest.fit, None, 0.0
            fitted = fit.result()
            forest.boosters, forest.text = fitted.boosters, fitted.text

    def _keep(self, query: Query, label: Array) -> None:
        slot = int(self.count) % len(self.kept_weights)
        self.kept_inputs[slot], self.kept_weights[slot] = _single(query.inputs), query.weight
        if query.classes:
            self.kept_targets[slot], self.kept_guesses[slot] = label, query.guess
        else:
            self.kept_targets[slot] = [target_of(value, query, o, False) for o, value in enumerate(label.tolist())]
        self.count += 1

    def _start_fit(self, classes: bool) -> Future[_Forest]:
        count, inputs, outputs = map(int, self.begun)
        rows = np.arange(max(count - self.memory, 0), count) % len(self.kept_weights)
        kept = (self.kept_inputs[rows, :inputs], self.kept_targets[rows, :outputs], self.kept_guesses[rows, :outputs])
        thread = ThreadPoolExecutor(1, "driftd-lightgbm")
        fit = thread.submit(self._fitted, classes, *kept, self.kept_weights[rows])
        thread.shutdown(wait=False)
        return fit

    def _fitted(self, classes: bool, inputs: Array, targets: Array, guesses: Array, weights: Array) -> _Forest:
        import lightgbm

        trees, outputs, offsets = self.trees, targets.shape[1], np.log(np.maximum(guesses, 1e-6))
        tasks: list[tuple[dict[str, Any], Any, Any]]
        if not classes:
            tasks = [({"objective": "huber", "alpha": 1.0}, column, None) for column in targets.T.copy()]
        elif outputs == 2:
            tasks = [({"objective": "binary"}, targets[:, 1].copy(), offsets[:, 1] - offsets[:, 0])]
        else:
            tasks = [({"objective": "multiclass", "num_class": outputs}, targets.argmax(axis=1), offsets)]
            trees = max(3 * trees // outputs, 10)  # each round makes a tree for every class
        common = {"learning_rate": self.rate, "num_leaves": self.leaves, "max_bin": 63, "feature_fraction": 0.4}
        common |= {
            "lambda_l2": 5.0,
            "seed": 0,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": 1,
            "verbosity": -1,
        }
        boosters = (
            lightgbm.train(common | own, lightgbm.Dataset(inputs, labels, weight=weights, init_score=start), trees)
            for own, labels, start in tasks
        )
        return _read(_SEPARATOR.join(booster.model_to_string() for booster in boosters).encode())


def _predict(boosters: list[Any], predictions: Array, queries: Queries, rows: list[int]) -> None:
    if not (boosters and rows):
        return
    inputs = _single(queries.inputs[rows, : boosters[0].num_feature()])
    scores = np.column_stack([booster.predict(inputs, raw_score=True, num_threads=1) for booster in boosters])
    first = int(queries.each[0].classes and scores.shape[1] == 1)  # a binary model scores the second class
    predictions[rows] = 0.0
    predictions[rows, first : first + scores.shape[1]] = scores
    for row in rows:
        to_prediction(predictions[row], queries.each[row], False)


def _read(text: bytes) -> _Forest:
    """New trees also come by way of their text, so that they are exactly those that a restart would load."""
    import lightgbm

    return _Forest([lightgbm.Booster(model_str=part) for part in text.decode().split(_SEPARATOR) if part], text)


def _single(inputs: Array) -> Any:
    return inputs.clip(-1e38, 1e38).astype(F)
