"""The stream that the conformance kit uses, and a run that it can look into."""

import re
import weakref
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from driftd.contracts.formats import Record
from driftd.contracts.plugin import Array
from driftd.errors import DriftdError
from driftd.pipeline import output
from driftd.pipeline.config import Config
from driftd.pipeline.partition import FILE
from driftd.runtime.worker import Input, Worker
from driftd.settings import Settings
from driftd.state.sqlite import SqliteStore

LENGTH = 120


def stream(options: dict[str, Any], growing: bool = False, length: int = LENGTH) -> list[Record]:
    """Gentle drift, on times that repeat, go back and jump. A growing one gains features and a class."""
    rng = np.random.default_rng(0)
    times = np.cumsum(rng.choice([1.0, 1.0, 1.0, 2.0, 0.0, -1.0], length) + 30 * (np.arange(length) == 100))
    records = []
    for number, time in enumerate(times.tolist()):
        features = (1, 2, 7)[3 * number // length] if growing else 2
        x = rng.normal(size=features)
        y: Any = float(x.sum() + 0.01 * time + 0.1 * rng.normal())
        if options["task"] == "classification":
            y = "new" if growing and number > length // 2 and y > 1 else ("down", "up")[y > 0]
        category = {"kind": f"k{number % 3}"} if options.get("predictor") else {}
        records.append({"t": time, **category, **dict(zip("abcdefg", x.tolist(), strict=False)), "y": y})
    return records


def _forecast(line: dict[str, Any]) -> list[Any]:
    return [number for made in line.get("forecasts", ()) for number in (made["prediction"], *(made["interval"] or ()))]


class Trial:
    """A run that can be fed, restarted and looked into."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._settings, self._store, self._lines = Settings.of(options), SqliteStore(None), b""
        self._warnings: list[str] = []
        weakref.finalize(self, self._store.close)
        self._start()

    def _start(self) -> None:
        config = Config(self._settings)
        config.notices.say = lambda message, *_, **__: self._warnings.append(message)  # type: ignore[method-assign]
        self._worker = Worker(config, self._store)
        self._worker.owned[FILE] = self._worker.restore(FILE)
        self._partition = self._worker.owned[FILE].partition

    def restart(self) -> None:
        self._store.commit(self._worker.changes())
        self._start()

    def feed(self, records: list[Record]) -> "Trial":
        batch, results = self._worker.process(FILE, Input(records, range(len(records)), ["record"]))
        if self._partition.main.engine.faults:
            raise DriftdError(next(said for said in self._warnings if " raised " in said).partition("; the mix")[0])
        self._lines += output.encode(self._partition, batch, results)
        return self

    def predictions(self) -> list[bytes]:
        """Without the parts of a line that rightly follow from its own label."""
        return [re.split(rb',"(?:forecasts|anomaly)"', line)[0] for line in self._lines.splitlines()]

    def outcome(self) -> tuple[bytes, dict[str, Any]]:
        return self._lines, self._worker.summary()

    def numbers(self) -> Array:
        """Every number that was predicted, with NaN where one was due but missing."""
        # With no tracks there is no first guess, so nothing is due while the predictors still abstain.
        first = 1 if self._worker.config.model.tracks else LENGTH // 10
        lines = msgspec.json.Decoder().decode_lines(self._lines)[first:]
        rows = (
            line["probabilities"].values()
            if "probabilities" in line
            else [line["prediction"], *line.get("interval", ()), *_forecast(line)]
            for line in lines
        )
        return np.array([value if isinstance(value, float) else np.nan for row in rows for value in row])

    def arrays(self) -> Iterator[tuple[str, Array]]:
        """The plugins' arrays, and the metrics' totals. Several may have one name."""
        trainer = self._partition.main
        for plugin, arrays in trainer.engine.plugin_state(""):
            yield from ((f"{plugin.name}.{name}", array) for name, array in arrays.items())
        for name, tally in trainer.tallies.items():
            yield from ((name, total) for total in list(tally.sums("all").values()) or [np.zeros(0)])

    def state(self) -> dict[str, Array]:
        """A copy of those, by name."""
        found: dict[str, list[Array]] = {}
        for name, array in self.arrays():
            found.setdefault(name, []).append(array.ravel())
        return {name: np.concatenate(arrays) for name, arrays in found.items()}

    def longest_axis(self) -> int:
        """The greatest length among the dimensions of the plugins' arrays."""
        states = self._partition.main.engine.plugin_state("")
        return max((size for _, arrays in states for array in arrays.values() for size in array.shape), default=0)

    def attributes(self) -> dict[str, str]:
        """The plugins' ordinary attributes, which no checkpoint holds."""
        config = self._worker.config
        plugins = [config.model.weighter, *config.monitors, *config.metrics.values()]
        plugins += [part.plugin for part in (*config.model.feature_maps, *config.model.predictors)]
        plugins += config.compiled.stages
        plugins += [plugin for track in config.model.tracks for plugin in (track.rule, *track.families)]
        return {
            f"{plugin.name}.{name}": repr(value)
            for plugin in plugins
            for name, value in (vars(type(plugin)) | vars(plugin)).items()
            if not name.startswith("__")
        }
