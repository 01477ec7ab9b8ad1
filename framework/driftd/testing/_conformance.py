"""The conformance kit: finds a plugin, chooses the rules for its kind, and says which it breaks."""

import contextlib
import io
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from driftd.contracts.aggregation import Aggregate
from driftd.contracts.evaluation import FieldMonitor, Validator
from driftd.contracts.formats import Format, Messages
from driftd.contracts.model import Request
from driftd.contracts.options import configure, option_defaults
from driftd.errors import BadRecordError, DriftdError, UsageError, first_line
from driftd.registry import Offer, Registry
from driftd.testing import _field_rules, _model_rules


def check_plugin(name: str, plugin: Sequence[str] = ()) -> None:
    """Raise AssertionError, saying which rules fail and why, unless a plugin keeps them all.

    ``name`` may carry options, as in ``"linear:window=5"``. ``plugin`` lists files to load it from.
    """
    files = [str(file) for file in plugin]
    found = [failure for subject in subjects(Registry(files), [name]) for failure in failures(*subject, files)]
    if found:
        raise AssertionError("\n".join([f"{name} breaks {len(found)} of the rules:", *found]))


def subjects(registry: Registry, names: Iterable[str]) -> Iterator[tuple[Offer, str]]:
    """The plugins of any kind with these names, each with a spelling that gives all it requires."""
    for given in names:
        name, _, options = given.partition(":")
        offers = [offer for offer in registry.offers if name in (offer.name, f"{offer.package}/{offer.name}")]
        if not offers:
            raise UsageError("; ".join([f"no plugin is called {name!r}", *registry.problems]))
        for offer in offers:
            defaults = option_defaults(offer.plugin) if isinstance(offer.plugin, type) else {}
            required = [f"{option}=24" for option, default in defaults.items() if default is None]
            spelling = f"{offer.package}/{offer.name}:{','.join([*required, options])}".rstrip(":,")
            if options and isinstance(offer.plugin, type):
                configure(offer.plugin, spelling)  # a wrong option is the caller's mistake, and no breach
            yield offer, spelling


def failures(offer: Offer, spelling: str, files: Sequence[str]) -> list[str]:
    """Each rule that a plugin breaks, with the reason. It stops at the first task in which any is broken."""
    if offer.kind == "format":
        return _breaches({"bad input": _survives_garbage}, Registry(files).make("format", spelling))
    if offer.kind == "aggregate":
        return _breaches({"determinism": _ignores_batches}, Registry(files).make("aggregate", spelling))
    if offer.kind == "evaluator" and issubclass(offer.plugin, FieldMonitor):
        subject = Registry(files), spelling
        found = _breaches({"bounds": _field_rules.indexes_within_bounds}, subject)
        return found or _breaches(_field_rules.RULES, subject)
    for task in _tasks(offer, spelling):
        options = {**_hosting(offer, spelling), "task": task, "time": "t", "plugin": files, "interpret": True}
        host = _model_rules.Host(options)
        # Nothing is compiled until it is known to index safely, since compiled code checks no bounds.
        found = (
            _breaches({"bounds": _model_rules.indexes_within_bounds}, host)
            or _breaches({"growth": _model_rules.grows}, host)
            or _breaches(_model_rules.RULES, host)
        )
        if found:
            return [f"{failure} ({task})" for failure in found]
    return []


def _tasks(offer: Offer, spelling: str) -> Sequence[str]:
    """A predictor's options may decide which tasks it suits."""
    plugin = configure(offer.plugin, spelling) if offer.kind == "predictor" else offer.plugin
    return getattr(plugin, "tasks", ("regression", "classification"))


def _hosting(offer: Offer, spelling: str) -> dict[str, Any]:
    """A small model around the plugin. It is raw where the engine's guards would hide a fault."""
    match offer.kind:
        case "model":
            return {"model": spelling, "predictor": [] if _has_tracks(offer) else "ridge"}
        case "step-rule":
            return {"model": "gd", "step": spelling, "raw": True}
        case "drift-family":
            return {"model": "ttnd", "drift": spelling, "raw": True}
        case "weighter":
            return {"model": "ttnd", "weighter": spelling}
        case "feature-map":
            return {"model": "gd", "feature_map": spelling, "predictor": "ridge:inputs=*", "allow_pickle": True}
        case "forecaster":
            return {"model": "ttmp", "forecaster": spelling, "horizon": "1s,5s", "known": "b", "period": "7s"}
        case "detector":
            return {"model": "gd", "anomalies": True, "detector": spelling}
        case "stage":
            return {"model": "gd", "predictor": "ridge", "stage": [] if offer.plugin.default else spelling}
        case "predictor":
            return {"model": "gd", "feature_map": "lags", "predictor": spelling, "allow_pickle": True}
    return {
        "model": "ttnd",
        "evaluator": [spelling, "default"] if issubclass(offer.plugin, Validator) else spelling,
    }


def _has_tracks(model: Offer) -> bool:
    return bool(model.plugin(Request(False, True, (), ())).tracks)


def _breaches(rules: Mapping[str, Callable[[Any], str | None]], subject: Any) -> list[str]:
    found = []
    for rule, check in rules.items():
        try:
            with _quiet():
                why = check(subject)
        except Exception as error:
            why = str(error) if isinstance(error, DriftdError) else first_line(error)
        if why:
            found.append(f"{rule}: {why}")
    return found


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def _ignores_batches(aggregate: Aggregate) -> str | None:
    rng, found = np.random.default_rng(0), []
    rows, times, values = rng.integers(3, size=5000), np.arange(5000) + rng.normal(0, 3, 5000), rng.normal(size=5000)
    for size in 5000, 7:
        table = np.zeros((3, aggregate.width()))
        for start in range(0, 5000, size):
            part = slice(start, start + size)
            aggregate.add(table, rows[part], times[part], values[part])
        found.append(aggregate.labels(table, np.full(3, np.nan)))
    return (
        None
        if np.array_equal(found[0], found[1], equal_nan=True)
        else "its labels depend on how the events are cut into batches"
    )


def _survives_garbage(reader: Format) -> str | None:
    rng = np.random.default_rng(0)
    for garbage in (b"", b"\xff\xfe", b"[1]", b'{"a": ', b'a,b\n1\n"', *(rng.bytes(40) for _ in range(20))):
        records = []
        with contextlib.suppress(DriftdError, NotImplementedError):
            records += [record for _, chunk in reader.read(io.BufferedReader(io.BytesIO(garbage))) for record in chunk]
        with contextlib.suppress(DriftdError, NotImplementedError):
            records += reader.decode(Messages([garbage], [None], {}, {}))
        if not all(isinstance(record, dict | BadRecordError) for record in records):
            return f"{garbage!r} gave something other than a dict or a BadRecordError"
    return None
