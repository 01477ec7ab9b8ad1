"""Finds plugins through entry points and files, and calls their event hooks."""

import importlib.metadata
import importlib.util
import logging
import sys
import traceback
import zlib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pluggy

from driftd.contracts import hooks
from driftd.contracts.aggregation import Aggregate
from driftd.contracts.anomalies import Detector
from driftd.contracts.evaluation import Evaluator
from driftd.contracts.forecasting import Forecaster
from driftd.contracts.formats import Format
from driftd.contracts.learning import DriftFamily, StepRule, Weighter
from driftd.contracts.options import configure
from driftd.contracts.stacking import FeatureMap, Predictor
from driftd.contracts.stages import Stage
from driftd.errors import DriftdError, UsageError, first_line

log = logging.getLogger("driftd")

KINDS: dict[str, tuple[str, type | None]] = {
    "step-rule": ("register_step_rules", StepRule),
    "drift-family": ("register_drift_families", DriftFamily),
    "weighter": ("register_weighters", Weighter),
    "feature-map": ("register_feature_maps", FeatureMap),
    "predictor": ("register_predictors", Predictor),
    "forecaster": ("register_forecasters", Forecaster),
    "aggregate": ("register_aggregates", Aggregate),
    "detector": ("register_detectors", Detector),
    "stage": ("register_stages", Stage),
    "evaluator": ("register_evaluators", Evaluator),
    "model": ("register_models", None),
    "format": ("register_formats", Format),
}
"""For each kind of plugin: the hook that offers it, and its base class. A model is a function, and has none."""


class Offer(NamedTuple):
    """One plugin, and the package that offers it."""

    kind: str
    name: str
    package: str
    version: str
    plugin: Any


class Registry:
    """Every plugin on offer. One that is broken is noted in `problems` and harms no other."""

    def __init__(self, files: Iterable[str] = ()) -> None:
        self.offers: list[Offer] = []
        self.problems: list[str] = []
        self._packages: dict[str, str] = {}
        self._manager = pluggy.PluginManager("driftd")
        self._manager.add_hookspecs(hooks.Offers)
        self._manager.add_hookspecs(hooks.Events)
        # pluggy's own loader would silently drop a second entry point of the same name.
        points = importlib.metadata.entry_points(group="driftd")
        for package, version, point in sorted((p.dist.name, p.dist.version, p) for p in points if p.dist):
            if problem := self._load(point.load, package, version):
                self.problems.append(problem)
        for file in files:
            if problem := self._load(partial(_import_file, Path(file)), str(file), ""):
                raise UsageError(problem)
        for kind, name in sorted({offer[:2] for offer in self.offers}):
            if clash := self._clash(kind, name):
                self.problems.append(clash)

    def _load(self, load: Callable[[], object], package: str, version: str) -> str | None:
        """Take in a module's offers and listeners. Returns what went wrong, if anything did."""
        try:
            module = load()
            if self._manager.is_registered(module):
                return None
            self.listen(module, package)
        except Exception as error:
            return f"the plugins of {package} failed to load: {first_line(error)}"
        try:
            self.offers += [
                Offer(kind, _name(plugin, base), package, version, plugin)
                for kind, (hook, base) in KINDS.items()
                for plugin in self._offered_by(module, hook)
            ]
        except Exception as error:
            self._manager.unregister(module)
            return f"the plugins of {package} failed to load: {first_line(error)}"
        return None

    def _offered_by(self, module: object, hook: str) -> Iterable[Any]:
        found = [own for own in getattr(self._manager.hook, hook).get_hookimpls() if own.plugin is module]
        if hasattr(module, hook) and not found:
            raise TypeError(f"{hook} must be marked with @driftd.hookimpl")
        return [plugin for own in found for plugin in own.function() or ()]

    def listen(self, listener: object, package: str = "driftd") -> None:
        """Send events to an object whose methods are marked with ``hookimpl``."""
        name = f"{package}-{id(listener)}"
        self._packages[name] = package
        try:
            self._manager.register(listener, name)
            self._manager.check_pending()
        except pluggy.PluginValidationError:
            self._manager.unregister(name=name)
            raise

    def _clash(self, kind: str, name: str) -> str | None:
        packages = [offer.package for offer in self.offers if offer[:2] == (kind, name)]
        if len(packages) < 2:
            return None
        return f"{kind} {name!r} is offered by {' and '.join(packages)}; choose one as {packages[-1]}/{name}"

    def find(self, kind: str, name: str) -> Offer:
        """The plugin called ``name``, or ``package/name`` where two share it."""
        package, _, name = name.strip().rpartition("/")
        if not package and (clash := self._clash(kind, name)):
            raise UsageError(clash)
        offers = [offer for offer in self.offers if offer.kind == kind]
        for offer in offers:
            if offer.name == name and package in ("", offer.package):
                return offer
        known = ", ".join(sorted(offer.name for offer in offers))
        raise UsageError("; ".join([f"unknown {kind} {name!r}", f"installed: {known}", *self.problems]))

    def make(self, kind: str, spelling: str) -> Any:
        """The plugin that ``NAME[:OPTION=VALUE,...]`` names, with those options."""
        return configure(self.find(kind, spelling.partition(":")[0]).plugin, spelling)

    def blame(self, cls: type) -> str:
        """Name a plugin and its package, for an error message."""
        for offer in self.offers:
            if offer.plugin is cls:
                return f"{offer.kind} {offer.name!r} of {offer.package}"
        return f"plugin {cls.__name__}"

    def announce(self, event: str, **arguments: object) -> None:
        """Call the listeners to an event. If one raises, the error names its package."""
        hook = getattr(self._manager.hook, event)
        try:
            hook(**arguments)
        except Exception as error:
            packages = {
                getattr(listener.function, "__code__", None): self._packages[listener.plugin_name]
                for listener in hook.get_hookimpls()
            }
            codes = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
            package = next((packages[code] for code in reversed(codes) if code in packages), "a plugin")
            raise DriftdError(f"the {event} hook of {package} raised {first_line(error)}") from error


def _name(plugin: Any, base: type | None) -> str:
    if base is None:
        return str(plugin.__name__)
    if not issubclass(plugin, base):
        raise TypeError(f"{plugin.__name__} is not a {base.__name__}")
    return str(plugin.name)


def _import_file(path: Path) -> object:
    name = f"driftd_plugin_{zlib.crc32(bytes(path.resolve()) + path.read_bytes()):08x}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None or spec.loader is None:
            raise ImportError("it is not a .py file")
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            # Not through the loader, whose cached bytecode misses an edit made within the same second.
            exec(compile(path.read_bytes(), path, "exec"), vars(sys.modules[name]))
        except Exception:
            del sys.modules[name]
            raise
    return sys.modules[name]
